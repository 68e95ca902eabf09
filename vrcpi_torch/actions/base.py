"""What the learner asks of a kind of action space.

One policy gives, for each state, a *distribution*: a row of `outputs` numbers, such as the
probabilities of a table's actions. The learner only passes such rows, and actions, on to the kind.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from torch import Tensor

from vrcpi_torch.actions.layout import Part, Path
from vrcpi_torch.arrays import Array


class ActionValues(Protocol):
    """Where actions are not listed, a row's gains describe a function Q(s, ·). This reads them."""

    def values(self, gains: Tensor, actions: Tensor, pi: Tensor) -> Tensor:
        """Q(s, a) up to a constant in each state, given the policy's distributions: (N,)."""

    def slopes(self, gains: Tensor, actions: Tensor) -> Tensor:
        """What Q gains if one axis changes: for each choice, and then along each real axis."""


class Mixed(NamedTuple):
    """π_t and π_{t−1} in N states."""

    distributions: Tensor  # (M, N, outputs), from the kind's `mix`
    shares: Array  # (2, K + 1): of the components, and last of the uniform policy


class Choice(NamedTuple):
    actions: Array
    chances: Array  # p = π̄_b(a|s), or its n-th root for an action of n separate axes
    scores: Array  # u = Δ(a|s) / π̄_b(a|s)


class Temperature(NamedTuple):
    tau: float
    cooling: Tensor  # how far new policies have cooled; a CUDA graph would keep a plain number


class ActionKind(ABC):
    shape: tuple[int, ...]  # of one action as the learner stores it
    dtype: str
    masked_paths: Sequence[Path] = ((),)  # to the parts with choices

    @property
    @abstractmethod
    def outputs(self) -> int:
        """The numbers in one distribution."""

    @abstractmethod
    def __len__(self) -> int:
        """The choices, each of which has an entry in a mask."""

    @property
    def encoded(self) -> int:
        """The choices and the real axes."""
        return len(self)

    @property
    def has_reals(self) -> bool:
        return self.encoded > len(self)

    @abstractmethod
    def encode(self, actions: Tensor) -> Tensor:
        """(N, encoded): each axis's choice one-hot, then the reals clipped."""

    # The environment.

    @abstractmethod
    def batch(self, actions: Array) -> Any:
        """N stored actions in the environment's space, as one whose arrays have a batch axis."""

    @abstractmethod
    def elements(self, actions: Array) -> list[Any]:
        """The same, one by one."""

    @property
    @abstractmethod
    def parts(self) -> Sequence[Part]:
        """The arrays of an action in the environment's space."""

    @abstractmethod
    def from_parts(self, arrays: Sequence[Array]) -> Array:
        """The reverse of `batch`, from each part as (N, entries). A grid takes the nearest."""

    def as_given(self, masks: Array) -> Array:
        """The reverse of `masks`."""
        return masks

    @abstractmethod
    def masks(self, given: Array) -> Array | None:
        """(N, choices) from the environment's N flat masks, or None if their length is wrong."""

    @abstractmethod
    def playable(self, masks: Array) -> bool:
        """Whether each mask leaves some action."""

    @abstractmethod
    def allows(self, masks: Array, actions: Array) -> bool:
        """Whether each action is legal."""

    @abstractmethod
    def state_dict(self) -> dict[str, Any]:
        """The arguments that make it again, as tensors and plain values."""

    # One policy.

    @abstractmethod
    def distribution(self, logits: Tensor, masks: Tensor | None) -> Tensor:
        """From a network's outputs."""

    @abstractmethod
    def uniform(self, rows: Tensor, masks: Tensor | None) -> Tensor:
        """π_1 and the floor, for the N `rows` of any tensor. It broadcasts to (N, outputs)."""

    @abstractmethod
    def legal(self, distributions: Tensor, masks: Tensor | None) -> Tensor:
        """With no chance left for illegal actions."""

    # Fitting a network.

    @abstractmethod
    def lessons(
        self, gains: Tensor, masks: Tensor | None, rng: np.random.Generator
    ) -> tuple[Tensor, ...]:
        """What `loss` needs of some rows of the dataset, with a row for each."""

    @abstractmethod
    def loss(
        self,
        logits: Tensor,
        masks: Tensor | None,
        temperature: Temperature,
        q: ActionValues | None,
        *lessons: Tensor,
    ) -> Tensor:
        """Its gradient is that of −(E_{a∼π} Q(s, a) + τ·entropy), with Q in units of its gains."""

    @abstractmethod
    def cooling(self, factor: float) -> tuple[Tensor, Tensor]:
        """The factor and the shift of the logits that divide a policy's temperature by `factor`."""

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


def between[Numbers: (Array, Tensor)](pair: Numbers, b: Numbers) -> tuple[Numbers, Numbers]:
    """π̄_b = π_t − bΔ with a row for each b, and Δ = π_t − π_{t−1}, from the pair π_t, π_{t−1}."""
    delta = pair[0] - pair[1]
    return pair[0] - b[:, None] * delta, delta


def sample_rows(probabilities: Array, rng: np.random.Generator) -> Array:
    """One column in each row, never one of probability 0."""
    cumulative = probabilities.cumsum(1, dtype=np.float64)
    points = rng.random((len(cumulative), 1)) * cumulative[:, -1:]
    return np.asarray((cumulative > points).argmax(1))
