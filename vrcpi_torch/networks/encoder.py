"""What stands between an observation's numbers and a network's first layer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from vrcpi_torch.arrays import Tensors
from vrcpi_torch.networks.own import OwnEncoder

BIAS_SPREAD = 0.5  # so that a layer's outputs bend at different places


class Encoder(Protocol):
    """Initial parameters, and a function of them. It holds none, so frozen copies can stack."""

    @property
    def features(self) -> int: ...

    @property
    def normalises(self) -> bool:
        """Whether the layers after it should do so too."""

    @property
    def own(self) -> OwnEncoder | None:
        """The user's module in it."""

    @property
    def unscaled(self) -> Sequence[slice]:
        """Real inputs that it also needs as they came. They follow the standardised ones."""

    def initial(self, rng: np.random.Generator) -> Tensors: ...

    def __call__(self, parameters: Tensors, reals: Tensor) -> Tensor:
        """(N, D) to (N, features), or with a first axis over K stacked copies."""

    def share_moments(self, batch: Tensor, mean: Tensor, variance: Tensor) -> None:
        """Give inputs that must be standardised alike one mean and variance, in place."""


@dataclass(frozen=True)
class Flat:
    """The numbers as they are."""

    features: int
    normalises = False
    own = None
    unscaled = ()

    def initial(self, rng: np.random.Generator) -> Tensors:
        return {}

    def __call__(self, parameters: Tensors, reals: Tensor) -> Tensor:
        return reals

    def share_moments(self, batch: Tensor, mean: Tensor, variance: Tensor) -> None:
        pass


def normal(rng: np.random.Generator, deviation: float, *shape: int) -> Tensor:
    return torch.from_numpy(deviation * rng.standard_normal(shape, np.float32))
