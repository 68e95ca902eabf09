"""The exact oracle over all policies of a discrete observation."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from vrcpi_torch.arrays import Array, Tensors
from vrcpi_torch.config import TabularConfig
from vrcpi_torch.data.dataset import Dataset
from vrcpi_torch.data.states import Inputs, StateFormat
from vrcpi_torch.errors import UsageError
from vrcpi_torch.oracles.base import Oracle, greedy

MOST_ENTRIES = 10_000_000
REMEMBERED_ENTRIES = 20_000  # memory grows a table up to this; a larger one would hardly fill
SMALL_ENTRIES = 20_000  # such a table is completed once, and not at every step


class TabularOracle(Oracle):
    def __init__(
        self, format: StateFormat, config: TabularConfig, rng: np.random.Generator
    ) -> None:
        super().__init__(format, config, rng)
        sizes = format.code_sizes
        self._shape = math.prod(sizes), format.actions
        if format.reals > format.remembered or math.prod(self._shape) > MOST_ENTRIES:
            raise UsageError(
                f"oracle=tabular needs Discrete or MultiDiscrete observations, and at most "
                f"{MOST_ENTRIES:,} pairs of observation and action. Use oracle=mlp or oracle=tree."
            )
        self._strides = torch.tensor([math.prod(sizes[i + 1 :]) for i in range(len(sizes))])
        self._origin = sum(sum(sizes[:i]) * int(stride) for i, stride in enumerate(self._strides))
        self._histories = None
        if format.memory:
            observations, entries = self._shape[0], math.prod(self._shape)
            count, places = format.memory.histories(REMEMBERED_ENTRIES // entries)
            self._shape = count * observations, format.actions
            self._histories = places * observations

    def fit(self, dataset: Dataset) -> Tensors:
        totals = torch.zeros(self._shape, dtype=torch.float64)
        legal = torch.zeros(self._shape, dtype=torch.bool)
        for inputs, gains, weights in dataset.batches():
            rows = self.rows(inputs)
            totals.index_add_(0, rows, gains * weights[:, None])
            everything = torch.ones_like(gains, dtype=torch.bool)
            legal.index_add_(0, rows, everything if inputs.masks is None else inputs.masks)
        return {"table": greedy(totals, legal).double() * legal}

    def probabilities(self, policy: Tensors, inputs: Inputs) -> Tensor:
        return self._completed(policy["table"].index_select(0, self.rows(inputs)), inputs.masks)

    def stack(self, policies: Sequence[Tensors]) -> Callable[[Inputs], Tensor]:
        if self.format.masked or math.prod(self._shape) > SMALL_ENTRIES:
            return super().stack(policies)
        tables = self._completed(torch.stack([policy["table"] for policy in policies]), None)
        return partial(self._look_up, tables)

    def _look_up(self, tables: Tensor, inputs: Inputs) -> Tensor:
        return tables.index_select(1, self.rows(inputs))

    def _completed(self, rows: Tensor, masks: Tensor | None) -> Tensor:
        """What a row lacks of 1 is uniform. That is linear in the table, so merging is exact."""
        rest = (1 - rows.sum(-1, keepdim=True)).clamp(min=0)
        return (rows + rest * self.format.kind.uniform(rows, masks)).float()

    def merge(self, policies: Sequence[Tensors], weights: Array) -> Tensors:
        tables = torch.stack([policy["table"] for policy in policies], -1)
        return {"table": tables @ torch.from_numpy(weights)}

    def rows(self, inputs: Inputs) -> Tensor:
        """Each state's row in a table."""
        assert inputs.codes is not None
        rows = inputs.codes @ self._strides - self._origin
        return rows if self._histories is None else rows + (inputs.reals @ self._histories).long()
