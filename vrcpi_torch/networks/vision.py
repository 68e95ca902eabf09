"""The stem `fitted`, whose strides leave few features of an image of any size."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from vrcpi_torch.arrays import Tensors
from vrcpi_torch.data.images import Image
from vrcpi_torch.data.states import StateFormat
from vrcpi_torch.networks.encoder import normal
from vrcpi_torch.system.precision import allowed_precision

MOST_CELLS = 14  # along a side. A larger image is cut into this many patches.
NARROW, WIDE = 16, 32  # channels
SYMBOLS = range(-4, 12)  # in a grid of integers, each of these gets a channel of its own
SYMBOL_WEIGHT = 3.0  # about as large as a rare value is once standardised
MOST_SYMBOL_CHANNELS = 12  # a grid with more channels is read only as numbers
GAIN = 0.3  # the output is normalised, so small kernels only learn sooner
MAXIMUM_WEIGHT = 3  # of a channel's maximum, which is one feature beside all of its places
NAMES = ("kernel", "offset", "dense", "maxima")  # of its parameters


class Convolution(NamedTuple):
    kernel: tuple[int, ...]
    stride: tuple[int, ...]
    padding: tuple[int, ...]
    channels: int
    places: tuple[int, ...]  # of its output

    @classmethod
    def over(
        cls, sides: Any, kernel: Any, stride: Any, channels: int, margin: int = 0
    ) -> Convolution:
        """Its padding is the margin, and enough more that no pixel is left out."""
        sides, kernel, stride = np.broadcast_arrays(sides, kernel, stride)
        padding = margin + ((kernel - sides) % stride + 1) // 2
        places = (sides + 2 * padding - kernel) // stride + 1
        pairs = [tuple(each.tolist()) for each in (kernel, stride, padding, places)]
        return cls(pairs[0], pairs[1], pairs[2], channels, pairs[3])


def convolutions(image: Image) -> list[Convolution]:
    sides = np.array([image.height, image.width])
    patch = -(-sides // MOST_CELLS)
    patches = Convolution.over(sides, patch, patch, NARROW)
    if not is_grid(image):
        return [patches, Convolution.over(patches.places, 4, 2, WIDE)]
    if has_symbols(image):
        return [patches, Convolution.over(sides, 5, 1, WIDE, margin=1)]
    neighbours = Convolution.over(sides, 3, 1, NARROW, margin=1)
    return [neighbours, Convolution.over(sides, 3, 1, NARROW)]


def is_grid(image: Image) -> bool:
    return max(image.height, image.width) <= MOST_CELLS


def has_symbols(image: Image) -> bool:
    return image.integers and is_grid(image) and image.channels <= MOST_SYMBOL_CHANNELS


class Vision:
    """Each image goes through its convolutions and a dense layer. Other inputs pass by."""

    normalises = True
    own = None

    def __init__(self, format: StateFormat, width: int) -> None:
        self._layers = [(image, convolutions(image)) for image in format.images]
        self._others, self._width, self._reals = format.beside_images, width, format.reals
        self.unscaled = [image.span for image in format.images if has_symbols(image)]
        self.features = len(self._layers) * width + sum(s.stop - s.start for s in self._others)

    def initial(self, rng: np.random.Generator) -> Tensors:
        parameters = {}
        for n, (image, layers) in enumerate(self._layers):
            channels = image.channels * (1 + has_symbols(image) * len(SYMBOLS))
            for i, layer in enumerate(layers):
                fan_in, channels = channels * math.prod(layer.kernel), layer.channels
                deviation = GAIN * math.sqrt(2 / fan_in)
                parameters[f"kernel{n}_{i}"] = normal(rng, deviation, fan_in, channels)
                parameters[f"offset{n}_{i}"] = torch.zeros(1, channels)
            fan_in = channels * math.prod(layers[-1].places)
            for name, rows in {f"dense{n}": fan_in, f"maxima{n}": channels}.items():
                parameters[name] = normal(rng, math.sqrt(2 / fan_in), rows, self._width)
        return parameters

    def share_moments(self, batch: Tensor, mean: Tensor, variance: Tensor) -> None:
        """The background becomes 0: a grid's median, or a screen's mean picture."""
        for image, _ in self._layers:
            pixels = image.span
            variance[pixels] = variance[pixels].mean()
            if is_grid(image):
                variance[pixels] += mean[pixels].var(correction=0)
                mean[pixels] = batch[:16, pixels].median()

    def __call__(self, parameters: Tensors, reals: Tensor) -> Tensor:
        if reals.ndim == 3:  # one grouped convolution for all would have to copy the pixels
            names = [name for name in parameters if name.startswith(NAMES)]
            copies = zip(*(parameters[name].unbind() for name in names), strict=True)
            pairs = zip(copies, reals.unbind(), strict=True)
            return torch.stack([self(dict(zip(names, own, strict=True)), x) for own, x in pairs])
        dtype = allowed_precision(reals.device)
        parts, raw = [], reals[:, self._reals :]
        for n, (image, _) in enumerate(self._layers):
            pixels = _planar(image, reals[:, image.span].to(dtype))
            if has_symbols(image):
                values, raw = raw.tensor_split([image.span.stop - image.span.start], 1)
                pixels = _with_symbols(pixels, _planar(image, values))
            parts.append(self._read(parameters, n, pixels))
        return torch.cat([*parts, *(reals[:, span] for span in self._others)], 1)

    def _read(self, parameters: Tensors, n: int, x: Tensor) -> Tensor:
        (_, layers), dtype = self._layers[n], x.dtype
        for i, layer in enumerate(layers):
            kernels = parameters[f"kernel{n}_{i}"].mT.reshape(-1, x.shape[1], *layer.kernel)
            offsets = parameters[f"offset{n}_{i}"][0]
            x = F.conv2d(x, kernels.to(dtype), offsets.to(dtype), layer.stride, layer.padding)
            x = x.relu_().contiguous(memory_format=torch.channels_last)
        maxima = F.max_pool2d(x, layers[-1].places).flatten(1)  # amax has a slow gradient
        sums = (x.movedim(1, -1).flatten(1) @ parameters[f"dense{n}"].to(dtype)).float()
        sums = sums.addmm(maxima.float(), parameters[f"maxima{n}"], alpha=MAXIMUM_WEIGHT)
        return F.layer_norm(sums, sums.shape[1:]).relu()


def _planar(image: Image, pixels: Tensor) -> Tensor:
    """(N, channels, height, width), without a copy unless there are both planes and depth."""
    shape = image.planes, image.height, image.width, image.depth
    return torch.unflatten(pixels, 1, shape).movedim(-1, 2).flatten(1, 2)


def _with_symbols(pixels: Tensor, values: Tensor) -> Tensor:
    """Each channel is followed by its value one-hot. Other values count as the nearest symbol."""
    places = values.movedim(1, -1).clamp(SYMBOLS[0], SYMBOLS[-1]).long() + (1 - SYMBOLS[0])
    numbers = F.pad(pixels.movedim(1, -1)[..., None], (0, len(SYMBOLS)))
    return torch.scatter(numbers, -1, places[..., None], SYMBOL_WEIGHT).flatten(3).movedim(-1, 1)
