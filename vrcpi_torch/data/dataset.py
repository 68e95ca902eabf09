"""D_t: rows (s_i, l_i) such that Σ_i l_i·π(s_i) estimates <∇V(π_t), π> for every policy π."""

import copy
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from vrcpi_torch.actions.base import ActionValues
from vrcpi_torch.arrays import Array, Tensors
from vrcpi_torch.checkpoints.resumable import Resumable
from vrcpi_torch.data.states import Inputs, StateFormat
from vrcpi_torch.data.storage import Columns, Schema
from vrcpi_torch.system.devices import sent

SMALLEST_SCALE = 1e-100  # far from underflow, and its inverse far from overflow
CHUNK_ROWS = 8192
LEAST_CANDIDATES = 256


class Rows(NamedTuple):
    """New rows. `fields` holds whatever the dataset's labeller needs to give s_i and l_i."""

    weights: Tensor  # (N,) float64, not negative
    fields: Tensors

    @classmethod
    def alike(cls, states: Array, gains: Tensor) -> Rows:
        """Rows of equal weight for a `fixed_row_dataset`."""
        fields = {"states": torch.from_numpy(states), "gains": gains}
        return cls(torch.ones(len(states), dtype=torch.float64), fields)


class Batch(NamedTuple):
    """Some rows of the dataset. The paper's l_i is `weights[i] * gains[i]`, to be maximised."""

    inputs: Inputs
    gains: Tensor  # (N, A), 0 for illegal actions
    weights: Tensor  # (N,) float64


Labeller = Callable[[Tensors], tuple[Inputs, Tensor]]


class Dataset(Resumable):
    """The rows that an oracle fits. Each has a state, a weight, and a gain for each action.

    `len(dataset)` counts them. Once it is full, new rows replace the oldest.
    """

    # A row's weight is its stored weight times one global scale. Stored weights never change, so
    # their running sum is kept from the start and rows are drawn by binary search. The scale is
    # folded into them only when it has become tiny.
    saved = ("_table", "_next", "_scale", "_evicted", "_added")

    def __init__(
        self,
        capacity: int,
        schema: Schema,
        label: Labeller,
        format: StateFormat,
        q: ActionValues | None = None,
        tilt: Callable[[], Tensor] | None = None,
        gain_network: Callable[[], Tensors] | None = None,
    ) -> None:
        """With a `tilt`, rows have the field `cells`. It gives a positive factor for the weights in
        each cell, of mean 1, which applies when they are read."""
        self.capacity, self._fields, self._label = capacity, list(schema), label
        self.q = q  # reads the gains, unless they are one number for each action
        self.gain_network = gain_network  # the weights that give every state's gains, if any do
        weights: Schema = {"weight": ((), "float64"), "cumulative": ((), "float64")}
        cells: Schema = {"cells": ((), "int32")} if tilt else {}
        self._table = Columns(capacity, {**schema, **weights, **cells}, format.device, format.reals)
        self._tilt = tilt
        self._clear()

    def _clear(self) -> None:
        self._table.used = self._next = 0
        self._scale = 1.0
        # The running sum before the oldest row, and at the newest.
        self._evicted = self._added = 0.0

    def __len__(self) -> int:
        return self._table.used

    @property
    def weight(self) -> float:
        """The sum of all rows' weights."""
        return (self._added - self._evicted) * self._scale

    @property
    def evicted_share(self) -> float:
        """The weight that the evicted rows would have today, as a share of all weight."""
        return self._evicted / self._added if self._added else 0.0

    def decay(self, factor: float) -> None:
        if factor == 0:
            self._clear()
            return
        self._scale *= factor
        if self._scale < SMALLEST_SCALE:
            for column in ("weight", "cumulative"):
                self._table[column][: len(self)] *= self._scale
            self._evicted *= self._scale
            self._added *= self._scale
            self._scale = 1.0

    def add(self, rows: Rows) -> None:
        for start in range(0, len(rows.weights), self.capacity):
            part = slice(start, start + self.capacity)
            self._append(rows.weights[part], {k: v[part] for k, v in rows.fields.items()})

    def _append(self, weights: Tensor, fields: Tensors) -> None:
        table, stored = self._table, weights / self._scale
        places = (self._next + torch.arange(len(stored))) % self.capacity
        if len(self) + len(stored) > self.capacity:
            self._evicted = float(table["cumulative"][int(places[-1])])
        cumulative = self._added + stored.cumsum(0)
        table.write(places, fields | {"weight": stored, "cumulative": cumulative})
        self._added = float(cumulative[-1])
        self._next = (self._next + len(stored)) % self.capacity
        table.used = min(self.capacity, len(self) + len(stored))

    def sample(self, count: int, rng: np.random.Generator) -> Batch:
        """Draw a `Batch` of `count` rows by weight. Each then has an equal share of the total."""
        places = self._draw_tilted(count, rng) if self._tilt else self._draw(count, rng)
        return self._read(places, self._table["weight"].new_full((count,), self.weight / count))

    def batches(self) -> Iterator[Batch]:
        """Give every row once, with its own weight, in a `Batch` of a few thousand at a time."""
        for start in range(0, len(self), CHUNK_ROWS):
            places = torch.arange(
                start, min(start + CHUNK_ROWS, len(self)), device=self._table.device
            )
            weights = self._table["weight"][places] * self._scale
            yield self._read(places, weights * self._factors(places) if self._tilt else weights)

    def seen_through(
        self, change: Callable[[Inputs, Tensor], Tensor], q: ActionValues | None
    ) -> Dataset:
        """The same rows with other gains, for reading only."""

        def label(fields: Tensors) -> tuple[Inputs, Tensor]:
            inputs, gains = self._label(fields)
            return inputs, change(inputs, gains)

        view = copy.copy(self)
        view._label, view.q, view.gain_network = label, q, None
        return view

    def effective_size(self, rng: np.random.Generator) -> float:
        """(Σw)² / Σw², estimated from rows drawn by weight, whose mean weight is Σw² / Σw."""
        if self.weight == 0:
            return 0.0
        drawn = self._table["weight"][self._draw(256, rng)]
        return (self._added - self._evicted) / float(drawn.mean())

    def _draw(self, count: int, rng: np.random.Generator) -> Tensor:
        points = sent(
            self._evicted + rng.random(count) * (self._added - self._evicted), self._table.device
        )
        cumulative = self._table["cumulative"][: len(self)]
        # The ring is two sorted runs: the older rows from `_next` on, then the newer before it.
        older, newer = cumulative[self._next :], cumulative[: self._next]
        rank = sum(torch.searchsorted(run, points, right=True) for run in (older, newer))
        return (self._next + torch.as_tensor(rank).clamp(max=len(self) - 1)) % len(self)

    def _draw_tilted(self, count: int, rng: np.random.Generator) -> Tensor:
        """From twice as many candidates, at even steps along the running sum of their factors."""
        candidates = self._draw(max(2 * count, LEAST_CANDIDATES), rng)
        cumulative = self._factors(candidates).cumsum(0)
        shares = sent((np.arange(count) + rng.random()) / count, self._table.device)
        return candidates[torch.searchsorted(cumulative, shares * cumulative[-1])]

    def _factors(self, places: Tensor) -> Tensor:
        assert self._tilt
        return sent(self._tilt(), self._table.device).index_select(0, self._table["cells"][places])

    def _read(self, places: Tensor, weights: Tensor) -> Batch:
        fields = {name: self._table[name].index_select(0, places) for name in self._fields}
        return Batch(*self._label(fields), weights)


def fixed_row_dataset(format: StateFormat, capacity: int, q: ActionValues | None = None) -> Dataset:
    """A dataset whose rows bring their own `states` and `gains`."""

    def label(row: Tensors) -> tuple[Inputs, Tensor]:
        return format.decode(row["states"]), row["gains"]

    return Dataset(capacity, fixed_row_schema(format), label, format, q)


def fixed_row_schema(format: StateFormat) -> dict[str, tuple[tuple[int, ...], str]]:
    return {"states": ((format.row_bytes,), "uint8"), "gains": ((format.kind.encoded,), "float32")}
