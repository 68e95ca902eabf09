"""An action space as a row of axes: first those with choices, then the real ones."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from vrcpi_torch.arrays import Array
from vrcpi_torch.errors import UsageError

LARGEST_BOUND = 1e30  # people write the largest float for "no bound"

Path = tuple[str | int, ...]  # keys and positions that lead through Dicts and Tuples


def subscripts(path: Path) -> str:
    return "".join(f"[{key!r}]" for key in path)


@dataclass(frozen=True)
class Part:
    """One array of an action."""

    path: Path
    shape: tuple[int, ...]
    dtype: str
    low: tuple[float, ...]  # of each entry
    high: tuple[float, ...]

    @classmethod
    def of(cls, space: spaces.Space[Any], path: Path) -> Part:
        name = f"The action space{subscripts(path)}"
        low: Any
        high: Any
        if isinstance(space, spaces.Discrete):
            low, high = space.start, space.start + space.n - 1
        elif isinstance(space, spaces.MultiDiscrete):
            low, high = space.start, space.start + space.nvec - 1
        elif isinstance(space, spaces.MultiBinary):
            low, high = np.zeros(space.shape, int), np.ones(space.shape, int)
        elif isinstance(space, spaces.Box):
            low, high = space.low, space.high
            if not space.is_bounded() or float(np.abs([low, high]).max()) > LARGEST_BOUND:
                raise UsageError(
                    f"{name} has no bounds. Make it a bounded Box, with a finite low and high."
                )
        else:
            raise UsageError(
                f"{name} is a {type(space).__name__}. Wrap the environment to take Box, Discrete, "
                "MultiDiscrete or MultiBinary actions, or a Dict or Tuple of them."
            )
        ends = (tuple(np.ravel(end).tolist()) for end in (low, high))
        return cls(path, tuple(map(int, space.shape or ())), np.dtype(space.dtype).name, *ends)

    @property
    def is_real(self) -> bool:
        return self.dtype.startswith("float")

    @property
    def sizes(self) -> list[int]:
        """The number of choices on each axis."""
        return (
            []
            if self.is_real
            else [int(b - a) + 1 for a, b in zip(self.low, self.high, strict=True)]
        )

    def values(self, axes: Tensor) -> Tensor:
        """(N, *shape), from the choices' indices, or from reals whose bounds are at −1 and 1."""
        low, high = self._ends
        if self.is_real:
            values: Tensor = (
                (low + (high - low) * (axes.double() + 1) / 2).maximum(low).minimum(high)
            )
        else:
            values = low + axes.long()
        return values.to(getattr(torch, self.dtype)).reshape(axes.shape[0], *self.shape)

    def axes(self, values: Array) -> Array:
        """The reverse of `values`, for (N, entries)."""
        low, high = self._ends.numpy()
        spans = np.where(high > low, high - low, 1)
        return np.asarray(2 * (values - low) / spans - 1 if self.is_real else values - low)

    @cached_property
    def _ends(self) -> Tensor:
        return torch.tensor(
            [self.low, self.high], dtype=torch.float64 if self.is_real else torch.int64
        )


@dataclass(frozen=True)
class Layout:
    parts: tuple[Part, ...]  # in the space's order
    nesting: Any  # the space's dicts and tuples, with each part's index in its place

    @classmethod
    def of(cls, space: spaces.Space[Any]) -> Layout:
        parts: list[Part] = []

        def nest(space: spaces.Space[Any], path: Path) -> Any:
            if isinstance(space, spaces.Dict):
                return {key: nest(inner, (*path, key)) for key, inner in space.items()}
            if isinstance(space, spaces.Tuple):
                return tuple(nest(inner, (*path, i)) for i, inner in enumerate(space))
            parts.append(Part.of(space, path))
            return len(parts) - 1

        nesting = nest(space, ())
        return cls(tuple(parts), nesting)

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        return tuple(size for part in self.parts for size in part.sizes)

    @cached_property
    def reals(self) -> int:
        return sum(len(part.low) for part in self.parts if part.is_real)

    def arrays(self, axes: Tensor) -> Iterator[Tensor]:
        """A batch of each part."""
        starts = {False: 0, True: len(self.sizes)}
        for part in self.parts:
            start, count = starts[part.is_real], math.prod(part.shape)
            starts[part.is_real] += count
            yield part.values(axes[:, start : start + count])

    def nested(self, values: Sequence[Any]) -> Any:
        """The space's dicts and tuples, filled with a value for each part."""

        def fill(nesting: Any) -> Any:
            if isinstance(nesting, dict):
                return {key: fill(inner) for key, inner in nesting.items()}
            return tuple(map(fill, nesting)) if isinstance(nesting, tuple) else values[nesting]

        return fill(self.nesting)
