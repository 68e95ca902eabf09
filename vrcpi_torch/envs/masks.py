"""Action masks: the places where environments keep them, and the forms that they come in."""

from collections.abc import Container, Sequence
from contextlib import suppress
from functools import reduce
from operator import getitem, length_hint
from typing import Any

import numpy as np
import torch

from vrcpi_torch.actions.base import ActionKind
from vrcpi_torch.actions.layout import Path
from vrcpi_torch.arrays import Array
from vrcpi_torch.data.states import Leaf
from vrcpi_torch.envs.gate import Misfit, in_row, numbers, shown, truths

NAMES = ("action_masks", "action_mask")  # of a method, or of a key in `info` or the observation
PART = "an action mask"


def name_among(names: Container[Any]) -> str | None:
    for name in NAMES:
        if name in names:
            return name
    return None


def mask_leaves(leaves: Sequence[Leaf], paths: Sequence[Path] = ()) -> list[int]:
    """Those of a Dict of masks come in the order of the action's `paths`."""
    found = [i for i, leaf in enumerate(leaves) if name_among(leaf.path)]
    order = {path: i for i, path in enumerate(paths)}
    return sorted(found, key=lambda i: order.get(leaves[i].path[1:], 0))


def mask_attribute(env: Any, found_elsewhere: bool) -> str | None:
    """The method or attribute that gives the mask. Only sb3-contrib's name overrules the others."""
    names = NAMES[:1] if found_elsewhere else NAMES
    offered = filter(env.has_wrapper_attr, names)
    return next((name for name in offered if env.get_wrapper_attr(name) is not None), None)


def flat_mask(kind: ActionKind, mask: Any, row: int = 0) -> Array:
    """A copy of one state's mask, which may come as a mask for each axis or each part."""
    mask = _parts(kind, mask, row) if isinstance(mask, dict) else mask
    if isinstance(mask, (tuple, list)) and any(
        hasattr(part, "__len__") for part in (*mask[:2], *mask[-1:])
    ):
        return np.hstack([flat_mask(kind, part, row) for part in mask if part is not None])
    return numbers(mask, PART, row).ravel()


def _parts(kind: ActionKind, mask: dict[Any, Any], row: int) -> list[Any]:
    with suppress(LookupError, TypeError):
        if all(kind.masked_paths):
            return [reduce(getitem, path, mask) for path in kind.masked_paths]
    expected = "a dict must have a mask for each part of a Dict action that has choices"
    raise Misfit(f"{PART} with the keys {list(mask)}", expected, row)


def read_masks(actions: ActionKind, masks: Any, terminated: Array | None = None) -> Array:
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


def _legal(actions: ActionKind, masks: Array) -> Array:
    legal = actions.masks(truths(masks, PART))
    if legal is None:
        expected = f"there are {len(actions)} actions or choices (env.masks=false ignores masks)"
        raise Misfit(f"{PART} with {masks.shape[1]} entries", expected)
    if not actions.playable(legal):
        raise Misfit(f"{PART} with no legal action", "only a terminal state may have none")
    return legal


def batched_masks(kind: ActionKind, masks: Any, unread: Array) -> Any:
    """The flat masks of a vector environment, which may lack those of the `unread` rows."""
    count = len(unread)
    if isinstance(masks, dict):
        masks = list(zip(*_parts(kind, masks, 0), strict=False))
    if length_hint(masks) != count:
        what = "no info['action_mask']" if masks is None else f"{PART} of {shown(masks)}"
        raise Misfit(what, "each environment must have one at every reset and step")
    if isinstance(masks, np.ndarray | torch.Tensor) and masks.ndim > 1:
        return numbers(masks, PART).reshape(count, -1)
    return [None if unread[row] else flat_mask(kind, mask, row) for row, mask in enumerate(masks)]


def given_masks(kind: ActionKind, masks: Any, count: int) -> Sequence[Array]:
    """The flat masks that a user gave with `count` observations."""
    if count == 1:
        return [flat_mask(kind, masks[0] if isinstance(masks, list) and len(masks) == 1 else masks)]
    masks = zip(*_parts(kind, masks, 0), strict=False) if isinstance(masks, dict) else masks
    each = [flat_mask(kind, mask) for mask in masks] if np.iterable(masks) else []
    if len(each) != count:
        raise Misfit(f"{count} observations", "action_masks does not hold a mask for each")
    return each
