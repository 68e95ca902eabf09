"""From an environment's observations to flat arrays, one for each leaf of its space."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from vrcpi_torch.actions.layout import subscripts
from vrcpi_torch.arrays import Array
from vrcpi_torch.data.states import Leaf
from vrcpi_torch.envs.gate import Misfit, column, fits, numbers, require, shown


def copy_leaves(leaves: Sequence[Leaf], observation: Any, row: int = 0) -> list[Array]:
    arrays = [numbers(_follow(observation, leaf, row), leaf.name, row) for leaf in leaves]
    last = leaves[-1].path
    if last and isinstance(last[0], int) and len(observation) > last[0] + 1:
        what = f"an observation with {len(observation)} parts"
        raise Misfit(what, f"its space is a Tuple of {last[0] + 1}", row)
    return arrays


def stored(leaf: Leaf, values: Array) -> Array:
    """(N, entries) as a state holds them, if they lose no meaning on the way."""
    cast = values
    if leaf.origin:
        cast = values.astype(np.float64 if values.dtype.kind == "f" else np.int64) - leaf.origin
    if cast.dtype != leaf.dtype:
        with np.errstate(all="ignore"):
            cast = cast.astype(leaf.dtype)
    if leaf.sizes:
        lows, highs = leaf.bounds
        good = (cast == values) & (cast >= lows) & (cast <= highs)
        if not good.all():
            entry = np.argwhere(~good)[0, 1]
            expected = f"its space has the whole numbers {lows[entry]} to {highs[entry]}"
            require(good, values, leaf.name, expected)
    elif leaf.dtype == "float32":
        require(np.isfinite(cast), values, leaf.name, "it must be finite, also as a float32")
    elif cast is not values:
        expected = f"its space is of type {leaf.dtype}, which cannot hold that"
        require(cast == values, values, leaf.name, expected)
    return cast


def as_batch(leaves: Sequence[Leaf], observations: Any) -> tuple[list[Array], bool]:
    """Each leaf as (N, entries), and whether `observations` was a single one.

    A batch is a sequence of observations, or one observation whose leaves have a batch axis.
    """
    try:
        if _is_sequence_of_composites(leaves, observations):
            copies = [copy_leaves(leaves, observation) for observation in observations]
            batch, single = list[Any](zip(*copies, strict=True)), False
        else:
            batch, single = _with_batch_axis(leaves, copy_leaves(leaves, observations))
        pairs = zip(leaves, batch, strict=True)
        return [column(values, leaf.shape, leaf.name) for leaf, values in pairs], single
    except Misfit:
        if isinstance(observations, tuple) and _ends_with_info(leaves, observations):
            raise Misfit(
                "all that reset or step returned", "it takes only the observation, which is first"
            ) from None
        raise


def _with_batch_axis(leaves: Sequence[Leaf], arrays: list[Array]) -> tuple[list[Array], bool]:
    pairs = list(zip(leaves, arrays, strict=True))
    batch_of_one = all(array.shape == (1, *leaf.shape) for leaf, array in pairs)
    misfits = [(leaf, array) for leaf, array in pairs if not fits(array.shape, leaf.shape)]
    if not misfits:
        return [array[None] for array in arrays], not batch_of_one
    for leaf, array in misfits + pairs:
        if not (array.ndim and fits(array.shape[1:], leaf.shape)):
            leaf, array = misfits[0]
            expected = f"its space has {leaf.shape}, and a batch has one more axis in every part"
            raise Misfit(f"{leaf.name} of shape {array.shape}", expected)
    if len(lengths := {len(array) for array in arrays}) > 1:
        raise Misfit(f"parts with batches of {sorted(lengths)}", "they must be equally long")
    return arrays, False


def _is_sequence_of_composites(leaves: Sequence[Leaf], observations: Any) -> bool:
    path = leaves[0].path
    is_array = isinstance(observations, np.ndarray) and observations.ndim > 0
    if not (path and (is_array or isinstance(observations, list | tuple)) and len(observations)):
        return False
    if isinstance(path[0], str) or isinstance(observations, tuple):
        return isinstance(path[0], str) and isinstance(observations[0], Mapping)
    try:  # it may be one Tuple observation that was turned into a list or an array
        return not _with_batch_axis(leaves, copy_leaves(leaves, observations))[1]
    except Misfit:
        return bool(np.iterable(observations[0]))


def _ends_with_info(leaves: Sequence[Leaf], result: tuple[Any, ...]) -> bool:
    if len(result) not in (2, 5) or not isinstance(result[-1], Mapping):
        return False
    try:
        copy_leaves(leaves, result[0])
    except Misfit:
        return False
    return True


def _follow(observation: Any, leaf: Leaf, row: int) -> Any:
    part = observation
    try:
        for key in leaf.path:
            part = part[key]
    except LookupError, TypeError, ValueError:
        expected = f"its space has a part at {subscripts(leaf.path)}"
        raise Misfit(f"an observation of {shown(observation)}", expected, row) from None
    return part
