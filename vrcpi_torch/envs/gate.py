"""Whatever an environment gives is read here: what has one clear meaning passes, as arrays.

Whole batches are checked. Only when one fails is it searched for the culprit.
"""

import math
import reprlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from numbers import Number
from typing import Any

import numpy as np
import torch

from vrcpi_torch.arrays import Array
from vrcpi_torch.errors import UsageError

REAL = "biuf"  # NumPy's kinds of real numbers
RESET = ("observation", "info")
STEP = ("observation", "reward", "terminated", "truncated", "info")


class Misfit(UsageError):
    """`what` came, but `expected`. Whoever knows where it came from and when completes the line."""

    def __init__(self, what: str, expected: str, row: int = 0) -> None:
        super().__init__(what, expected)
        self.what, self.expected, self.row = what, expected, row  # the row in its batch

    def __str__(self) -> str:
        return f"Got {self.what}, but {self.expected}."

    def blamed_on(self, task: str, when: str) -> UsageError:
        return UsageError(
            f"{task} gave {self.what} {when}, but {self.expected}. Fix the environment; saved "
            "checkpoints are unharmed."
        )


def shown(value: Any) -> str:
    """Short, and on one line."""
    plain = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    return " ".join(reprlib.repr(plain).split())


def unpacked(result: Any, names: tuple[str, ...], function: str, row: int = 0) -> Sequence[Any]:
    """What `reset` or `step` returned, with a mapping as its `info`."""
    if not isinstance(result, (tuple, list)):
        what = f"one {type(result).__name__}"
    elif len(result) != len(names):
        what = f"{len(result)} values"
    elif isinstance(result[-1], (dict, Mapping)):
        return result
    elif result[-1] is None:
        return (*result[:-1], {})
    else:
        what = f"an info of {shown(result[-1])}"
    expected = f"it must return ({', '.join(names)}), where info is a dict"
    raise Misfit(f"{what} from {function}", expected, row)


def numbers(value: Any, part: str, row: int = 0) -> Array:
    """As a new array, because an environment may write its next result into the same one."""
    if type(value) is np.ndarray and value.dtype.kind in REAL:
        return value.copy()
    if type(value) is int and abs(value) < 2**63:
        return np.array(value)
    with suppress(TypeError, ValueError, OverflowError):
        array = np.array(_plain(value))
        if array.dtype == object and all(isinstance(entry, Number) for entry in array.flat):
            array = array.astype(float)
        if array.dtype.kind in REAL:
            return array
    raise Misfit(f"{part} of {shown(value)}", "it must be a number or an array of numbers", row)


def _plain(value: Any) -> Any:
    """Without tensors and arrays of objects."""
    if isinstance(value, torch.Tensor):
        return value.numpy(force=True)
    if isinstance(value, np.ndarray) and value.dtype == object:
        return _plain(value.tolist())
    return list(map(_plain, value)) if isinstance(value, (list, tuple)) else value


def fits(shape: tuple[int, ...], wanted: tuple[int, ...]) -> bool:
    """Axes of length 1 change no meaning."""
    return [n for n in shape if n != 1] == [n for n in wanted if n != 1]


def column(values: Any, shape: tuple[int, ...], part: str) -> Array:
    """N values of one shape, as (N, entries)."""
    try:
        batch = np.asarray(values)
    except TypeError, ValueError, RuntimeError:
        batch = None
    if batch is None or batch.dtype.kind not in REAL or batch.shape[1:] != shape:
        arrays = [numbers(value, part, row) for row, value in enumerate(values)]
        for row, array in enumerate(arrays):
            if not fits(array.shape, shape):
                raise Misfit(f"{part} of shape {array.shape}", f"its shape must be {shape}", row)
        batch = np.array([array.ravel() for array in arrays])
    return batch.reshape(len(batch), math.prod(shape))


def require(good: Array, values: Array, part: str, expected: str) -> None:
    """Both arrays are (N, entries)."""
    if np.count_nonzero(good) < good.size:  # several times as quick as `all` on few entries
        row, entry = np.argwhere(~good)[0].tolist()
        place = f" in entry {entry}" if good.shape[1] > 1 else ""
        raise Misfit(f"{part} of {values[row, entry]!s}{place}", expected, row)


def truths(values: Array, part: str) -> Array:
    """Anything but 0 and 1 is refused: a list of actions or a 0 for "allowed" would be misread."""
    if values.dtype == bool:
        return values
    flags = values.astype(bool)
    require(flags == values, values, part, "it must be True or False, 1 or 0")
    return flags


def read_rewards(values: Any) -> Array:
    rewards = column(values, (), "a reward").astype(np.float64, copy=False)
    require(np.isfinite(rewards), rewards, "a reward", "it must be finite")
    return rewards[:, 0]


def read_flag(value: Any, name: str, row: int) -> bool:
    """`terminated` or `truncated`. None is False, as everywhere in Python."""
    if value is None or isinstance(value, (bool, np.bool_)):
        return bool(value)
    with in_row(row):
        return bool(read_flags([value], f"a {name} flag")[0])


def read_flags(values: Any, part: str) -> Array:
    return truths(column(values, (), part), part)[:, 0]


@contextmanager
def in_row(row: int) -> Iterator[None]:
    """Around the reading of one row of a batch as a batch of its own."""
    try:
        yield
    except Misfit as misfit:
        misfit.row = row
        raise misfit from None
