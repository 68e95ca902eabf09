"""A bonus for rare states, for as long as the rewards have shown nothing worth going for."""

import numpy as np
from torch import Tensor

from vrcpi_torch.checkpoints.resumable import Resumable
from vrcpi_torch.data.states import Inputs
from vrcpi_torch.envs.collector import Steps
from vrcpi_torch.system.devices import fetched, sent

HALVED_AFTER = 3  # discoveries
PENALTY_WORTH = 0.01  # of a discovery: it shows what to avoid, but not where to go
AXES = 3  # of the random grid in which states are counted
CELL = 0.5  # standard deviations


class Bonus(Resumable):
    """It fades with each discovery: a reward above the usual one, or the end of an episode in
    which time earns or costs something. The usual reward is the median of the first steps'."""

    saved = ("_usual", "_discoveries")

    def __init__(self, strength: float, gamma: float) -> None:
        self._initial, self._gamma = strength, gamma
        self._usual: float | None = None
        self._discoveries = 0.0

    @property
    def strength(self) -> float:
        strength = self._initial * 0.5 ** (self._discoveries / HALVED_AFTER)
        return float(strength) if strength > 1e-3 else 0.0

    def observe(self, steps: Steps) -> None:
        if self._usual is None:
            self._usual = float(np.median(steps.rewards))
        found = (steps.rewards > self._usual) | (steps.terminated & (self._usual != 0))
        self._discoveries += float(
            found.sum() + PENALTY_WORTH * (steps.rewards < self._usual).sum()
        )

    def __call__(self, inputs: Inputs, unit: float, rng: np.random.Generator) -> Tensor:
        """In proportion to 1/√n, where n of these standardised states share a random cell."""
        reals = inputs.reals
        axes = np.linalg.qr(rng.standard_normal((reals.shape[1], AXES)))[0]
        projected = fetched(reals @ sent(axes, reals.device).float())
        cells = np.floor(projected / CELL + rng.random(axes.shape[1])).astype(np.int64)
        if inputs.codes is not None:
            cells = np.hstack([cells, fetched(inputs.codes)])
        hashes = cells @ rng.integers(2**40, size=cells.shape[1])
        _, cell, counts = np.unique(hashes, return_inverse=True, return_counts=True)
        rarity = counts[cell] ** -0.5
        rarity /= rarity.mean()
        # Where time is free, ending must neither escape a negative bonus nor forgo a large sum.
        bonus = (
            abs(self._usual) / unit * (rarity - 1) if self._usual else (1 - self._gamma) * rarity
        )
        return sent(self.strength * bonus, reals.device).float()
