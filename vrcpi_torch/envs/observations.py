"""From an environment's observations to flat arrays, one for each leaf of its space."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from vrcpi_torch.arrays import Array
from vrcpi_torch.data.states import Leaf
from vrcpi_torch.errors import UsageError


def leaves_of(space: spaces.Space[Any], path: tuple[str | int, ...] = ()) -> Iterator[Leaf]:
    if isinstance(space, spaces.Dict):
        for key, part in space.items():
            yield from leaves_of(part, (*path, key))
    elif isinstance(space, spaces.Tuple):
        for position, part in enumerate(space):
            yield from leaves_of(part, (*path, position))
    elif isinstance(space, spaces.Discrete):
        yield Leaf(path, (), "int32", (int(space.start),), (int(space.n),))
    elif isinstance(space, spaces.MultiDiscrete):
        starts, sizes = (tuple(array.ravel().tolist()) for array in (space.start, space.nvec))
        yield Leaf(path, space.shape, "int32", starts, sizes)
    elif isinstance(space, spaces.Box | spaces.MultiBinary):
        dtype = np.dtype(space.dtype)
        shape = tuple(int(length) for length in space.shape)
        yield Leaf(path, shape, dtype.name if dtype.itemsize == 1 else "float32")
    else:
        raise UsageError(
            f"Observations of type {type(space).__name__} are not supported. Wrap the environment "
            "to give Box, Discrete, MultiDiscrete, MultiBinary, or a Tuple or Dict of them."
        )


def copy_leaves(leaves: Sequence[Leaf], observation: Any) -> list[Array]:
    """Copies, because an environment may write its next observation into the same array."""
    return [np.array(_follow(observation, leaf.path)) for leaf in leaves]


def as_batch(leaves: Sequence[Leaf], observations: Any) -> tuple[list[Array], bool]:
    """Each leaf as (N, entries), and whether `observations` was a single one.

    A batch is a sequence of observations, or one observation whose leaves have a batch axis.
    """
    try:
        if _is_sequence_of_composites(leaves, observations):
            copies = [copy_leaves(leaves, observation) for observation in observations]
            arrays = [np.array(column) for column in zip(*copies, strict=True)]
        else:
            arrays = copy_leaves(leaves, observations)
    except (KeyError, IndexError, TypeError, ValueError) as error:
        paths = [list(leaf.path) for leaf in leaves]
        raise UsageError(f"Expected observations with arrays at {paths}: {error!r}.") from None
    single = arrays[0].shape == leaves[0].shape
    batch = [array[None] for array in arrays] if single else arrays
    return checked(leaves, batch), single


def checked(leaves: Sequence[Leaf], arrays: Sequence[Array]) -> list[Array]:
    """Batches of each leaf, flattened to (N, entries), if they fit their spaces."""
    flat = []
    for leaf, array in zip(leaves, arrays, strict=True):
        if array.ndim == 0 or array.shape[1:] != leaf.shape:
            raise UsageError(
                f"{_name(leaf)} has shape {array.shape[1:]}, but its space has {leaf.shape}."
            )
        rows = array.reshape(len(array), math.prod(leaf.shape))
        if leaf.sizes:
            index = rows - np.array(leaf.starts)
            outside = ~((index >= 0) & (index < leaf.sizes))
            if outside.any():
                raise UsageError(f"{_name(leaf)} holds {rows[outside][0]}, outside its space.")
        flat.append(rows)
    return flat


def _is_sequence_of_composites(leaves: Sequence[Leaf], observations: Any) -> bool:
    if not leaves[0].path or isinstance(observations, Mapping | tuple):
        return False
    # What is left is a batch, or one Tuple observation that was turned into a list or an array.
    first = observations[0]
    return isinstance(first, Mapping | tuple) or (
        len(leaves[0].path) == 1 and np.ndim(first) > len(leaves[0].shape)
    )


def _follow(observation: Any, path: tuple[str | int, ...]) -> Any:
    for key in path:
        observation = observation[key]
    return observation


def _name(leaf: Leaf) -> str:
    return "An observation" + "".join(f"[{key!r}]" for key in leaf.path)
