"""Action masks: the places where environments keep them, and the forms that they come in."""

from collections.abc import Container, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from vrcpi_torch.actions.table import Table
from vrcpi_torch.arrays import Array
from vrcpi_torch.data.states import Leaf
from vrcpi_torch.envs.gate import Misfit, in_row, numbers, truths
from vrcpi_torch.envs.inspection import Env
from vrcpi_torch.errors import UsageError

NAMES = ("action_masks", "action_mask")  # of a method, or of a key in `info` or the observation
PART = "an action mask"


def name_among(names: Container[Any]) -> str | None:
    for name in NAMES:
        if name in names:
            return name
    return None


def mask_leaves(leaves: Sequence[Leaf]) -> list[int]:
    return [i for i, leaf in enumerate(leaves) if name_among(leaf.path)]


def mask_attribute(env: Env, found_elsewhere: bool) -> str | None:
    """The method or attribute that gives the mask. Only sb3-contrib's name overrules the others."""
    names = NAMES[:1] if found_elsewhere else NAMES
    offered = filter(env.has_wrapper_attr, names)
    return next((name for name in offered if env.get_wrapper_attr(name) is not None), None)


def flat_mask(mask: Any, row: int = 0) -> Array:
    """A copy of one state's mask, which may come as a mask for each axis."""
    if isinstance(mask, (tuple, list)) and len(mask) and hasattr(mask[0], "__len__"):
        return np.hstack([numbers(axis, PART, row).ravel() for axis in mask])
    return numbers(mask, PART, row).ravel()


def read_masks(actions: Table, masks: Any, terminated: Array | None = None) -> Array:
    """The legal actions from N flat masks.

    Nothing is chosen in a terminal state, so its mask is not looked at.
    """
    legal = np.ones((len(masks), len(actions)), bool)
    rows = range(len(masks)) if terminated is None else np.flatnonzero(~terminated).tolist()
    with suppress(ValueError):
        if len(rows) == len(masks):
            return _legal(actions, np.asarray(masks))
        legal[rows] = _legal(actions, np.array([masks[row] for row in rows], ndmin=2))
        return legal
    for row in rows:
        with in_row(row):
            legal[row] = _legal(actions, masks[row][None])
    return legal


def _legal(actions: Table, masks: Array) -> Array:
    masks = truths(masks, PART)
    try:
        legal = actions.joint_masks(masks)
    except UsageError:
        expected = f"there are {len(actions)} actions (env.masks=false ignores masks)"
        raise Misfit(f"{PART} with {masks.shape[1]} entries", expected) from None
    if not legal.any(1).all():
        raise Misfit(f"{PART} with no legal action", "only a terminal state may have none")
    return legal


def given_masks(masks: Any, count: int) -> Sequence[Array]:
    """The flat masks that a user gave with `count` observations."""
    if count == 1:
        return [flat_mask(masks[0] if isinstance(masks, list) and len(masks) == 1 else masks)]
    each = [flat_mask(mask) for mask in masks] if np.iterable(masks) else []
    if len(each) != count:
        raise Misfit(f"{count} observations", "action_masks does not hold a mask for each")
    return each
