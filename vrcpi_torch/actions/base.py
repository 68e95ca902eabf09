"""What the learner asks of a kind of action space.

One policy gives, for each state, a *distribution*: a row of `outputs` numbers, such as the
probabilities of a table's actions. The learner only passes such rows, and actions, on to the kind.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple, TypeVar

import numpy as np
from torch import Tensor

from vrcpi_torch.arrays import Array

Numbers = TypeVar("Numbers", Array, Tensor)


class Mixed(NamedTuple):
    """π_t and π_{t−1} in N states."""

    distributions: Tensor  # (M, N, outputs), from the kind's `mix`
    shares: Array  # (2, K + 1): of the components, and last of the uniform policy


class Choice(NamedTuple):
    actions: Array
    chances: Array  # p = π̄_b(a|s)
    scores: Array  # u = Δ(a|s) / p


class ActionKind(ABC):
    shape: tuple[int, ...]  # of one action as the learner stores it
    dtype: str

    @property
    @abstractmethod
    def outputs(self) -> int:
        """The numbers in one distribution."""

    # One policy.

    @abstractmethod
    def distribution(self, logits: Tensor, masks: Tensor | None) -> Tensor:
        """From a network's outputs. Zeros give the uniform policy."""

    @abstractmethod
    def uniform(self, masks: Tensor | None) -> Tensor:
        """π_1, and the floor. It broadcasts to (N, outputs)."""

    @abstractmethod
    def legal(self, distributions: Tensor, masks: Tensor | None) -> Tensor:
        """With no chance left for illegal actions."""

    # The mixture.

    @abstractmethod
    def mix(self, each: Tensor, shares: Tensor, rest: Tensor, uniform: Tensor) -> Tensor:
        """What `draw` and `greedy` need of K components, (K, N, outputs), and of the uniform
        policy, whose shares in π_t and π_{t−1} are (2, K) and (2, 1, 1)."""

    @abstractmethod
    def draw(self, mixed: Mixed, b: Array, rng: np.random.Generator) -> Choice:
        """An action from π̄_b in each state."""

    @abstractmethod
    def greedy(self, mixed: Mixed) -> Tensor:
        """π_t's action without chance."""


def between(pair: Numbers, b: Numbers) -> tuple[Numbers, Numbers]:
    """π̄_b = π_t − bΔ with a row for each b, and Δ = π_t − π_{t−1}, from the pair π_t, π_{t−1}."""
    delta = pair[0] - pair[1]
    return pair[0] - b[:, None] * delta, delta


def sample_rows(probabilities: Array, rng: np.random.Generator) -> Array:
    """One column in each row, never one of probability 0."""
    cumulative = probabilities.cumsum(1, dtype=np.float64)
    points = rng.random((len(cumulative), 1)) * cumulative[:, -1:]
    return np.asarray((cumulative > points).argmax(1))
