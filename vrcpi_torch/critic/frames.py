"""Stacks of frames, of which each frame is stored once."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from vrcpi_torch.arrays import Array
from vrcpi_torch.checkpoints.resumable import Resumable
from vrcpi_torch.data.images import Stack
from vrcpi_torch.data.storage import Columns
from vrcpi_torch.system.devices import fetched, sent


class Frames(Resumable):
    """The frames of the last `length` states of each ring. A state holds the slots of its own.

    A state's newest frame has a slot of its own. The older ones are its predecessor's if the bytes
    are equal, and otherwise they spill into further slots. Own slots count up from the middle of
    the table and spilled ones down, so that what is in use is one stretch.
    """

    saved = ("_last", "_last_slots", "_last_times", "_spills", "_latest")

    def __init__(self, stack: Stack, rings: int, length: int, device: torch.device) -> None:
        self._span, self._depth = stack
        self._rings, self._length = rings, length + self._depth  # frames outlive their state
        self._middle = (self._depth - 1) * self._length * rings
        size = (self._span.stop - self._span.start) // self._depth
        schema = {"frames": ((size,), "uint8")}
        self._table = Columns(self._depth * self._length * rings, schema, device)
        self._last = np.zeros((rings, self._depth, size), np.uint8)
        self._last_slots = np.zeros((rings, self._depth), np.int64)
        self._last_times, self._spills = np.full(rings, -2), np.zeros(rings, np.int64)
        self._latest = -1  # of all times

    def cut(self, rows: Array, rings: Array, times: Array) -> dict[str, Array]:
        """Store the frames of these states, in this order, and return what is left of them."""
        stacks = rows[:, self._span].reshape(len(rows), *self._last.shape[1:])
        self._latest = int(times.max(initial=self._latest))
        slots = np.empty((len(rows), self._depth), np.int64)
        for i, stack in enumerate(stacks):
            slots[i] = self._add(stack, rings[i], times[i])
        return {"states": np.delete(rows, self._span, 1), "slots": slots}

    def whole(self, states: Tensor, slots: Tensor) -> Tensor:
        """The reverse of `cut`."""
        frames = self._table["frames"].index_select(0, slots.flatten())
        before, after = states.tensor_split([self._span.start], 1)
        return torch.cat([before, frames.unflatten(0, slots.shape).flatten(1), after], 1)

    def _add(self, stack: Array, ring: int, time: int) -> Array:
        last, age = self._last[ring], time - self._last_times[ring]
        slots: Array = self._last_slots[ring]
        if age == 0 and np.array_equal(stack, last):
            return slots
        self._last_times[ring] = -2  # in case the rest is interrupted
        if age == 1 and np.array_equal(stack[:-1], last[1:]):
            slots[:-1] = slots[1:]
        else:
            spill = self._slot(int(self._spills[ring]), ring)
            start = self._middle - (self._depth - 1) * (spill + 1)
            slots[:-1] = start + np.arange(self._depth - 1)
            self._write(start, stack[:-1])
            self._spills[ring] += 1
        slots[-1] = self._middle + self._slot(time, ring)
        self._write(slots[-1], stack[-1:])
        last[:], self._last_times[ring] = stack, time
        return slots

    def _slot(self, count: int, ring: int) -> int:
        return int(count % self._length * self._rings + ring)

    def _write(self, start: int, frames: Array) -> None:
        self._table["frames"][start : start + len(frames)] = sent(frames, self._table.device)

    def _in_use(self) -> Tensor:
        counts = np.minimum([self._spills.max(), self._latest + 1], self._length)
        spilled, own = counts * self._rings
        start = self._middle - (self._depth - 1) * spilled
        return self._table["frames"][start : self._middle + own]

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"frames": torch.from_numpy(fetched(self._in_use()))}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._in_use().copy_(state["frames"])
