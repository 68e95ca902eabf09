"""Inputs in standard deviations from their mean."""

import torch
from torch import Tensor

from vrcpi_torch.arrays import Tensors
from vrcpi_torch.checkpoints.resumable import Resumable
from vrcpi_torch.data.states import Inputs, StateFormat
from vrcpi_torch.networks.encoder import Encoder

LARGEST_INPUT = 10.0  # in standard deviations


def standardise(inputs: Inputs, scaling: Tensors) -> Inputs:
    reals = (inputs.reals - scaling["shift"]).mul_(scaling["scale"])
    return Inputs(reals.clamp_(-LARGEST_INPUT, LARGEST_INPUT), inputs.codes, inputs.masks)


class InputMoments(Resumable):
    """The mean and variance of each real input over all batches so far, batches weighing alike."""

    saved = ("_batches", "_mean", "_variance", "scaling")

    def __init__(self, format: StateFormat, encoder: Encoder) -> None:
        self._batches, self._encoder, self._memory = 0, encoder, format.memory
        self._mean = torch.zeros(1, format.reals, dtype=torch.float64, device=format.device)
        self._variance = self._mean.clone()
        self.scaling: Tensors = {"shift": self._mean.float(), "scale": self._mean.float()}

    def update(self, reals: Tensor) -> None:
        self._batches += 1
        rate, batch = 1 / self._batches, reals.double()
        mean = batch.mean(0)
        variance = (batch - mean).square_().mean(0)
        self._encoder.share_moments(batch, mean, variance)
        move = mean - self._mean
        self._mean += rate * move
        self._variance += rate * (variance + (1 - rate) * move**2 - self._variance)
        deviation = self._variance.sqrt()
        varies = deviation > 1e-7 * self._mean.abs() + 1e-30  # beyond float32's rounding
        scale = torch.where(varies, 1 / deviation, 0)
        if memory := self._memory:
            scale[0, -memory.size :] *= memory.emphasis(
                self._variance[0, -memory.size :], self._batches
            )
        self.scaling = {"shift": self._mean.float(), "scale": scale.float()}
