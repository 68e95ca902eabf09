"""Real axes, each with a Gaussian. A distribution holds their means, then their deviations."""

import math

import numpy as np
import torch
from torch import Tensor

from vrcpi_torch.actions.base import Temperature
from vrcpi_torch.arrays import Array

LEAST_DEVIATION = 1e-3
SATURATED = 2.0  # past that logit, a mean's gradient would vanish
SATURATION_COST = 0.005
PULL, MOST_PULL = 3, 0.4  # to the centre, times τ. From 0.5 up it would outweigh a true optimum.
# The deviation has two parts. The first cools quickly, and is shared out between the axes.
FIRST_DEVIATION, MOST_FIRST_DEVIATION, LASTING_DEVIATION = 0.4, 0.7, 0.17
USUAL_AXES = 6  # for which these hold. Fewer axes bear more noise, and need the pull less long.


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
        """The deviations follow a schedule: the slopes of Q are too noisy to teach them."""
        share = USUAL_AXES / self.axes
        deviation = min(FIRST_DEVIATION * share, MOST_FIRST_DEVIATION) * factor**-4.5
        deviation += LASTING_DEVIATION * share**0.25 * factor**-0.3
        factors, shifts = torch.tensor([[1, 0], [0, math.log(deviation / (1 - deviation))]])
        return factors.repeat_interleave(self.axes), shifts.repeat_interleave(self.axes)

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
        self, logits: Tensor, masks: Tensor | None, slopes: Tensor, temperature: Temperature
    ) -> Tensor:
        """Early slopes are noise that drives the means to the bounds, so τ pulls them inwards."""
        logits, (tau, cooling) = logits[..., : self.axes], temperature
        means, saturation = logits.tanh(), (logits.abs() - SATURATED).relu().square()
        gains = means * slopes / slopes.abs().mean().clamp(min=1e-35)
        pull = min(PULL * tau, MOST_PULL) * cooling ** (-3 * USUAL_AXES / self.axes)
        return (SATURATION_COST * saturation + pull * means.square() - gains).sum(-1).mean()
