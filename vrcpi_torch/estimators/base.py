"""What the loop asks of an estimator, and what the estimators share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from vrcpi_torch.actions.table import as_table, centred
from vrcpi_torch.arrays import Array, Tensors
from vrcpi_torch.checkpoints.resumable import Resumable
from vrcpi_torch.config import AlgoConfig
from vrcpi_torch.critic.learner import Critic
from vrcpi_torch.data.dataset import Dataset, Rows, fixed_row_schema
from vrcpi_torch.data.mixture import Mixture
from vrcpi_torch.data.states import Inputs, StateFormat
from vrcpi_torch.envs.collector import Actor
from vrcpi_torch.envs.vector import Environments, Episode
from vrcpi_torch.estimators.shrinkage import Shrinkage, summed
from vrcpi_torch.system.stopwatch import Stopwatch

LEAST_BETA = 0.1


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

    def take_finished(self) -> list[Episode]:
        """The policy's episodes that ended in the last call."""
        return self.envs.take_finished()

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
    """An estimator whose loss vectors are final once they are drawn.

    With shrinkage, a row keeps its Hessian part apart, so that today's β applies to all old rows.
    """

    def __init__(
        self, envs: Environments, format: StateFormat, algo: AlgoConfig, rng: np.random.Generator
    ) -> None:
        super().__init__(envs, format, algo, rng)
        as_table(format.kind, "An unbiased estimator")
        self.shrinkage = Shrinkage(envs.spaces.format, format.actions) if algo.shrinks else None

    def empty_dataset(self) -> Dataset:
        schema = fixed_row_schema(self.format)
        schema |= {"hessian": schema["gains"]} if self.shrinkage else {}
        return Dataset(self.algo.capacity, schema, self._label, self.format)

    def _label(self, row: Tensors) -> tuple[Inputs, Tensor]:
        gains = row["gains"]
        if self.shrinkage:
            gains = gains.add(row["hessian"], alpha=self.shrinkage.beta)
        return self.format.decode(row["states"]), gains

    @property
    def planned_beta(self) -> float:
        """The β that samples are spent for. It is above 0, so that the true one can rise again."""
        return max(self.shrinkage.beta, LEAST_BETA) if self.shrinkage else 1.0

    def observe(self, lam: float, states: Array, episodes: Array, *terms: Array) -> None:
        """Let β learn from an iteration's gradient and Hessian rows, less their constants."""
        if self.shrinkage:
            inputs = self.envs.spaces.format.decode(states)
            rows = (centred(torch.from_numpy(term), inputs.masks).numpy() for term in terms)
            self.shrinkage.learn(lam, self.shrinkage.cells(inputs), episodes, *rows)
            self.report["hessian_beta"] = self.shrinkage.beta

    def fixed_rows(self, states: Array, gradient: Array, hessian: Array) -> Rows:
        """One row for each distinct state, of weight ‖l‖∞: the measure of Definition 1."""
        whole = np.ascontiguousarray(states).view(f"V{self.format.row_bytes}")[:, 0]
        _, first, group = np.unique(whole, return_index=True, return_inverse=True)
        if self.shrinkage:
            g, h = (summed(part, group, len(first)) for part in (gradient, hessian))
            parts = {"gains": g, "hessian": h}
            # Any positive weight is exact. This one suits the β of today, and every lower one.
            sizes = np.maximum(abs(g), abs(g + self.planned_beta * h)).max(1)
        else:
            parts = {"gains": summed(gradient + hessian, group, len(first))}
            sizes = abs(parts["gains"]).max(1)
        kept = sizes > 0
        fields = {
            name: torch.from_numpy(part[kept] / sizes[kept, None]).float()
            for name, part in parts.items()
        }
        fields["states"] = torch.from_numpy(states[first[kept]])
        return Rows(torch.from_numpy(sizes[kept]), fields)


def following(policy: Mixture, b: Array, rng: np.random.Generator) -> Actor:
    """Plays π̄_b, with one b for each episode's number."""
    return lambda turn: policy.draw(turn.states, b[turn.numbers], rng)


def share(part: float, other: float) -> float:
    return part / (part + other) if part else 0.0
