"""The transitions that a critic learns from. Decay never touches them."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from vrcpi_torch.arrays import Array
from vrcpi_torch.checkpoints.resumable import Resumable
from vrcpi_torch.data.states import StateFormat
from vrcpi_torch.data.storage import Columns
from vrcpi_torch.envs.collector import Steps
from vrcpi_torch.system.devices import sent

STRETCH = 256  # places of one ring that lie in the same half
STORED = "states", "actions", "chances", "rewards", "terminated", "acted"


class Windows(NamedTuple):
    """Runs of consecutive places, time first: each field is (L + 1, B, ...)."""

    states: Tensor
    actions: Tensor
    chances: Tensor
    rewards: Tensor
    terminated: Tensor
    acted: Tensor  # False in an episode's last state, where the other fields mean nothing
    halves: Tensor  # 0 or 1. The two halves of the replay share no steps.


class Replay(Resumable):
    """One ring of places for each environment, in which a state's successor is the next place.

    So each state is stored once. An episode's last state takes a place without an action, which
    makes at most two places a step: the last `capacity` steps of equally busy rings are all kept.
    """

    saved = ("_table", "_heads")

    def __init__(self, capacity: int, rings: int, format: StateFormat) -> None:
        self._rings, self._length = rings, 2 * -(-capacity // rings) + 4
        schema = {
            "states": ((format.row_bytes,), "uint8"),
            "actions": (format.kind.shape, format.kind.dtype),
            "chances": ((), "float32"),
            "rewards": ((), "float64"),
            "terminated": ((), "bool"),
            "acted": ((), "bool"),
        }
        self._table = Columns(self._length * rings, schema, format.device, format.reals)
        self._heads = np.full(rings, -1)  # the time of each ring's newest state

    def add(self, steps: Steps) -> Tensor:
        """Store the steps, and return the place of each one's state."""
        order = np.argsort(steps.slots, kind="stable")
        strides = 1 + (steps.times == 0)
        totals = np.bincount(steps.slots, strides, self._rings).astype(np.int64)
        times = np.empty(len(order), np.int64)
        times[order] = strides[order].cumsum() - 1
        times += (self._heads - (totals.cumsum() - totals))[steps.slots]
        heads = self._heads + totals

        kept = times > heads[steps.slots] - self._length  # a batch may outgrow its ring
        places, after = self._place(times, steps.slots), self._place(times + 1, steps.slots)
        columns = {key: getattr(steps, key)[kept] for key in STORED[:-1]}
        self._table.write(after[kept], {"states": steps.successors[kept], "acted": ~kept[kept]})
        self._table.write(places[kept], columns | {"acted": kept[kept]})
        self._table.used = int(min(heads.max() + 1, self._length) * self._rings)
        self._heads = heads  # last, so that an interrupted call leaves no half-written step
        return torch.from_numpy(places)

    def states(self, places: Tensor) -> Tensor:
        return self._table["states"].index_select(0, places)

    def places(self) -> Tensor:
        """Of all the states in which an action was taken."""
        return self._table["acted"][: self._table.used].nonzero()[:, 0]

    def sample(self, count: int, length: int, recency: float, rng: np.random.Generator) -> Windows:
        """`count` windows of `length` steps. A window's age is U^recency times its ring's."""
        spans = np.clip(self._heads, 0, self._length - 1)
        rings = spans.cumsum().searchsorted(rng.integers(spans.sum(), size=count), side="right")
        heads, spans = self._heads[rings], spans[rings]
        # Windows may hang over either end, so that the steps there are drawn as often as others.
        ages = (rng.random(count) ** recency * (spans + length - 1)).astype(np.int64)
        times = heads - 1 - ages + np.arange(length + 1)[:, None]
        inside = times.clip(heads - spans, heads)
        places = sent(self._place(inside, rings), self._table.device)
        columns = (self._table[name].index_select(0, places.flatten()) for name in STORED)
        halves = sent((rings + inside // STRETCH) % 2, self._table.device)
        windows = Windows(*(column.unflatten(0, places.shape) for column in columns), halves)
        return windows._replace(acted=windows.acted & sent(times == inside, self._table.device))

    def _place(self, times: Array, rings: Array) -> Array:
        return np.asarray(times % self._length * self._rings + rings)
