"""Actions that are listed one by one. A distribution holds a probability for each."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from vrcpi_torch.actions.base import (
    ActionKind,
    ActionValues,
    Choice,
    Mixed,
    Temperature,
    between,
    sample_rows,
)
from vrcpi_torch.actions.layout import Part
from vrcpi_torch.arrays import Array
from vrcpi_torch.errors import UsageError
from vrcpi_torch.system.devices import fetched

MOST_ACTIONS = 4096
CHASM = 6  # from one rank's mean regret to the next. Ordinary tasks stay below 4.


@dataclass(frozen=True, eq=False)
class Table(ActionKind):
    table: Array  # table[i] is action i, in the environment's own space
    factors: tuple[int, ...]  # the number of values on each axis; the last varies fastest
    shape = ()
    dtype = "int64"

    @classmethod
    def of(cls, part: Part, grid: int | None) -> Table:
        """Every combination. With `grid`, each axis of a Box has that many points."""
        ends = list(zip(part.low, part.high, strict=True))
        axes: list[Any] = [
            np.unique(np.linspace(low, high, grid, dtype=part.dtype))
            if grid
            else range(int(low), int(high) + 1)
            for low, high in ends
        ]
        factors = tuple(len(axis) for axis in axes)
        count = math.prod(factors)
        if count > MOST_ACTIONS:
            shown = f"{count:,}" if count < 10**18 else f"about 1e{math.log10(count):.0f}"
            raise UsageError(
                f"A table would list {shown} actions, and the limit is {MOST_ACTIONS:,}. Use the "
                f"default estimator and oracle without env.grid{', or lower it' * bool(grid)}."
            )
        table = np.array(list(itertools.product(*axes)), part.dtype)
        return cls(table.reshape(count, *part.shape), factors)

    @classmethod
    def numbered(cls, count: int) -> Table:
        return cls(np.arange(count), (count,))

    def __len__(self) -> int:
        return len(self.table)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Table) and np.array_equal(self.table, other.table)

    def __str__(self) -> str:
        return f"{len(self)} actions from {self.table[0].tolist()}"

    def state_dict(self) -> dict[str, Any]:
        return {"table": torch.tensor(self.table), "factors": self.factors}

    @property
    def plain(self) -> bool:
        """Whether an action is one whole number, which an environment gets as an int."""
        return self.table.ndim == 1 and self.table.dtype.kind in "iu"

    @property
    def is_grid(self) -> bool:
        """Whether it leaves out values that lie between those that it lists."""
        spans = np.ptp(self.table.reshape(len(self), -1).astype(float), 0) + 1
        return self.table.dtype.kind == "f" or bool(spans.prod() > len(self))

    def batch(self, actions: Array) -> Array:
        return np.asarray(self.table[actions])

    def elements(self, actions: Array) -> list[Any]:
        batch = self.batch(actions)
        return batch.tolist() if self.plain else [batch[i, ...] for i in range(len(batch))]

    @property
    def parts(self) -> Sequence[Part]:
        low, high = (tuple(self.table[end].ravel().tolist()) for end in (0, -1))
        return [Part((), self.table.shape[1:], self.table.dtype.name, low, high)]

    def from_parts(self, arrays: Sequence[Array]) -> Array:
        axes = map(np.unique, self.table.reshape(len(self), -1).T.astype(float))
        borders = ((points[1:] + points[:-1]) / 2 for points in axes)
        nearest = tuple(map(np.searchsorted, borders, arrays[0].T, strict=True))
        return np.asarray(np.ravel_multi_index(nearest, self.factors))

    def as_given(self, masks: Array) -> Array:
        joint, axes = masks.reshape(-1, *self.factors), range(1, 1 + len(self.factors))
        apart = np.hstack([joint.any(tuple(set(axes) - {axis})) for axis in axes])
        return apart if np.all(self.masks(apart) == masks) else masks

    def playable(self, masks: Array) -> bool:
        return bool(masks.any(1).all())

    def allows(self, masks: Array, actions: Array) -> bool:
        return bool(masks[np.arange(len(masks)), actions].all())

    def masks(self, given: Array) -> Array | None:
        """From an entry for each action, or each axis's mask side by side, as in sb3-contrib."""
        masks = given
        if len(self.factors) > 1 and masks.shape[1] == sum(self.factors):
            joint, *others = np.split(masks, np.cumsum(self.factors)[:-1], axis=1)
            for other in others:
                joint = (joint[:, :, None] & other[:, None, :]).reshape(len(masks), -1)
            return joint
        return masks if masks.shape[1] == len(self) else None

    @property
    def outputs(self) -> int:
        return len(self)

    def encode(self, actions: Tensor) -> Tensor:
        return (actions[:, None] == torch.arange(len(self), device=actions.device)).float()

    def distribution(self, logits: Tensor, masks: Tensor | None) -> Tensor:
        return softmax(logits, masks)

    def uniform(self, rows: Tensor, masks: Tensor | None) -> Tensor:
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

    def lessons(
        self, gains: Tensor, masks: Tensor | None, rng: np.random.Generator
    ) -> tuple[Tensor, ...]:
        """Costs. Neither a constant in a row nor a common factor changes which policy is best."""
        gains = centred(gains, masks)
        return (-gains / gain_unit(gains, masks).clamp(min=1e-35),)

    def loss(
        self,
        logits: Tensor,
        masks: Tensor | None,
        temperature: Temperature,
        q: ActionValues | None,
        *lessons: Tensor,
    ) -> Tensor:
        log_pi = softmax(logits, masks, log=True)
        return (log_pi.exp() * lessons[0].add(log_pi, alpha=temperature.tau)).mean()

    def cooling(self, factor: float) -> tuple[Tensor, Tensor]:
        return torch.tensor(factor), torch.tensor(0.0)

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


def as_table(kind: ActionKind, purpose: str) -> Table:
    if not isinstance(kind, Table):
        raise UsageError(
            f"{purpose} needs a table of actions, and this policy has {kind}. Use `predict`, or "
            "train with env.grid=5, which lists any actions but a Dict's or a Tuple's."
        )
    return kind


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


def gain_unit(gains: Tensor, masks: Tensor | None) -> Tensor:
    """The `mean_gain` of centred rows. But where a chasm parts the better actions from the
    worse, it is half the range of the better, whose differences a penalty must not drown."""
    some = slice(max(128, 2**16 // gains.shape[1]))  # sorting is slow
    legal = gains[some] if masks is None else gains[some].masked_fill(~masks[some], -torch.inf)
    regrets = (legal.amax(1, keepdim=True) - legal).sort(1).values
    by_rank = regrets.nan_to_num(posinf=0).cummax(1).values.mean(0)  # illegal: as the worst legal
    before_chasm = (by_rank > 0) & (by_rank.roll(-1) > CHASM * by_rank)
    return (by_rank / 2).where(before_chasm, torch.inf).min().minimum(mean_gain(gains))
