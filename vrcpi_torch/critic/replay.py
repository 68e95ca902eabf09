"""The transitions that a critic learns from. Decay never touches them."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from vrcpi_torch.arrays import Array, Tensors
from vrcpi_torch.checkpoints.resumable import Resumable
from vrcpi_torch.critic.frames import Frames
from vrcpi_torch.data.states import StateFormat
from vrcpi_torch.data.storage import Columns
from vrcpi_torch.envs.collector import Steps
from vrcpi_torch.system.devices import fetched, sent

STRETCH = 256  # places of one ring that lie in the same half
STORED = "actions", "chances", "rewards", "terminated", "acted"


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
        self._frames = None
        if stack := format.stack:
            self._frames = Frames(stack, rings, self._length, format.device)
            rest = format.row_bytes - (stack.span.stop - stack.span.start)
            schema |= {"states": ((rest,), "uint8"), "slots": ((stack.depth,), "int64")}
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
        pairs = np.stack([steps.states[kept], steps.successors[kept]], 1)
        both = self._cut(pairs, steps.slots[kept, None], times[kept, None] + [0, 1])
        states, successors = ({key: x[i::2] for key, x in both.items()} for i in (0, 1))
        self._table.write(after[kept], successors | {"acted": ~kept[kept]})
        self._table.write(places[kept], states | columns | {"acted": kept[kept]})
        self._table.used = int(min(heads.max() + 1, self._length) * self._rings)
        self._heads = heads  # last, so that an interrupted call leaves no half-written step
        return torch.from_numpy(places)

    def states(self, places: Tensor) -> Tensor:
        states = self._table["states"].index_select(0, places)
        if self._frames is None:
            return states
        return self._frames.whole(states, self._table["slots"].index_select(0, places))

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
        flat = places.flatten()
        columns = [self.states(flat), *(self._table[name].index_select(0, flat) for name in STORED)]
        halves = sent((rings + inside // STRETCH) % 2, self._table.device)
        windows = Windows._make([*(x.unflatten(0, places.shape) for x in columns), halves])
        return windows._replace(acted=windows.acted & sent(times == inside, self._table.device))

    def state_dict(self) -> dict[str, Any]:
        frames = {"frames": self._frames.state_dict()} if self._frames else {}
        return super().state_dict() | frames

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if self._frames and "frames" in state:
            self._frames.load_state_dict(state["frames"])
        elif self._frames:
            state = state | {"_table": self._with_frames_cut(state["_table"], state["_heads"])}
        super().load_state_dict(state)

    def _with_frames_cut(self, table: Tensors, heads: Tensor) -> Tensors:
        """Before format 5, a replay held whole stacks."""
        rows = table["states"].numpy()
        cut = {key: fetched(self._table[key][: len(rows)]) for key in ("states", "slots")}
        for ring, head in enumerate(heads.tolist()):
            times = np.arange(head + 1)[-self._length :]
            places = self._place(times, np.array(ring))
            for key, values in self._cut(rows[places], np.array(ring), times).items():
                cut[key][places] = values
        return table | {key: torch.from_numpy(values) for key, values in cut.items()}

    def _cut(self, rows: Array, rings: Array, times: Array) -> dict[str, Array]:
        """The columns that hold these states."""
        rows, rings = rows.reshape(-1, rows.shape[-1]), np.broadcast_to(rings, times.shape)
        if self._frames is None:
            return {"states": rows}
        return self._frames.cut(rows, rings.ravel(), times.ravel())

    def _place(self, times: Array, rings: Array) -> Array:
        return np.asarray(times % self._length * self._rings + rings)
