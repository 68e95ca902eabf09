"""What the loop asks of an estimator, and what the estimators share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from vrcpi_torch.actions.table import as_table
from vrcpi_torch.arrays import Array
from vrcpi_torch.checkpoints.resumable import Resumable
from vrcpi_torch.config import AlgoConfig
from vrcpi_torch.critic.learner import Critic
from vrcpi_torch.data.dataset import Dataset, Rows, fixed_row_dataset
from vrcpi_torch.data.mixture import Mixture
from vrcpi_torch.data.states import StateFormat
from vrcpi_torch.envs.collector import Actor
from vrcpi_torch.envs.vector import Environments
from vrcpi_torch.system.stopwatch import Stopwatch


class Estimator(Resumable, ABC):
    critic: Critic | None = None

    def __init__(
        self, envs: Environments, format: StateFormat, algo: AlgoConfig, rng: np.random.Generator
    ) -> None:
        self.envs, self.format, self.algo, self.rng = envs, format, algo, rng
        self.report: dict[str, float] = {}  # the last call's diagnostics, by name

    @abstractmethod
    def empty_dataset(self) -> Dataset:
        """A dataset that can hold and read this estimator's rows."""

    @abstractmethod
    def rows(self, policy: Mixture, lam: float, watch: Stopwatch) -> Rows:
        """Rows that estimate λ∇V(π_t) + (1 − λ)(∇V(π_t) − ∇V(π_{t−1})), or the first term alone."""

    @contextmanager
    def playing(self, watch: Stopwatch) -> Iterator[None]:
        """Around the rollouts. If they raise, the next call plays the same steps again."""
        draws = self.rng.bit_generator.state
        try:
            with watch.timing("rollout"), self.envs.undone_on_error():
                yield
        except BaseException:
            self.rng.bit_generator.state = draws
            raise

    def uses_hessian(self, lam: float) -> bool:
        return self.algo.hessian and lam < 1


class FixedRowEstimator(Estimator):
    """An estimator whose loss vectors are final once they are drawn."""

    def empty_dataset(self) -> Dataset:
        as_table(self.format.kind, "An unbiased estimator")
        return fixed_row_dataset(self.format, self.algo.capacity)

    def fixed_rows(self, states: Array, losses: Array) -> Rows:
        """One row for each distinct state, of weight ‖l‖∞: the measure of Definition 1."""
        whole = np.ascontiguousarray(states).view(f"V{self.format.row_bytes}")[:, 0]
        _, first, group = np.unique(whole, return_index=True, return_inverse=True)
        summed = torch.zeros(len(first), self.format.actions, dtype=torch.float64)
        summed.index_add_(0, torch.from_numpy(group), torch.from_numpy(losses))
        sizes = summed.abs().amax(1)
        kept = sizes > 0
        gains = (summed[kept] / sizes[kept, None]).float()
        return Rows(sizes[kept], {"states": torch.from_numpy(states[first])[kept], "gains": gains})


def following(policy: Mixture, b: Array, rng: np.random.Generator) -> Actor:
    """Plays π̄_b, with one b for each episode's number."""
    return lambda turn: policy.draw(turn.states, b[turn.numbers], rng)


def share(part: float, other: float) -> float:
    return part / (part + other) if part else 0.0
