"""Real axes, each with a Gaussian. A distribution holds their means, then their deviations."""

import math

import numpy as np
import torch
from torch import Tensor

from vrcpi_torch.arrays import Array

LEAST_DEVIATION = 1e-3
SATURATED = 2.0  # past that logit, a mean's gradient would vanish
SATURATION_COST = 0.03
WIDEST = 3.5  # times τ: the deviations' geometric mean stays near or below that
STIFFNESS = 4  # how fast the entropy's weight falls past it


class Gaussians:
    """An action is the draw itself, so it has a density. The bounds are at −1 and 1, and the
    environment and the critic get the draw clipped to them."""

    def __init__(self, axes: int) -> None:
        self.axes, self.outputs, self.encoded = axes, 2 * axes, axes

    def distribution(self, logits: Tensor, masks: Tensor | None) -> Tensor:
        means, deviations = logits.chunk(2, -1)
        return torch.cat([means.tanh(), deviations.sigmoid() + LEAST_DEVIATION], -1)

    def uniform(self, zeros: Tensor, masks: Tensor | None) -> Tensor:
        """A standard normal, which covers the box and puts a sixth of its mass on each bound."""
        means, deviations = zeros.chunk(2, -1)
        return torch.cat([means, deviations + 1], -1)

    def cooling(self, factor: float) -> tuple[Tensor, Tensor]:
        """A temperature is a variance."""
        shift = torch.tensor([0, -math.log(factor) / 2]).repeat_interleave(self.axes)
        return torch.ones(self.outputs), shift

    def noise(self, count: int, rng: np.random.Generator) -> Array:
        return rng.standard_normal((count, self.axes), np.float32)

    def sample(self, distribution: Tensor, noise: Tensor, spread: float) -> Tensor:
        means, deviations = distribution.chunk(2, -1)
        return means.addcmul(deviations, noise, value=spread)

    def mode(self, distribution: Tensor) -> Tensor:
        return distribution[..., : self.axes]

    def average(self, modes: Tensor, weights: Tensor, best: Tensor) -> Tensor:
        return (weights[..., None] * modes).sum(0)

    def log_density(self, distribution: Tensor, actions: Tensor) -> Tensor:
        means, deviations = distribution.chunk(2, -1)
        each = ((actions - means) / deviations).square() / 2 + deviations.log()
        return -each.sum(-1) - self.axes * math.log(2 * math.pi) / 2

    def encode(self, actions: Tensor) -> Tensor:
        return actions.clamp(-1, 1)

    def loss(
        self, logits: Tensor, masks: Tensor | None, actions: Tensor, slopes: Tensor, tau: float
    ) -> Tensor:
        """The slopes of Q reach the logits through `actions`, which were drawn from them."""
        means, deviations = logits.chunk(2, -1)
        gains = self.encode(actions) * slopes / slopes.abs().mean().clamp(min=1e-35)
        entropy = torch.nn.functional.logsigmoid(deviations)
        # Deviations grow wide where the slopes are mostly noise, which would also drive the means
        # to the bounds. So there the entropy bonus gives way to a pull towards the centre.
        kept = (WIDEST * tau * (-entropy.detach().mean()).exp()).clamp(max=1) ** STIFFNESS
        bonus = kept * entropy - 2 * (1 - kept) * means.tanh().square()
        saturation = (means.abs() - SATURATED).relu().square()
        return (SATURATION_COST * saturation - tau * bonus - gains).sum(-1).mean()
