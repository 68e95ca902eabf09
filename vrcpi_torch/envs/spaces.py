"""What a policy must know of its environment, in a form that a checkpoint can hold."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from vrcpi_torch.actions.base import ActionKind
from vrcpi_torch.actions.catalogue import restored_kind
from vrcpi_torch.arrays import Array
from vrcpi_torch.data.states import Leaf, StateFormat
from vrcpi_torch.envs.gate import column
from vrcpi_torch.envs.masks import mask_leaves, read_masks
from vrcpi_torch.envs.observations import stored
from vrcpi_torch.errors import UsageError


class Spaces:
    def __init__(
        self,
        leaves: Sequence[Leaf],
        actions: ActionKind,
        masked: bool,
        mask_leaves: Sequence[int] = (),
        ignores_masks: bool = False,
        memory: bool = False,
    ) -> None:
        """`mask_leaves` are the leaves that hold the mask, if it comes in the observation.

        A policy that `ignores_masks` plays without them even where the environment has some.
        """
        self.actions, self.mask_leaves = actions, tuple(mask_leaves)
        self.ignores_masks = ignores_masks
        self.format = StateFormat(leaves, actions, masked, memory=memory)

    @classmethod
    def of(cls, leaves: Sequence[Leaf], actions: ActionKind, masks: bool, beside: bool) -> Spaces:
        """`masks`: they are wanted. `beside`: the environment gives one beside the observation."""
        masks = masks and len(actions) > 0  # real axes have no choices to mask
        if not masks or beside:
            return cls(leaves, actions, masks, ignores_masks=not masks)
        inside = mask_leaves(leaves, actions.masked_paths)
        return cls(leaves, actions, bool(inside), inside)

    def with_memory(self, memory: bool) -> Spaces:
        return self.restored(self.state_dict() | {"memory": memory})

    @property
    def needs_masks(self) -> bool:
        """Whether a mask must be given beside each observation."""
        return self.format.masked and not self.mask_leaves

    def pack(
        self, batch: Sequence[Any], masks: Any = None, terminated: Array | None = None
    ) -> Array:
        """States from N values of each leaf, and N flat masks where those are needed."""
        pairs = zip(self.format.leaves, batch, strict=True)
        flat = [column(values, leaf.shape, leaf.name) for leaf, values in pairs]
        arrays, legal = self.read(flat, masks, terminated)
        return self.format.pack(arrays if legal is None else [*arrays, legal])

    def read(
        self, batch: Sequence[Array], masks: Any, terminated: Array | None = None
    ) -> tuple[list[Array], Array | None]:
        """From each leaf as (N, entries): what is stored of it, and the legal actions."""
        arrays = list(map(stored, self.format.leaves, batch, strict=True))
        if masks is None and self.mask_leaves:
            masks = np.hstack([arrays[i] for i in self.mask_leaves])
        return arrays, None if masks is None else read_masks(self.actions, masks, terminated)

    def require_same(self, other: Spaces) -> None:
        """`self` comes from a checkpoint, `other` from the environment it is about to meet."""
        same_actions = self.actions == other.actions
        same_masks = self.ignores_masks or self._masks() == other._masks()
        if not (same_actions and same_masks and self.format.leaves == other.format.leaves):
            raise UsageError(
                f"The checkpoint does not fit this environment: it has {self}, and the "
                f"environment has {other}. Use the environment that it was trained on."
            )

    def _masks(self) -> str:
        where = " in the observation" if self.mask_leaves else ""
        return f" with masks{where}" if self.format.masked else ""

    def __str__(self) -> str:
        leaves = ", ".join(
            f"{'x'.join(map(str, leaf.sizes))} values from {min(leaf.starts)}"
            if leaf.sizes
            else f"{leaf.dtype}{list(leaf.shape)}"
            for leaf in self.format.leaves
        )
        return f"observations ({leaves}) and {self.actions}{self._masks()}"

    def state_dict(self) -> dict[str, Any]:
        return {
            "leaves": [asdict(leaf) for leaf in self.format.leaves],
            "actions": self.actions.state_dict(),
            "masked": self.format.masked,
            "mask_leaves": self.mask_leaves,
            "ignores_masks": self.ignores_masks,
            "memory": bool(self.format.memory),
        }

    @classmethod
    def restored(cls, state: dict[str, Any]) -> Spaces:
        leaves = [Leaf(**leaf) for leaf in state["leaves"]]
        actions = restored_kind(state["actions"])
        masks = state["masked"], state["mask_leaves"], state["ignores_masks"]
        return cls(leaves, actions, *masks, state["memory"])
