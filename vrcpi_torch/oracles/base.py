"""What the loop asks of an oracle."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from vrcpi_torch.arrays import Array, Tensors
from vrcpi_torch.checkpoints.resumable import Resumable
from vrcpi_torch.data.dataset import Dataset
from vrcpi_torch.data.states import Inputs, StateFormat


class Oracle(Resumable, ABC):
    """A class of policies, and a way to fit one. A policy is a dict of tensors.

    A subclass writes `fit` and `probabilities`. It finds the `StateFormat` in `self.format`, its
    settings in `self.config.options`, and a NumPy generator in `self.rng`. Masks and the floor on
    probabilities are applied for it.

    If it keeps state between calls, it names those attributes in `saved`, as in `saved = ("rng",
    "weights")`, so that a run resumes exactly. They must exist once it is built, and may hold
    tensors, NumPy arrays and generators, and plain values.
    """

    saved: ClassVar[tuple[str, ...]] = ("rng",)

    def __init__(self, format: StateFormat, config: Any, rng: np.random.Generator) -> None:
        self.format, self.config, self.rng = format, config, rng

    @abstractmethod
    def fit(self, dataset: Dataset) -> Tensors:
        """Return a policy π that nearly maximises the rows' sum of weight × gains·π(state).

        Its tensors must not change afterwards.
        """

    @abstractmethod
    def probabilities(self, policy: Tensors, inputs: Inputs) -> Tensor:
        """The probability that `policy` gives each action in each state: (N, A), float32."""

    def adopt(self, policy: Tensors, age: int) -> None:
        """Go on from a saved `policy`, as if it were your answer after `age` calls of `fit`.

        A run with a head start calls this. Write it if `fit` builds on its last answer.
        """
        return

    def home(self) -> torch.device:
        return self.format.device

    def stack(self, policies: Sequence[Tensors]) -> Callable[[Inputs], Tensor]:
        """Return a function from `Inputs` to the probabilities of all K policies: (K, N, A).

        Write this if you can do it faster than one by one.
        """
        return lambda inputs: torch.stack([self.probabilities(each, inputs) for each in policies])

    def merge(self, policies: Sequence[Tensors], weights: Array) -> Tensors | None:
        """Return the mixture of `policies`, whose `weights` add up to 1, as one policy.

        Write this if your class holds such mixtures, as tables do. None keeps them apart.
        """
        return None

    def describe(self, policy: Tensors) -> str:
        """The policy in words, for `Policy.describe`."""
        return f"{sum(tensor.numel() for tensor in policy.values()):,} numbers"


def greedy(gains: Tensor, masks: Tensor | None) -> Tensor:
    """Put all probability on the legal actions with the highest gain, evenly between ties."""
    if masks is not None:
        gains = gains.masked_fill(~masks, -torch.inf)
    best = gains == gains.amax(-1, keepdim=True)
    return best / best.sum(-1, keepdim=True)
