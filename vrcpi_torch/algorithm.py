"""Algorithm 1 of Agarwal, Bullins and Singh (2023), with the corrections in docs/algorithm.md."""

import math
from typing import Any

import numpy as np

from vrcpi_torch.checkpoints.resumable import Resumable
from vrcpi_torch.config import AlgoConfig
from vrcpi_torch.data.anchor import Anchor
from vrcpi_torch.data.mixture import Mixture
from vrcpi_torch.errors import UsageError
from vrcpi_torch.estimators.base import Estimator
from vrcpi_torch.oracles.base import Oracle
from vrcpi_torch.oracles.improvement import measure_improvement
from vrcpi_torch.stats import Stats
from vrcpi_torch.system.stopwatch import Stopwatch
from vrcpi_torch.theory.schedules import step_sizes


class Diverged(UsageError):
    """The weights are no longer numbers, so the learner must not be saved."""


class Algorithm(Resumable):
    saved = ("t", "estimator", "oracle", "dataset", "_rng", "_least_advantage")

    def __init__(
        self,
        config: AlgoConfig,
        estimator: Estimator,
        oracle: Oracle,
        rng: np.random.Generator,
    ) -> None:
        self.config, self.estimator, self.oracle, self._rng = config, estimator, oracle, rng
        self.t = 0
        self.dataset = estimator.empty_dataset()  # D_0
        self._least_advantage: float | None = None
        self.begin_with(Mixture.uniform(oracle, config.floor))

    def begin_with(self, policy: Mixture, anchor: Anchor | None = None) -> None:
        self.policy = policy  # π_1 = π_0
        self.result = policy  # what Option 1 or 2 would return now
        self.anchor = anchor

    def iterate(self) -> Stats:
        """If a rollout raises, everything stands as it did before the call."""
        config, dataset, policy, watch = self.config, self.dataset, self.policy, Stopwatch()
        eta, lam = step_sizes(config, self.t + 1)
        rows = self.estimator.rows(policy, lam, watch)
        self.t += 1
        competes = config.option == 1 and 2 * self.t >= (config.horizon or 0)

        dataset.decay(1 - lam)
        dataset.add(rows)
        with watch.timing("oracle"):
            self.anchor = self.anchor if self.anchor and self.anchor.holds(self.t) else None
            read = self.anchor.view(dataset, self.t, self._rng) if self.anchor else dataset
            # Until some row has weight, every policy is as good as any other.
            candidate = self.oracle.fit(read) if dataset.weight else None
        with watch.timing("mixture"):
            self.policy = policy.mixed_with(candidate, eta, config.prune)
            improvement = measure_improvement(dataset, policy, candidate, competes, self._rng)
        if not math.isfinite(improvement.advantage):
            raise Diverged(
                f"Learning diverged in iteration {self.t}. Lower estimator.lr and oracle.lr; saved "
                "checkpoints are unharmed."
            )

        least = self._least_advantage
        if competes and (least is None or improvement.advantage <= least):
            self.result, self._least_advantage = policy, improvement.advantage  # Option 1: π_t′
        elif not competes:
            self.result = self.policy  # Option 2: π_{t+1}

        return Stats(
            iteration=self.t,
            env_steps=self.estimator.envs.steps,
            episodes=self.estimator.take_finished(),
            eta=eta,
            lam=lam,
            **improvement._asdict(),
            mixture_size=int(np.count_nonzero(self.policy.weights[0])),
            pruned_weight=self.policy.pruned,
            dataset_rows=len(dataset),
            effective_rows=dataset.effective_size(self._rng),
            evicted_weight=dataset.evicted_share,
            estimator=self.estimator.report,
            seconds=dict(watch.seconds),
        )

    @property
    def finished(self) -> bool:
        return self.config.option == 1 and self.t == self.config.horizon

    def state_dict(self) -> dict[str, Any]:
        mixtures = {"policy": self.policy.state_dict(), "result": self.result.state_dict()}
        if self.anchor:
            mixtures["anchor"] = self.anchor.state_dict()
        return super().state_dict() | mixtures

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.policy = self.policy.restored(state["policy"])
        self.result = self.result.restored(state["result"])
        if anchor := state.get("anchor"):
            self.anchor = Anchor.restored(self.policy, anchor)
