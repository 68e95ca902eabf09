"""Fixed-size columns of which only the used part costs memory or disk."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import psutil
import torch
from torch import Tensor

from vrcpi_torch.errors import UsageError
from vrcpi_torch.stateful import Stateful

# For each column, the shape and the NumPy dtype of one row.
Schema = Mapping[str, tuple[tuple[int, ...], str]]


class Table(Stateful):
    """Columns of `capacity` rows. Its owner writes to them and keeps `used` up to date."""

    def __init__(self, capacity: int, schema: Schema) -> None:
        row = sum(math.prod(shape) * np.dtype(dtype).itemsize for shape, dtype in schema.values())
        needed, memory = capacity * row, psutil.virtual_memory().total
        if needed > memory:
            raise UsageError(
                f"The dataset would take {needed / 2**30:,.1f} GiB, and this machine has "
                f"{memory / 2**30:,.1f} GiB. Lower algo.capacity."
            )
        self.used = 0
        # NumPy's zeros are not touched until they are written, unlike torch's.
        self._columns = {
            name: torch.from_numpy(np.zeros((capacity, *shape), dtype))
            for name, (shape, dtype) in schema.items()
        }

    def __getitem__(self, name: str) -> Tensor:
        return self._columns[name]

    def state_dict(self) -> dict[str, Any]:
        # Saving a torch slice would write the whole column; a NumPy slice has its own extent.
        return {
            name: torch.from_numpy(column.numpy()[: self.used])
            for name, column in self._columns.items()
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, column in self._columns.items():
            self.used = len(state[name])
            column[: self.used] = state[name]
