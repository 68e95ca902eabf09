"""A fixed, coarse partition of the states, in which sums over all rows so far can be kept."""

import math

import numpy as np
import torch

from vrcpi_torch.arrays import Array
from vrcpi_torch.checkpoints.resumable import Resumable
from vrcpi_torch.data.states import Inputs, StateFormat

MOST_ENTRIES = 2**14  # in a table with a row for each observation
PLANES = 6


class Cells(Resumable):
    """Each observation is a cell if they are few. Otherwise random planes cut them into `count`.

    The planes pass through the middle of the first batch, and take their units from it.
    """

    saved = ("_units", "_middle")

    def __init__(self, format: StateFormat, width: int) -> None:
        """`width` numbers are to be kept for each cell. `format` is on the host."""
        observations = math.prod(format.code_sizes)
        listed = not format.reals and observations * width <= MOST_ENTRIES
        self.count = observations if listed else 2**PLANES
        self._strides = np.cumprod([1, *format.code_sizes])[:-1] if listed else None
        self._for_reals, self._for_codes = (
            np.random.default_rng(i).standard_normal((size, PLANES), np.float32)
            for i, size in enumerate((format.reals, format.categories))
        )
        self._units, self._middle = np.ones((format.reals, 1), np.float32), np.zeros(0)

    def __call__(self, inputs: Inputs) -> Array:
        reals = inputs.reals.numpy()
        codes = np.zeros((len(reals), 0), int) if inputs.codes is None else inputs.codes.numpy()
        if self._strides is not None:
            return np.asarray(codes @ self._strides % self.count)
        if not len(reals):
            return np.zeros(0, int)
        first = not len(self._middle)
        if first:
            ranges = np.ptp(reals, axis=0)[:, None]
            self._units = np.where(ranges > 1e-20, ranges, self._units)
        planes = torch.from_numpy(self._for_reals / self._units)  # NumPy's threads have no limit
        heights = (inputs.reals @ planes).numpy() + self._for_codes[codes].sum(1)
        if first:
            self._middle = np.median(heights, axis=0)
        return np.asarray((heights > self._middle) @ 2 ** np.arange(PLANES))
