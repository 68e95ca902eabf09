"""The stems `pooled` and `plain`: the usual convolutions, in front of the first image."""

import math
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from vrcpi_torch.arrays import Tensors
from vrcpi_torch.data.images import Image
from vrcpi_torch.data.states import StateFormat
from vrcpi_torch.networks.encoder import normal

# Each layer's kernel, stride and channels: Mnih et al. (2015) for screens, MinAtar's for grids.
SCREEN_LAYERS = ((8, 4, 32), (4, 2, 64), (3, 1, 64))
SCREEN_SIDE = 36  # the least that those three fit
GRID_LAYERS = ((3, 1, 16),)
POOLED_LAYERS = ((3, 1, 32),)
POOLED_GAIN = 0.3  # its output is normalised, so small kernels only learn sooner
POOLED_WEIGHT = 3  # of a channel's maximum, which is one feature beside all of its places


@dataclass(frozen=True)
class Stem:
    """A pooled stem adds each channel's largest response anywhere, and normalises its output.

    What it learns of neighbouring objects then holds all over the grid.
    """

    reals: int  # all real inputs, of which the others pass by
    span: slice  # of the image among the real inputs
    shape: tuple[int, ...]  # height, width, channels
    channels_first: bool
    pooled: bool
    own = None
    unscaled = ()

    @classmethod
    def of(cls, format: StateFormat, pooled: bool) -> Stem | None:
        """For the first Box with two long axes, and either a third axis or pixels of one byte."""
        start = 0
        for leaf in (leaf for leaf in format.leaves if not leaf.sizes):
            image, axes = Image.of(leaf.shape, start), len(leaf.shape)
            if image and (axes == 3 or (axes == 2 and leaf.dtype != "float32")):
                shape = image.height, image.width, image.channels
                pooled &= min(shape[:2]) < SCREEN_SIDE
                return cls(format.reals, image.span, shape, image.planes > 1, pooled)
            start += math.prod(leaf.shape)
        return None

    @property
    def layers(self) -> tuple[tuple[int, int, int], ...]:
        if self.pooled:
            return POOLED_LAYERS
        return SCREEN_LAYERS if min(self.shape[:2]) >= SCREEN_SIDE else GRID_LAYERS

    @property
    def normalises(self) -> bool:
        return self.pooled

    @property
    def features(self) -> int:
        sides = np.array(self.shape[:2])
        for kernel, stride, _ in self.layers:
            sides = (sides - kernel) // stride + 1
        others = self.reals - math.prod(self.shape)
        return (int(sides.prod()) + self.pooled) * self.layers[-1][2] + others

    def initial(self, rng: np.random.Generator) -> Tensors:
        parameters, inputs = {}, self.shape[2]
        for i, (side, _, outputs) in enumerate(self.layers):
            fan_in, gain = side**2 * inputs, POOLED_GAIN if self.pooled else 1
            parameters[f"kernel{i}"] = normal(rng, gain * math.sqrt(2 / fan_in), fan_in, outputs)
            parameters[f"offset{i}"], inputs = torch.zeros(1, outputs), outputs
        return parameters

    def share_moments(self, batch: Tensor, mean: Tensor, variance: Tensor) -> None:
        """Or a convolution would see the same thing differently by place. A pooled stem's pixels
        are shifted by their median, so that the background becomes 0."""
        pixels = self.span
        variance[pixels] = variance[pixels].mean() + mean[pixels].var(correction=0)
        mean[pixels] = batch[:16, pixels].median() if self.pooled else mean[pixels].mean()

    def __call__(self, parameters: Tensors, reals: Tensor) -> Tensor:
        """K stacked networks are the K groups of one convolution."""
        groups = reals.shape[0] if reals.ndim == 3 else 1
        height, width, channels = self.shape
        pixels = reals.reshape(groups, *reals.shape[-2:])[..., self.span]
        if self.channels_first:
            pixels = pixels.unflatten(-1, (channels, height, width)).movedim(2, -1)
        else:
            pixels = pixels.unflatten(-1, self.shape)
        # Channels stay last in memory, where convolutions are fastest.
        image = pixels.movedim(0, -2).flatten(-2).movedim(-1, 1)
        for i, (side, stride, outputs) in enumerate(self.layers):
            kernels = parameters[f"kernel{i}"].mT.reshape(groups * outputs, side, side, -1)
            offsets = parameters[f"offset{i}"].flatten()
            image = F.conv2d(image, kernels.movedim(-1, 1), offsets, stride, groups=groups).relu_()
        places = image.movedim(1, -1).unflatten(-1, (groups, -1)).movedim(-2, 0).flatten(2, 3)
        features: Tensor = places.flatten(2)
        if self.pooled:
            features = torch.cat([features, POOLED_WEIGHT * places.amax(2)], -1)
            features = F.layer_norm(features, features.shape[-1:])
        features = features if reals.ndim == 3 else features.squeeze(0)
        if reals.shape[-1] == math.prod(self.shape):
            return features
        others = reals[..., : self.span.start], reals[..., self.span.stop :]
        return torch.cat([features, *others], -1)
