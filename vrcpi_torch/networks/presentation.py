"""Observations as Stable-Baselines3 presents them to a features extractor.

All arrays are float32 and otherwise as the environment gave them, except that categories are
one-hot, and that images of bytes are in [0, 1] with their channels first.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from vrcpi_torch.actions.layout import Path
from vrcpi_torch.data.states import Leaf, StateFormat
from vrcpi_torch.errors import UsageError


class Presentation:
    def __init__(self, format: StateFormat) -> None:
        self._leaves = format.leaves
        for leaf in (leaf for leaf in self._leaves if leaf.radix):
            raise UsageError(
                f"An encoder gets categories one-hot, and {leaf.name} has over {leaf.radix:,} in "
                "an entry. Wrap the environment to give it as a Box."
            )
        self._given = [_space_of(leaf) for leaf in self._leaves]
        self._origins = [torch.tensor(leaf.origin).float() for leaf in self._leaves]
        # Where each leaf lies in a row of the numbers, followed by the categories one-hot.
        self._spans, self.size = {}, 0
        for leaf in sorted(self._leaves, key=lambda leaf: bool(leaf.sizes)):
            start, self.size = self.size, self.size + (sum(leaf.sizes) or math.prod(leaf.shape))
            self._spans[leaf.path] = slice(start, self.size)

    def space(self) -> spaces.Space[Any]:
        """The space that an encoder is built for."""
        parts = [
            spaces.Box(0, 255, (part.shape[2], *part.shape[:2]), np.uint8)
            if _has_channels_last(part)
            else part
            for part in map(_space_of, self._leaves)
        ]
        space: spaces.Space[Any] = self._nested(parts, spaces.Dict, spaces.Tuple)
        return space

    def examples(self, count: int) -> Tensor:
        """Rows of observations that lie in the space, always the same ones."""
        rows = torch.zeros(count, self.size)
        for leaf, space in zip(self._leaves, self._given, strict=True):
            space.seed(0)
            flat = np.array([spaces.flatten(space, space.sample()) for _ in range(count)], float)
            rows[:, self._spans[leaf.path]] = torch.tensor(flat - (leaf.origin or 0))
        return rows.clamp(-255, 255)

    def __call__(self, rows: Tensor) -> Any:
        """From (N, size): new tensors, which an encoder may overwrite."""
        parts = []
        for leaf, space, origin in zip(self._leaves, self._given, self._origins, strict=True):
            part = rows[:, self._spans[leaf.path]]
            part = part + origin.to(part.device) if leaf.origin else part
            part = part if leaf.sizes else part.reshape(part.shape[0], *leaf.shape)
            part = part.permute(0, 3, 1, 2) if _has_channels_last(space) else part
            part = part.clone(memory_format=torch.contiguous_format)
            parts.append(part / 255 if _is_image(space) else part)
        return self._nested(parts, dict, tuple)

    def _nested(self, parts: Sequence[Any], by_key: Callable[..., Any], in_order: Any) -> Any:
        def joined(found: list[tuple[Path, Any]]) -> Any:
            if not found[0][0]:
                return found[0][1]
            inner = {
                key: joined([(path[1:], part) for path, part in found if path[0] == key])
                for key in dict.fromkeys(path[0] for path, _ in found)
            }
            is_dict = isinstance(found[0][0][0], str)
            return by_key(list(inner.items())) if is_dict else in_order(inner.values())

        return joined([(leaf.path, part) for leaf, part in zip(self._leaves, parts, strict=True)])


def _space_of(leaf: Leaf) -> Any:
    if leaf.sizes and not leaf.shape:
        return spaces.Discrete(leaf.sizes[0], start=leaf.starts[0])
    if leaf.sizes:
        sizes, starts = np.reshape(leaf.sizes, leaf.shape), np.reshape(leaf.starts, leaf.shape)
        return spaces.MultiDiscrete(sizes, start=starts)
    if leaf.box is None and leaf.dtype == "int8":
        return spaces.MultiBinary(leaf.shape[0] if len(leaf.shape) == 1 else leaf.shape)
    # Before format 4, no bounds were stored.
    widest = {"uint8": ((0,), (255,)), "bool": ((0,), (1,)), "float32": ((-np.inf,), (np.inf,))}
    dtype, *bounds = leaf.box or (leaf.dtype, *widest[leaf.dtype])
    low, high = (np.resize(np.array(each, dtype), leaf.shape) for each in bounds)
    return spaces.Box(low, high, leaf.shape, np.dtype(dtype).type)


def _is_image(space: Any) -> bool:
    if not (isinstance(space, spaces.Box) and len(space.shape) == 3 and space.dtype == np.uint8):
        return False
    return bool(space.low.max() == 0 and space.high.min() == 255)


def _has_channels_last(space: Any) -> bool:
    return _is_image(space) and space.shape[0] > min(space.shape)
