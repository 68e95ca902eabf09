"""What a policy must know of its environment, in a form that a checkpoint can hold."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import gymnasium
import numpy as np
import torch

from vrcpi_torch.actions.table import Table
from vrcpi_torch.arrays import Array
from vrcpi_torch.data.states import Leaf, StateFormat
from vrcpi_torch.envs.observations import checked, leaves_of
from vrcpi_torch.errors import UsageError


class Spaces:
    def __init__(self, leaves: Sequence[Leaf], actions: Table, masked: bool) -> None:
        self.actions = actions
        self.format = StateFormat(leaves, actions, masked)

    @classmethod
    def of(
        cls,
        observations: gymnasium.Space[Any],
        actions: gymnasium.Space[Any],
        masked: bool,
        grid: int,
    ) -> "Spaces":
        return cls(list(leaves_of(observations)), Table.of(actions, grid), masked)

    def pack(self, leaves: Sequence[Array], masks: Array | None) -> Array:
        """States from a batch of each leaf, and of joint masks if there are any."""
        arrays = checked(self.format.leaves, leaves)
        return self.format.pack(arrays if masks is None else [*arrays, masks])

    def require_same(self, other: "Spaces") -> None:
        """`self` comes from a checkpoint, `other` from the environment it is about to meet."""
        same_actions = np.array_equal(self.actions.table, other.actions.table)
        same_states = (self.format.leaves, self.format.masked) == (
            other.format.leaves,
            other.format.masked,
        )
        if not (same_actions and same_states):
            raise UsageError(
                f"The checkpoint does not fit this environment: it has {self}, and the "
                f"environment has {other}. Use the environment that it was trained on."
            )

    def __str__(self) -> str:
        leaves = ", ".join(
            f"{'x'.join(map(str, leaf.sizes))} values from {min(leaf.starts)}"
            if leaf.sizes
            else f"{leaf.dtype}{list(leaf.shape)}"
            for leaf in self.format.leaves
        )
        table, masks = self.actions.table, " with masks" if self.format.masked else ""
        return f"observations ({leaves}) and {len(table)} actions from {table[0].tolist()}{masks}"

    def state_dict(self) -> dict[str, Any]:
        return {
            "leaves": [asdict(leaf) for leaf in self.format.leaves],
            "actions": torch.tensor(self.actions.table),
            "factors": self.actions.factors,
            "masked": self.format.masked,
        }

    @classmethod
    def restored(cls, state: dict[str, Any]) -> "Spaces":
        leaves = [Leaf(**leaf) for leaf in state["leaves"]]
        return cls(leaves, Table(state["actions"].numpy(), state["factors"]), state["masked"])
