"""Actions that are listed one by one. A distribution holds a probability for each."""

import itertools
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from vrcpi_torch.actions.base import ActionKind, Choice, Mixed, between, sample_rows
from vrcpi_torch.arrays import Array
from vrcpi_torch.errors import UsageError
from vrcpi_torch.system.devices import fetched

MOST_ACTIONS = 4096


@dataclass(frozen=True, eq=False)
class Table(ActionKind):
    table: Array  # table[i] is action i, in the environment's own space
    factors: tuple[int, ...]  # the number of values on each axis; the last varies fastest
    shape = ()
    dtype = "int64"

    @classmethod
    def of(cls, space: spaces.Space[Any], grid: int) -> "Table":
        axes = _axes(space, grid)
        factors = tuple(len(axis) for axis in axes)
        count = math.prod(factors)
        if count > MOST_ACTIONS:
            remedy = "Lower env.grid, or wrap" if isinstance(space, spaces.Box) else "Wrap"
            shown = f"{count:,}" if count < 10**18 else f"about 1e{math.log10(count):.0f}"
            raise UsageError(
                f"The action space has {shown} actions, and the limit is {MOST_ACTIONS:,}. "
                f"{remedy} the environment to offer fewer."
            )
        table = np.array(list(itertools.product(*axes)), space.dtype)
        return cls(table.reshape(count, *space.shape or ()), factors)

    @classmethod
    def numbered(cls, count: int) -> "Table":
        return cls(np.arange(count), (count,))

    def __len__(self) -> int:
        return len(self.table)

    def joint_masks(self, masks: Array) -> Array:
        """(N, A) from (N, A), or from each axis's mask side by side, as sb3-contrib has them."""
        masks = masks.astype(bool)
        if len(self.factors) > 1 and masks.shape[1] == sum(self.factors):
            joint, *others = np.split(masks, np.cumsum(self.factors)[:-1], axis=1)
            for other in others:
                joint = (joint[:, :, None] & other[:, None, :]).reshape(len(masks), -1)
            return joint
        if masks.shape[1] != len(self):
            raise UsageError(f"An action mask has {masks.shape[1]} entries, not {len(self)}.")
        return masks

    @property
    def outputs(self) -> int:
        return len(self)

    def distribution(self, logits: Tensor, masks: Tensor | None) -> Tensor:
        return softmax(logits, masks)

    def uniform(self, masks: Tensor | None) -> Tensor:
        return self._equal_share if masks is None else masks / masks.sum(-1, keepdim=True)

    @cached_property
    def _equal_share(self) -> Tensor:
        return torch.tensor(1 / len(self), dtype=torch.float64)

    def legal(self, distributions: Tensor, masks: Tensor | None) -> Tensor:
        """A policy that wants only illegal actions gets the legal ones evenly."""
        if masks is None:
            return distributions
        legal = distributions.clamp(min=1e-30) * masks
        return legal / legal.sum(-1, keepdim=True)

    def mix(self, each: Tensor, shares: Tensor, rest: Tensor, uniform: Tensor) -> Tensor:
        """A mixture of tables is a table: π_t(s) and π_{t−1}(s), (2, N, A)."""
        return (shares @ each.flatten(1)).view(2, *each.shape[1:]) + rest * uniform

    def draw(self, mixed: Mixed, b: Array, rng: np.random.Generator) -> Choice:
        probabilities, delta = between(fetched(mixed.distributions), b)
        actions = sample_rows(probabilities, rng)
        taken = np.arange(len(actions)), actions
        chances = probabilities[taken]
        return Choice(actions, chances, delta[taken] / chances)

    def greedy(self, mixed: Mixed) -> Tensor:
        return mixed.distributions[0].argmax(1)


def softmax(logits: Tensor, masks: Tensor | None, log: bool = False) -> Tensor:
    """Over the legal actions of the last axis. Others get 0, or a very low finite logarithm."""
    if masks is not None:
        logits = logits.masked_fill(~masks, -1e30)
    function = torch.log_softmax if log else torch.softmax
    if logits.shape[-1] < 16:  # torch vectorises along the last axis, which must not be short
        return function(logits.mT, -2).mT
    return function(logits, -1)


def centred(values: Tensor, masks: Tensor | None) -> Tensor:
    """(N, A) less each row's mean over the legal actions, and 0 for the others."""
    if masks is None:
        return values - values.mean(1, keepdim=True)
    means = (values * masks).sum(1, keepdim=True) / masks.sum(1, keepdim=True).clamp(min=1)
    return (values - means) * masks


def mean_gain(gains: Tensor) -> Tensor:
    """The mean over the rows of ‖l‖∞."""
    return gains.abs().amax(1).mean()


def _axes(space: spaces.Space[Any], grid: int) -> list[Any]:
    if isinstance(space, spaces.Discrete):
        return [range(space.start, space.start + space.n)]
    if isinstance(space, spaces.MultiDiscrete):
        return [
            range(low, low + n) for low, n in zip(space.start.flat, space.nvec.flat, strict=True)
        ]
    if isinstance(space, spaces.MultiBinary):
        return [range(2)] * math.prod(space.shape)
    if isinstance(space, spaces.Box) and space.is_bounded():
        bounds = zip(space.low.flat, space.high.flat, strict=True)
        return [np.unique(np.linspace(*ends, grid, dtype=space.dtype)) for ends in bounds]
    raise UsageError(
        f"Actions of type {type(space).__name__} are supported only as Discrete, MultiDiscrete, "
        "MultiBinary or a bounded Box. Wrap the environment to take one of those."
    )
