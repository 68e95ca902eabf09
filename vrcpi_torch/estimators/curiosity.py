"""A bonus for rare states, for as long as the rewards give no reason to prefer any policy."""

import numpy as np
import torch
from torch import Tensor

from vrcpi_torch.estimators.replay import Steps
from vrcpi_torch.stateful import Stateful
from vrcpi_torch.states import Inputs

TUNE = {"half": 3.0, "cell": 0.5, "centre": 1.0}
AXES = 3


class Curiosity(Stateful):
    """Its strength halves with every few signals: a reward unlike the first, or the end of an
    episode that was earning or costing something."""

    saved = ("_first_reward", "_signals")

    def __init__(self, strength: float) -> None:
        self._initial = strength
        self._first_reward: float | None = None
        self._signals = 0

    @property
    def strength(self) -> float:
        strength = self._initial * 0.5 ** (self._signals / TUNE["half"])
        return float(strength) if strength > 1e-3 else 0.0

    def observe(self, steps: Steps) -> None:
        if self._first_reward is None:
            self._first_reward = float(steps.rewards[0])
        ends = steps.terminated & (self._first_reward != 0)
        self._signals += int(((steps.rewards != self._first_reward) | ends).sum())

    def bonus(self, inputs: Inputs, rng: np.random.Generator) -> Tensor:
        """In proportion to 1/√n, where n of these standardised states share a random cell."""
        reals = inputs.reals.numpy()
        axes = np.linalg.qr(rng.standard_normal((reals.shape[1], AXES)))[0]
        cells = np.floor(reals @ axes / TUNE["cell"] + rng.random(axes.shape[1])).astype(np.int64)
        if inputs.codes is not None:
            cells = np.hstack([cells, inputs.codes.numpy()])
        hashes = cells @ rng.integers(2**40, size=cells.shape[1])
        _, cell, counts = np.unique(hashes, return_inverse=True, return_counts=True)
        rarity = counts[cell] ** -0.5
        # Where rewards are 0, a bonus with negative values would make ending the episode attractive.
        centre = TUNE["centre"] if self._first_reward else 0
        return torch.from_numpy(self.strength * (rarity / rarity.mean() - centre)).float()
