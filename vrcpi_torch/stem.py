"""Convolutions in front of a network, for an observation that holds an image."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from vrcpi_torch.arrays import Tensors
from vrcpi_torch.states import StateFormat

SMALLEST_SIDE = 8
# Each layer's kernel, stride and channels: Mnih et al. (2015) for screens, MinAtar's for grids.
SCREEN_LAYERS = ((8, 4, 32), (4, 2, 64), (3, 1, 64))
SCREEN_SIDE = 36  # the least that those three fit
GRID_LAYERS = ((3, 1, 16),)


@dataclass(frozen=True)
class Stem:
    span: slice  # of the image among the real inputs
    shape: tuple[int, ...]  # height, width, channels
    channels_first: bool

    @classmethod
    def of(cls, format: StateFormat) -> "Stem | None":
        """For the first Box with two long axes, and either a third axis or pixels of one byte."""
        start = 0
        for leaf in (leaf for leaf in format.leaves if not leaf.sizes):
            shape, size = leaf.shape, math.prod(leaf.shape)
            if len(shape) == 2 and leaf.dtype != "float32":
                shape = (*shape, 1)
            first = len(shape) == 3 and shape[0] < min(shape[1:])
            shape = (*shape[1:], shape[0]) if first else shape
            if len(shape) == 3 and min(shape[:2]) >= SMALLEST_SIDE:
                return cls(slice(start, start + size), shape, first)
            start += size
        return None

    @property
    def layers(self) -> tuple[tuple[int, int, int], ...]:
        return SCREEN_LAYERS if min(self.shape[:2]) >= SCREEN_SIDE else GRID_LAYERS

    def kernel_shapes(self) -> list[tuple[int, int]]:
        channels = [self.shape[2], *(layer[2] for layer in self.layers)]
        return [(kernel**2 * channels[i], out) for i, (kernel, _, out) in enumerate(self.layers)]

    def added_features(self) -> int:
        """How many more features come out than went in."""
        sides = np.array(self.shape[:2])
        for kernel, stride, _ in self.layers:
            sides = (sides - kernel) // stride + 1
        return int(sides.prod()) * self.layers[-1][2] - math.prod(self.shape)

    def __call__(self, parameters: Tensors, reals: Tensor) -> Tensor:
        """Patches times weights, so that K stacked networks take one pass here too."""
        height, width, channels = self.shape
        image = reals[..., self.span]
        if self.channels_first:
            image = image.unflatten(-1, (channels, height, width)).movedim(-3, -1)
        else:
            image = image.unflatten(-1, self.shape)
        for i, (kernel, stride, _) in enumerate(self.layers):
            patches = image.unfold(-3, kernel, stride).unfold(-3, kernel, stride)
            rows = patches.movedim(-3, -1).flatten(-3).flatten(-4, -2)
            mixed = rows @ parameters[f"kernel{i}"] + parameters[f"offset{i}"]
            image = mixed.relu_().unflatten(-2, patches.shape[-6:-3])
        others = reals[..., : self.span.start], reals[..., self.span.stop :]
        return torch.cat([image.flatten(-3), *others], -1)
