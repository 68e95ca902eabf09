"""The actions that were never taken in a state that recurs exactly.

A critic cannot value them, since it has not seen where they lead.
"""

from functools import cached_property

import numpy as np

from vrcpi_torch.arrays import Array
from vrcpi_torch.checkpoints.resumable import Resumable
from vrcpi_torch.data.states import StateFormat

MOST_PAIRS = 2**16  # of state and action. With more, most states never recur.


class Untried(Resumable):
    saved = ("_tried",)

    def __init__(self, format: StateFormat) -> None:
        self._format = format
        self._tried = np.array([np.iinfo(np.int64).max])  # sorted keys, and one past them all

    def add(self, states: Array, actions: Array) -> None:
        if len(self._tried) < MOST_PAIRS:
            self._tried = np.union1d(self._tried, self._keys(states) + actions)

    def __call__(self, states: Array) -> Array:
        """(N, A). A state that was never seen has none."""
        keys = self._keys(states)[:, None] + np.arange(self._format.actions)
        tried = self._tried[self._tried.searchsorted(keys)] == keys
        full = len(self._tried) >= MOST_PAIRS
        return np.asarray(self._format.legal(states) & ~tried & tried.any(1)[:, None] & (not full))

    def _keys(self, states: Array) -> Array:
        words = self._format.observed(states).view(np.int32)
        return np.asarray(words @ self._multipliers[: words.shape[1]])

    @cached_property
    def _multipliers(self) -> Array:
        return np.random.default_rng(0).integers(2**62, size=self._format.row_bytes // 4)
