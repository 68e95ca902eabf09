"""An environment's actions, numbered from 0."""

import itertools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from vrcpi_torch.arrays import Array
from vrcpi_torch.errors import UsageError

MOST_ACTIONS = 4096


@dataclass(frozen=True, eq=False)
class Table:
    table: Array  # table[i] is action i, in the environment's own space
    factors: tuple[int, ...]  # the number of values on each axis; the last varies fastest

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
