"""Fixed-size columns of which only the used part costs memory or disk."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import psutil
import torch
from torch import Tensor

from vrcpi_torch.arrays import Array
from vrcpi_torch.checkpoints.resumable import Resumable
from vrcpi_torch.errors import UsageError
from vrcpi_torch.system.devices import HOST, fetched, sent

# For each column, the shape and the NumPy dtype of one row.
Schema = Mapping[str, tuple[tuple[int, ...], str]]


class Columns(Resumable):
    """Columns of `capacity` rows. Its owner writes to them and keeps `used` up to date."""

    def __init__(self, capacity: int, schema: Schema, device: torch.device) -> None:
        row = sum(math.prod(shape) * np.dtype(dtype).itemsize for shape, dtype in schema.values())
        needed, on_host = capacity * row, device == HOST
        memory = psutil.virtual_memory().total if on_host else torch.cuda.mem_get_info(device)[1]
        if needed > memory:
            raise UsageError(
                f"The dataset would take {needed / 2**30:,.1f} GiB, and the {device.type} device "
                f"has {memory / 2**30:,.1f} GiB. Lower algo.capacity."
            )
        self.used, self.device = 0, device
        # NumPy's zeros are not touched until they are written, unlike torch's.
        self._columns = {
            name: sent(np.zeros((capacity, *shape), dtype), device)
            for name, (shape, dtype) in schema.items()
        }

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
