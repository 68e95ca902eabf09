"""Axes with choices, each with a softmax of its own. Their probabilities stand side by side."""

import itertools
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from vrcpi_torch.actions.base import Temperature
from vrcpi_torch.actions.table import softmax
from vrcpi_torch.arrays import Array


class Heads:
    """An action holds each axis's index, and is encoded one-hot for the critic."""

    def __init__(self, sizes: Sequence[int]) -> None:
        self.axes, self.outputs = len(sizes), sum(sizes)
        self.encoded = self.outputs
        # Neighbouring axes of one size are computed together.
        self._runs = [(len(list(run)), size) for size, run in itertools.groupby(sizes)]

    def by_axis(self, columns: Tensor) -> list[Tensor]:
        """(..., outputs) as a (..., axes, choices) tensor for each run of equal axes."""
        runs = columns.split([axes * size for axes, size in self._runs], -1)
        return [run.unflatten(-1, shape) for run, shape in zip(runs, self._runs, strict=True)]

    def _beside(self, columns: Tensor, per_axis: Tensor) -> list[tuple[Tensor, Tensor]]:
        runs = per_axis[..., None].split([axes for axes, _ in self._runs], -2)
        return list(zip(self.by_axis(columns), runs, strict=True))

    def distribution(self, logits: Tensor, masks: Tensor | None, log: bool = False) -> Tensor:
        if masks is not None:
            logits = logits.masked_fill(~masks, -1e30)
        return _joined([softmax(run, None, log) for run in self.by_axis(logits)])

    def uniform(self, zeros: Tensor, masks: Tensor | None) -> Tensor:
        return self.distribution(zeros, masks)

    def cooling(self, factor: float) -> tuple[Tensor, Tensor]:
        return torch.full((self.outputs,), factor), torch.zeros(self.outputs)

    def noise(self, count: int, rng: np.random.Generator) -> Array:
        return rng.random((count, self.axes), np.float32) * np.float32(1 - 1e-6)  # never 1

    def sample(self, distribution: Tensor, noise: Tensor, spread: float) -> Tensor:
        sums = [(run.cumsum(-1), points) for run, points in self._beside(distribution, noise)]
        return torch.cat([(up <= points * up[..., -1:]).sum(-1) for up, points in sums], -1).float()

    def mode(self, distribution: Tensor) -> Tensor:
        return torch.cat([run.argmax(-1) for run in self.by_axis(distribution)], -1).float()

    def average(self, modes: Tensor, weights: Tensor, best: Tensor) -> Tensor:
        """Choices that suit each other must come from one component."""
        return best

    def log_density(self, distribution: Tensor, actions: Tensor) -> Tensor:
        actions = actions.long().expand(*distribution.shape[:-1], -1)
        chances = [run.gather(-1, index) for run, index in self._beside(distribution, actions)]
        return _joined(chances).log().sum(-1)

    def encode(self, actions: Tensor) -> Tensor:
        zeros = actions.new_zeros(*actions.shape[:-1], self.outputs)
        return _joined(
            [run.scatter(-1, index, 1.0) for run, index in self._beside(zeros, actions.long())]
        )

    def loss(
        self, logits: Tensor, masks: Tensor | None, slopes: Tensor, temperature: Temperature
    ) -> Tensor:
        """The table's loss on each axis, with the slopes of Q as its gains."""
        even = self.uniform(torch.zeros_like(slopes), masks)
        pairs = zip(self.by_axis(slopes), self.by_axis(even), strict=True)
        gains = [(run - (run * share).sum(-1, keepdim=True)) * (share > 0) for run, share in pairs]
        unit = torch.cat([run.abs().amax(-1) for run in gains], -1).mean().clamp(min=1e-35)
        log_pi = self.distribution(logits, masks, log=True)
        return (log_pi.exp() * (temperature.tau * log_pi - _joined(gains) / unit)).sum(-1).mean()


def _joined(runs: list[Tensor]) -> Tensor:
    return torch.cat([run.flatten(-2) for run in runs], -1)
