"""Which arrays of an observation are images, and how their numbers are laid out."""

import math
from typing import NamedTuple

SMALLEST_SIDE, SMALLEST_BOARD = 8, 5  # a board has whole numbers and channels


class Image(NamedTuple):
    """An array read as (planes, height, width, depth). A stack's frames are among its planes."""

    span: slice  # among the real inputs
    planes: int
    height: int
    width: int
    depth: int
    integers: bool

    @classmethod
    def of(cls, shape: tuple[int, ...], start: int, dtype: str = "float32") -> Image | None:
        """Its sides are the two neighbouring axes that hold the largest square."""
        axis = max(range(len(shape) - 1), key=lambda i: min(shape[i : i + 2]), default=None)
        least = SMALLEST_BOARD if len(shape) > 2 and "float" not in dtype else SMALLEST_SIDE
        if axis is None or min(sides := shape[axis : axis + 2]) < least:
            return None
        span, planes = slice(start, start + math.prod(shape)), math.prod(shape[:axis])
        return cls(span, planes, sides[0], sides[1], math.prod(shape[axis + 2 :]), "int" in dtype)

    @property
    def channels(self) -> int:
        return self.planes * self.depth


class Stack(NamedTuple):
    """An image whose first axis may count frames."""

    span: slice  # among a row's bytes
    depth: int
