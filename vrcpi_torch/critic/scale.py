"""The scale of values, so that the network's outputs stay near 1 whatever the rewards are."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from vrcpi_torch.arrays import Array
from vrcpi_torch.checkpoints.resumable import Resumable

ADVANTAGE_SHARE = 0.25  # their scale at most, beside V's; a larger surprise is mostly noise
LARGEST_REWARD = 1000  # in units; a larger one becomes the unit, which keeps float32 in range
# A reward is doubted while it is this many times as large as any other. A prize at an episode's end
# often is, and must draw the policy to it after one find.
DOUBTED, DOUBTED_PRIZE = 30, 10_000
WORTH_IN_DOUBT = 10  # times the largest that is believed
RECORDS = 4  # the largest rewards that are kept, so three different wild ones are told


class ValueScale(Resumable):
    """V = unit·(mean + spreads₀·y₀) and A_j = unit·spreads_j·y_j, for the network's outputs y.

    The unit is the size of the first rewards that are not 0. Advantages have a spread of their own,
    since they can be tiny beside values. A wild reward counts for little until one like it recurs.
    """

    saved = ("_unit", "_records", "mean", "spreads")

    def __init__(self, outputs: int, device: torch.device) -> None:
        self._unit, self.mean = 0.0, 0.0
        self._records = np.zeros(RECORDS)  # sizes, the largest first
        self.spreads = torch.ones(outputs, device=device)

    @property
    def unit(self) -> float:
        return self._unit or 1

    def believed(self, rewards: Tensor, terminated: Tensor) -> Tensor:
        """The rewards as they count today."""
        usual = self._largest_believed()
        bounds = torch.where(terminated & (rewards > 0), DOUBTED_PRIZE, DOUBTED).double() * usual
        return torch.where(
            rewards.abs() > bounds, rewards.sign() * (WORTH_IN_DOUBT * usual), rewards
        )

    def _largest_believed(self) -> float:
        pairs = pairwise([*self._records.tolist(), 0.0])
        return float(next(size for size, below in pairs if not 0 < DOUBTED * below < size))

    def admit(self, rewards: Array, terminated: Array) -> None:
        self._records = -np.sort(-np.abs([*self._records, *rewards]))[:RECORDS]
        if 0 < DOUBTED_PRIZE * self._largest_believed() < self._unit:
            self._unit = self._largest_believed()  # the first was wild; Q shrinks with the unit
        believed = self.believed(torch.from_numpy(rewards), torch.from_numpy(terminated))
        largest = float(believed.abs().max())
        if largest > LARGEST_REWARD * self._unit:
            shrink = self._unit / largest if self._unit else 1.0
            self._unit, self.mean = largest, self.mean * shrink
            self.spreads *= shrink

    def follow(
        self, targets: Tensor, surprises: Tensor, error: Tensor, rate: float
    ) -> tuple[Tensor, Tensor]:
        """Move towards the targets' mean and spread, and return the factor and the shift of y that
        leave Q as it is (van Hasselt et al., 2016). The shift also removes Q's mean `error`, which
        gradient steps would be slow to do."""
        mean = self.mean + rate * (float(targets.mean()) - self.mean)
        least = 1e-5 * (1 + abs(mean))  # what float32 can still resolve
        spread, surprise = targets.std(correction=0), surprises.std(correction=0)
        wanted = surprise.clamp(max=ADVANTAGE_SHARE * spread).repeat(len(self.spreads))
        wanted[0] = spread
        spreads = self.spreads.lerp(wanted + least, rate)
        factor, shift = self.spreads / spreads, torch.zeros_like(spreads)
        shift[0] = (self.mean - mean + error) / spreads[0]
        self.mean = mean
        self.spreads.copy_(spreads)  # in place, for a CUDA graph may read it
        return factor, shift
