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
    """A policy class Π and a way to optimise over it. A policy is a dict of tensors.

    Subclasses write `fit` and `probabilities`. One that keeps state between calls also lists it in
    `saved`. Masks and the floor on probabilities are applied for it.
    """

    saved: ClassVar[tuple[str, ...]] = ("rng",)

    def __init__(self, format: StateFormat, config: Any, rng: np.random.Generator) -> None:
        self.format, self.config, self.rng = format, config, rng

    @abstractmethod
    def fit(self, dataset: Dataset) -> Tensors:
        """A policy that nearly maximises Σ_i l_i·π(s_i). Its tensors must not change afterwards."""

    @abstractmethod
    def probabilities(self, policy: Tensors, inputs: Inputs) -> Tensor:
        """(N, A), float32."""

    def home(self) -> torch.device:
        return self.format.device

    def stack(self, policies: Sequence[Tensors]) -> Callable[[Inputs], Tensor]:
        """A function that evaluates all K policies at once: (K, N, A)."""
        return lambda inputs: torch.stack([self.probabilities(each, inputs) for each in policies])

    def merge(self, policies: Sequence[Tensors], weights: Array) -> Tensors | None:
        """The mixture of `policies` as one policy, if the class holds it."""
        return None

    def describe(self, policy: Tensors) -> str:
        """The policy in words, where that says anything."""
        return f"{sum(tensor.numel() for tensor in policy.values()):,} numbers"


def greedy(gains: Tensor, masks: Tensor | None) -> Tensor:
    """All probability on the best legal actions of the last axis, shared evenly between ties."""
    if masks is not None:
        gains = gains.masked_fill(~masks, -torch.inf)
    best = gains == gains.amax(-1, keepdim=True)
    return best / best.sum(-1, keepdim=True)
