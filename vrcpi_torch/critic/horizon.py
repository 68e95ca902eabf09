"""Episodes that all end by themselves after the same number of steps.

No policy can hurry or prolong them. So a discount would only make late rewards count for too
little, and a constant in the rewards only adds noise, since the end may come unannounced.
"""

import torch
from torch import Tensor

from vrcpi_torch.checkpoints.resumable import Resumable
from vrcpi_torch.critic.replay import Windows
from vrcpi_torch.envs.collector import Steps

EVIDENCE = 16  # episodes


class Horizon(Resumable):
    saved = ("_length", "_alike")

    def __init__(self, gamma: float, adapts: bool = False) -> None:
        self._gamma, self._adapts = gamma, adapts
        self._length = 0  # of the first episode
        self._alike = 0  # episodes, or −1 once one was not

    @property
    def fixed(self) -> bool:
        """Longer episodes than γ's own horizon keep their discount, which keeps the noise down."""
        short = self._length * (1 - self._gamma) < 1.001
        return self._adapts and self._alike >= EVIDENCE and short

    @property
    def gamma(self) -> float:
        return 1.0 if self.fixed else self._gamma

    def observe(self, steps: Steps) -> None:
        if self._alike < 0:
            return
        lengths = steps.times[steps.terminated] + 1
        self._length = self._length or int(lengths.max(initial=0))
        alike = (lengths == self._length).all() and not 0 < self._length <= steps.times.max()
        self._alike = self._alike + len(lengths) if alike and not steps.truncated.any() else -1


def offsets(errors: Tensor, windows: Windows) -> Tensor:
    """For each step, the mean TD error of the last steps if it is one, or else of the others."""
    acted, terminated = windows.acted[:-1], windows.terminated[:-1]
    last, others = (
        errors.where(group, 0).sum() / group.sum().clamp(min=1)
        for group in (acted & terminated, acted & ~terminated)
    )
    return torch.where(terminated, last, others)
