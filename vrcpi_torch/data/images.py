"""Which arrays of an observation are images, and how their numbers are laid out."""

import math
from typing import NamedTuple

SMALLEST_SIDE = 8


class Image(NamedTuple):
    """An array read as (planes, height, width, depth). A stack's frames are among its planes."""

    span: slice  # among the real inputs
    planes: int
    height: int
    width: int
    depth: int

    @classmethod
    def of(cls, shape: tuple[int, ...], start: int) -> "Image | None":
        """Its sides are the two neighbouring axes that hold the largest square."""
        axis = max(range(len(shape) - 1), key=lambda i: min(shape[i : i + 2]), default=None)
        if axis is None or min(sides := shape[axis : axis + 2]) < SMALLEST_SIDE:
            return None
        span, planes = slice(start, start + math.prod(shape)), math.prod(shape[:axis])
        return cls(span, planes, sides[0], sides[1], math.prod(shape[axis + 2 :]))

    @property
    def channels(self) -> int:
        return self.planes * self.depth
