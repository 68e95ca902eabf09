"""How a new run holds the observations of a space. A stored run keeps the layout that it has."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces

from vrcpi_torch.actions.layout import Path, subscripts
from vrcpi_torch.arrays import Array
from vrcpi_torch.data.states import Leaf
from vrcpi_torch.envs.gate import column
from vrcpi_torch.envs.observations import stored
from vrcpi_torch.errors import UsageError

READABLE = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
MOST_ENTRIES = 2**22  # in one observation
LARGEST_CATEGORY = 4096  # values of one entry, past which it is read as digits
MOST_CATEGORIES = 2**16  # many entries share this, down to digits of 16 values
LARGE = 2.0**16  # from here on, float32 has fewer than 8 bits left for a difference of 1
ROUNDING = 2.0**-44  # a relative difference below this is float64's own noise


def parts_of(space: spaces.Space[Any], path: Path = ()) -> Iterator[tuple[Path, Any]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from parts_of(part, (*path, key))
    else:
        yield path, space


def left_out(space: spaces.Space[Any]) -> tuple[str, ...]:
    """The parts of Dicts that cannot be read, such as text."""
    return tuple(
        f"observation{subscripts(path)} ({type(part).__name__})"
        for path, part in parts_of(space)
        if not isinstance(part, READABLE)
    )


def leaves_of(space: spaces.Space[Any]) -> list[Leaf]:
    parts = list(parts_of(space))
    entries = sum(math.prod(part.shape or ()) for _, part in parts if isinstance(part, READABLE))
    if entries > MOST_ENTRIES:
        raise UsageError(
            f"An observation has {entries:,} entries, and the limit is {MOST_ENTRIES:,}. Shrink "
            "it, for example with the wrapper ResizeObservation."
        )
    leaves = [_leaf(path, part) for path, part in parts if isinstance(part, READABLE)]
    for path, part in parts:
        in_dict = any(isinstance(key, str) for key in path)
        if not (isinstance(part, READABLE) or (in_dict and leaves)):
            raise _unsupported(part)
    if not leaves:
        raise _unsupported(space)
    return leaves


def fitted(leaves: list[Leaf], seen: Sequence[Any]) -> list[Leaf]:
    """With digits and origins where they are needed. `seen` has a few values of each leaf."""
    pairs = zip(_with_digits(leaves), seen, strict=True)
    return [_with_origin(leaf, column(values, leaf.shape, leaf.name)) for leaf, values in pairs]


def _unsupported(space: spaces.Space[Any]) -> UsageError:
    return UsageError(
        f"Observations of type {type(space).__name__} are not supported. Wrap the environment "
        "to give Box, Discrete, MultiDiscrete, MultiBinary, or a Tuple or Dict of them."
    )


def _with_digits(leaves: list[Leaf]) -> list[Leaf]:
    """A network has weights for each category, so their number is bounded."""
    sizes, radix = np.array([size for leaf in leaves for size in leaf.sizes]), LARGEST_CATEGORY
    while radix > 16 and sizes.clip(max=radix).sum() > MOST_CATEGORIES:
        radix //= 2
    return [
        replace(leaf, radix=radix) if max(leaf.sizes, default=0) > radix else leaf
        for leaf in leaves
    ]


def _with_origin(leaf: Leaf, seen: Array) -> Leaf:
    """From a few observations, (N, entries): count from the first where float32 is too coarse.

    That is where the values are large, or where they differ by very little for their size.
    """
    stored(leaf, seen)  # NaN and infinity must not become an origin
    if leaf.dtype != "float32":
        return leaf
    first = seen[0].astype(np.float64 if seen.dtype.kind == "f" else np.int64)
    size, spread = np.abs(seen.astype(float)).min(0), np.ptp(seen.astype(float), axis=0)
    coarse = (size >= LARGE) | ((size * ROUNDING < spread) & (spread < size / LARGE))
    return replace(leaf, origin=tuple((first * coarse).tolist())) if coarse.any() else leaf


def _compact(bounds: Array) -> tuple[float, ...]:
    flat = bounds.ravel()
    return tuple((flat[:1] if (flat == flat[:1]).all() else flat).tolist())


def _leaf(path: Path, space: Any) -> Leaf:
    shape = tuple(int(length) for length in space.shape)
    if isinstance(space, spaces.Box | spaces.MultiBinary):
        dtype = np.dtype(space.dtype)
        box = None
        if isinstance(space, spaces.Box):
            box = dtype.name, _compact(space.low), _compact(space.high)
        return Leaf(path, shape, dtype.name if dtype.itemsize == 1 else "float32", box=box)
    counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
    starts, sizes = (tuple(np.ravel(array).tolist()) for array in (space.start, counts))
    narrow = all(-(2**31) <= low <= 2**31 - n for low, n in zip(starts, sizes, strict=True))
    return Leaf(path, shape, "int32" if narrow else "int64", starts, sizes)
