"""A small network that all axes share, for tasks that steer many like units, such as the users of a
network or the products of a shop. What it learns of one unit holds for all.

The spaces only suggest such units, so its outputs are added to those of the main network.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from vrcpi_torch.actions.factored import Factored
from vrcpi_torch.arrays import Array, Tensors
from vrcpi_torch.data.states import StateFormat
from vrcpi_torch.networks.encoder import BIAS_SPREAD, Encoder, Flat, normal
from vrcpi_torch.system.devices import sent

FEWEST, MOST_INPUTS = 4, 32  # units, and the numbers that each has or shares
WIDTH = 24


@dataclass(frozen=True, eq=False)
class Units:
    columns: Tensor  # (units, inputs): the real inputs that each one reads
    choices: int
    totals: int  # outputs before the choices, which are means over the units

    @classmethod
    def of(cls, format: StateFormat, encoder: Encoder, totals: int = 0) -> Units | None:
        """One for each axis, if all have the same choices and an array divides nearly evenly."""
        kind = format.kind
        if not isinstance(kind, Factored) or kind.has_reals or not isinstance(encoder, Flat):
            return None
        count, sizes = kind.axes, [math.prod(x.shape) for x in format.leaves if not x.sizes]
        divides = any(size >= count > 2 * (size % count) for size in sizes)
        alike = count >= FEWEST and len(set(kind.layout.sizes)) == 1
        if not (alike and divides) or sum(sum(divmod(size, count)) for size in sizes) > MOST_INPUTS:
            return None
        arrays = np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])
        guesses = np.hstack([part for array in arrays for part in _cuts(array, count)])
        return cls(sent(np.unique(guesses, axis=1), format.device), len(kind) // count, totals)

    @property
    def outputs(self) -> int:
        return self.totals + self.columns.shape[0] * self.choices

    def initial(self, rng: np.random.Generator) -> Tensors:
        inputs, outputs = self.columns.shape[1], self.totals + self.choices
        return {
            "w_unit": normal(rng, math.sqrt(2 / inputs), inputs, WIDTH),
            "b_unit": normal(rng, BIAS_SPREAD, 1, WIDTH),
            "w_own": normal(rng, math.sqrt(2 / WIDTH), WIDTH, WIDTH),
            "w_others": normal(rng, math.sqrt(2 / WIDTH), WIDTH, WIDTH),
            "w_choices": torch.zeros(WIDTH, outputs),
        }

    def __call__(self, parameters: Tensors, reals: Tensor) -> Tensor:
        """(..., N, D) to (..., N, totals + units·choices). Each unit also sees the mean of all."""
        count = self.columns.shape[0]

        def product(each: Tensor, name: str) -> Tensor:
            return torch.unflatten(each.flatten(-3, -2) @ parameters[name], -2, (-1, count))

        own = reals.index_select(-1, self.columns.flatten()).unflatten(-1, self.columns.shape)
        hidden = (product(own, "w_unit") + parameters["b_unit"][..., None, :]).relu()
        others = hidden.mean(-2) @ parameters["w_others"]
        hidden = (product(hidden, "w_own") + others[..., None, :]).relu()
        totals, choices = product(hidden, "w_choices").split([self.totals, self.choices], -1)
        return torch.cat([totals.mean(-2), choices.flatten(-2)], -1)

    def rescale(self, parameters: Tensors, factor: Tensor) -> None:
        """All axes have the same factors."""
        parameters["w_choices"].mul_(factor[: self.totals + self.choices])


def _cuts(array: Array, count: int) -> Iterator[Array]:
    """Each unit's entries, by each usual order: unit by unit or feature by feature, with what is
    left over for all of them at the end or at the start."""
    left = len(array) % count
    for turned in (array, np.roll(array, -left)):
        own, shared = np.split(turned, [len(array) - left])
        yield from (own.reshape(count, -1), own.reshape(-1, count).T, np.tile(shared, (count, 1)))
