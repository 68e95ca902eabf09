"""Small networks as pure functions of their parameters, so that frozen copies can stack."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from vrcpi_torch.arrays import Tensors
from vrcpi_torch.checkpoints.resumable import Resumable
from vrcpi_torch.data.states import Inputs, StateFormat
from vrcpi_torch.networks.stem import Stem
from vrcpi_torch.system.devices import moved

LARGEST_INPUT = 10.0  # in standard deviations
BIAS_SPREAD = 0.5  # so that the units bend at different places
POOLED_GAIN = 0.3  # its output is normalised, so small kernels only learn sooner
MOST_ROTATED_ROWS = 256  # past that, rotating a gradient costs more than computing it


class Network:
    """Two hidden layers, after a stem if there is one. It holds no parameters."""

    def __init__(
        self, format: StateFormat, stem: Stem | None, width: int, outputs: int, layer_norm: bool
    ) -> None:
        self._format, self._stem, self._layer_norm = format, stem, layer_norm
        self._width, self._outputs = width, outputs

    def initial(self, rng: np.random.Generator) -> Tensors:
        """The head is all zeros: a uniform policy, or a critic with no opinion."""

        def normal(deviation: float, *shape: int) -> Tensor:
            return torch.from_numpy(deviation * rng.standard_normal(shape, np.float32))

        format, stem, width = self._format, self._stem, self._width
        features = format.reals + (stem.added_features() if stem else 0)
        first = math.sqrt(2 / (features + len(format.code_sizes)))
        parameters = {
            "w1": normal(first, features, width),
            "b1": normal(BIAS_SPREAD, 1, width),
            "w2": normal(math.sqrt(2 / width), width, width),
            "b2": normal(BIAS_SPREAD, 1, width),
            "w3": torch.zeros(width, self._outputs),
            "b3": torch.zeros(1, self._outputs),
        }
        if format.categories:
            parameters["embedding"] = normal(first, format.categories, width)
        for i, (fan_in, channels) in enumerate(stem.kernel_shapes() if stem else []):
            gain = POOLED_GAIN if stem and stem.pooled else 1
            parameters[f"kernel{i}"] = normal(gain * math.sqrt(2 / fan_in), fan_in, channels)
            parameters[f"offset{i}"] = torch.zeros(1, channels)
        return dict(moved(parameters, format.device))

    def __call__(self, parameters: Tensors, inputs: Inputs) -> Tensor:
        """(N, outputs), or (K, N, outputs) for K stacked networks and reals of shape (K, N, D)."""
        features = self._stem(parameters, inputs.reals) if self._stem else inputs.reals
        affine = torch.addmm if features.ndim == 2 else torch.baddbmm
        hidden = affine(parameters["b1"], features, parameters["w1"])
        if inputs.codes is not None:
            # Plain indexing would add up its gradient in an order that depends on the threads.
            rows = parameters["embedding"].index_select(-2, inputs.codes.flatten())
            hidden = hidden + rows.unflatten(-2, inputs.codes.shape).sum(-2)
        for weight, bias in (("w2", "b2"), ("w3", "b3")):
            if self._layer_norm:
                hidden = F.layer_norm(hidden, hidden.shape[-1:])
            hidden = affine(parameters[bias], hidden.relu_(), parameters[weight])
        return hidden


def small_matrices(parameters: Tensors) -> list[str]:
    """The names of the weights that a `Trainer` can rotate at little cost."""
    weights = (name for name in parameters if name.startswith(("w", "kernel")))
    return [name for name in weights if 0 < len(parameters[name]) <= MOST_ROTATED_ROWS]


def multiplications(format: StateFormat, stem: Stem | None, width: int) -> int:
    """Roughly, in a `Network`'s pass over one state."""
    return (format.reals + (stem.added_features() if stem else 0) + width) * width


def softmax(logits: Tensor, masks: Tensor | None, log: bool = False) -> Tensor:
    """Over the legal actions of the last axis. Others get 0, or a very low finite logarithm."""
    if masks is not None:
        logits = logits.masked_fill(~masks, -1e30)
    function = torch.log_softmax if log else torch.softmax
    if logits.shape[-1] < 16:  # torch vectorises along the last axis, which must not be short
        return function(logits.mT, -2).mT
    return function(logits, -1)


def standardise(inputs: Inputs, scaling: Tensors) -> Inputs:
    reals = (inputs.reals - scaling["shift"]).mul_(scaling["scale"])
    return Inputs(reals.clamp_(-LARGEST_INPUT, LARGEST_INPUT), inputs.codes, inputs.masks)


class InputMoments(Resumable):
    """The mean and variance of each real input over all batches so far, batches weighing alike.

    An image's pixels share theirs, or a convolution would see the same thing differently by place.
    A pooled stem's are shifted by their median, so that the background becomes 0.
    """

    saved = ("_batches", "_mean", "_variance", "scaling")

    def __init__(self, format: StateFormat, stem: Stem | None) -> None:
        self._batches, self._stem = 0, stem
        self._mean = torch.zeros(1, format.reals, dtype=torch.float64, device=format.device)
        self._variance = self._mean.clone()
        self.scaling: Tensors = {"shift": self._mean.float(), "scale": self._mean.float()}

    def update(self, reals: Tensor) -> None:
        self._batches += 1
        rate, batch = 1 / self._batches, reals.double()
        mean = batch.mean(0)
        variance = (batch - mean).square_().mean(0)
        if self._stem:
            pixels = self._stem.span
            variance[pixels] = variance[pixels].mean() + mean[pixels].var(correction=0)
            pooled = self._stem.pooled
            mean[pixels] = batch[:16, pixels].median() if pooled else mean[pixels].mean()
        move = mean - self._mean
        self._mean += rate * move
        self._variance += rate * (variance + (1 - rate) * move**2 - self._variance)
        deviation = self._variance.sqrt()
        varies = deviation > 1e-7 * self._mean.abs() + 1e-30  # beyond float32's rounding
        scale = torch.where(varies, 1 / deviation, 0)
        self.scaling = {"shift": self._mean.float(), "scale": scale.float()}


def centred(values: Tensor, masks: Tensor | None) -> Tensor:
    """(N, A) less each row's mean over the legal actions, and 0 for the others."""
    if masks is None:
        return values - values.mean(1, keepdim=True)
    means = (values * masks).sum(1, keepdim=True) / masks.sum(1, keepdim=True).clamp(min=1)
    return (values - means) * masks


def mean_gain(gains: Tensor) -> Tensor:
    """The mean over the rows of ‖l‖∞."""
    return gains.abs().amax(1).mean()
