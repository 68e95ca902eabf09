"""Fixed-size columns of which only the used part costs memory or disk."""

import gc
import math
import weakref
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from vrcpi_torch.arrays import Array
from vrcpi_torch.checkpoints.resumable import Resumable
from vrcpi_torch.system import memory
from vrcpi_torch.system.devices import HOST, fetched, sent

# For each column, the shape and the NumPy dtype of one row.
Schema = Mapping[str, tuple[tuple[int, ...], str]]

BATCH_BYTES_PER_REAL = 14_000  # at learning's peak, as measured for vectors; images take less


class Columns(Resumable):
    """Columns of `capacity` rows. Its owner writes to them and keeps `used` up to date."""

    def __init__(self, capacity: int, schema: Schema, device: torch.device, reals: int = 0) -> None:
        """`reals` is the number of real inputs in a row, for whose batches room must be left."""
        row = sum(math.prod(shape) * np.dtype(dtype).itemsize for shape, dtype in schema.values())
        self.size = capacity * row
        _require_room(self.size, reals, device)
        self.used, self.device = 0, device
        # NumPy's zeros are not touched until they are written, unlike torch's.
        self._columns = {
            name: sent(np.zeros((capacity, *shape), dtype), device)
            for name, (shape, dtype) in schema.items()
        }
        _alive.add(self)

    def __getitem__(self, name: str) -> Tensor:
        return self._columns[name]

    def write(self, places: Array | Tensor, columns: Mapping[str, Array | Tensor]) -> None:
        rows = sent(places, self.device)
        for name, values in columns.items():
            column = self._columns[name]
            column[rows] = sent(values, self.device).to(column.dtype)

    def state_dict(self) -> dict[str, Any]:
        # Saving a torch slice would write the whole column; a NumPy slice has its own extent.
        return {
            name: torch.from_numpy(fetched(column[: self.used]))
            for name, column in self._columns.items()
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, column in self._columns.items():
            self.used = len(state[name])
            column[: self.used].copy_(state[name])


_alive = weakref.WeakSet[Columns]()  # they fill up as their runs go on, so they count in full


def _require_room(needed: int, reals: int, device: torch.device) -> None:
    batches = reals * BATCH_BYTES_PER_REAL
    if needed + batches <= _free_bytes(device):
        return
    gc.collect()  # the columns of a dropped agent may be held by a cycle
    free, has = _free_bytes(device), f"the {device.type} device has room for"
    if batches >= free:
        raise memory.ShortOfMemory(
            f"Learning from {reals:,} numbers a step would take {batches / 2**30:,.1f} GiB, and "
            f"{has} {max(free, 0) / 2**30:,.1f} GiB. Make the observations smaller, or free memory."
        )
    if needed > (free := free - batches):
        raise memory.ShortOfMemory(  # into half of it, because loading holds the steps twice
            f"The stored steps would take {needed / 2**30:,.1f} GiB, and {has} {free / 2**30:,.1f} "
            f"GiB. Lower algo.capacity: divide it by {math.ceil(2 * needed / free)} or more."
        )


def _free_bytes(device: torch.device) -> int:
    promised = sum(columns.size for columns in _alive if columns.device == device)
    if device == HOST:
        return memory.free_bytes(promised)
    return torch.cuda.mem_get_info(device)[1] // memory.runs_at_once - promised
