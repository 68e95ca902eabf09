"""Inputs in standard deviations from their mean."""

import torch
from torch import Tensor

from vrcpi_torch.arrays import Tensors
from vrcpi_torch.checkpoints.resumable import Resumable
from vrcpi_torch.data.states import Inputs, StateFormat
from vrcpi_torch.networks.encoder import Encoder, Flat

LARGEST_INPUT = 10.0  # in standard deviations
WILD = 50  # times the range of the other values. Such a value does not count in the moments,
WILD_SHARE = 0.05  # unless more than this share of a batch are as far out
PICTURES = 32  # of a batch are enough for an image, whose pixels share their variance
GAUSSIAN = 0.8  # its mean absolute deviation, in standard deviations
ADOPTED = 20  # batches, as which a stored policy's moments count


def standardise(inputs: Inputs, scaling: Tensors) -> Inputs:
    reals = (inputs.reals - scaling["shift"]).mul_(scaling["scale"])
    return Inputs(reals.clamp_(-LARGEST_INPUT, LARGEST_INPUT), inputs.codes, inputs.masks)


class InputMoments(Resumable):
    """The mean and variance of each real input over all batches so far, batches weighing alike."""

    saved = ("_batches", "_mean", "_variance", "_distance", "scaling")

    def __init__(self, format: StateFormat, encoder: Encoder) -> None:
        self._batches, self._encoder, self._memory = 0, encoder, format.memory
        self._sees = bool(format.images) and not isinstance(encoder, Flat)
        self._others = format.beside_images
        self._mean = torch.zeros(1, format.reals, dtype=torch.float64, device=format.device)
        self._variance = self._mean.clone()
        self._distance = self._mean.clone()  # the mean absolute deviation
        self._damps = format.kind.has_reals and not format.images
        self.scaling: Tensors = {"shift": self._mean.float(), "scale": self._mean.float()}

    def adopt(self, scaling: Tensors) -> None:
        """Go on from the moments that gave this `scaling`."""
        scale, self._batches = scaling["scale"].double(), int(scaling.get("batches", ADOPTED))
        variance = scaling.get("variance", torch.where(scale > 0, scale**-2, 0))
        self._mean, self._variance = scaling["shift"].double(), variance.double()
        self._distance = scaling.get("distance", self._variance.sqrt()).double()

    def update(self, reals: Tensor) -> None:
        self._batches += 1
        known = self._variance[0]
        batch = (reals[:: max(1, len(reals) // PICTURES)] if self._sees else reals).double()
        mean, variance = _tame_moments(batch, known)
        for span in self._others if self._sees else ():
            mean[span], variance[span] = _tame_moments(reals[:, span].double(), known[span])
        self._encoder.share_moments(batch, mean, variance)
        rate, move = 1 / self._batches, mean - self._mean
        self._mean += rate * move
        self._variance += rate * (variance + (1 - rate) * move**2 - self._variance)
        deviation = self._variance.sqrt()
        varies = deviation > 1e-7 * self._mean.abs() + 1e-30  # beyond float32's rounding
        scale = torch.where(varies, 1 / deviation, 0)
        if self._damps:  # rare spikes, such as contact forces, would drown what the actions do
            self._distance += rate * ((batch - self._mean).abs_().mean(0) - self._distance)
            scale *= (self._distance * scale / GAUSSIAN).clamp(max=1).square()
        self.scaling = {"shift": self._mean.float(), "scale": scale.float()}
        if memory := self._memory:
            summary = 0, slice(-memory.size, None)
            self.scaling["scale"][summary] *= memory.emphasis(
                self._variance[summary], self._batches
            )
        if self._memory or self._damps:
            # What a run needs to go on from this scaling, which its `scale` no longer tells.
            self.scaling["batches"] = reals.new_full((), self._batches)
            self.scaling |= {"variance": self._variance.float(), "distance": self._distance.float()}


def _tame_moments(batch: Tensor, known_variance: Tensor) -> tuple[Tensor, Tensor]:
    mean, variance = _moments(batch)
    suspects = (variance > 2 * known_variance).nonzero()[:, 0]  # sorting all would be slow
    if not len(suspects):
        return mean, variance
    batch[:, suspects] = _tamed(batch[:, suspects], known_variance[suspects].sqrt())
    return _moments(batch)


def _moments(batch: Tensor) -> tuple[Tensor, Tensor]:
    mean = batch.mean(0)
    return mean, (batch - mean).square_().mean(0)


def _tamed(batch: Tensor, deviation: Tensor) -> Tensor:
    """With each wild value at the nearer end of its column's ordinary range."""
    count = 1 + int(WILD_SHARE * len(batch))
    low, high = (batch.topk(count, 0, largest).values[-1] for largest in (False, True))
    width, ordinary = (high - low).maximum(3 * deviation), batch.clamp(low, high)
    # Where nearly all values are equal, the rare others are all that there is to see.
    return torch.where(((batch - ordinary).abs() > WILD * width) & (width > 0), ordinary, batch)
