"""A bonus for rare states, for as long as the rewards have shown nothing worth going for."""

import numpy as np
from torch import Tensor

from vrcpi_torch.checkpoints.resumable import Resumable
from vrcpi_torch.envs.collector import Steps

HALVED_AFTER = 3  # discoveries
FAINT = 0.2  # where time is free, so that one reward outweighs a whole horizon of bonuses
PENALTY_WORTH = 0.01  # of a discovery: it shows what to avoid, but not where to go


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

    def __call__(self, rarity: Tensor, unit: float) -> Tensor:
        """Its mean is near 0, or a policy would rather hide than risk an episode's end."""
        size = abs(self._usual) / unit if self._usual else FAINT * (1 - self._gamma)
        return self.strength * size * (rarity - 1)
