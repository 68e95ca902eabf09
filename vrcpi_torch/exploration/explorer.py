"""A policy that seeks rare states. The run's own kinds of critic, dataset and oracle fit it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from vrcpi_torch.actions.base import Choice, sample_rows
from vrcpi_torch.actions.table import Table
from vrcpi_torch.arrays import Array, Tensors
from vrcpi_torch.checkpoints.resumable import Resumable
from vrcpi_torch.config import AlgoConfig, CriticConfig, NeuralConfig, OracleConfig
from vrcpi_torch.critic.catalogue import build_q
from vrcpi_torch.critic.fitting import QFitter
from vrcpi_torch.critic.horizon import Horizon
from vrcpi_torch.critic.learner import Critic
from vrcpi_torch.critic.replay import Windows
from vrcpi_torch.data.dataset import Dataset, Rows
from vrcpi_torch.data.mixture import Mixture, PolicyClass
from vrcpi_torch.data.states import Inputs
from vrcpi_torch.envs.collector import Steps
from vrcpi_torch.exploration.untried import Untried
from vrcpi_torch.system.devices import HOST

ETA, LAM, PRUNE = 0.4, 0.04, 0.05
ROWS = 20_000
OTHERS_WEIGHT = 0.1  # of the states that it did not reach itself
PRIZE = 300  # what a reward above all earlier ones is worth, beside a usual state's rarity of 1
NEVER = 10**9  # iterations


class Fitter(PolicyClass, Protocol):
    def fit(self, dataset: Dataset) -> Tensors: ...


FitterMaker = Callable[[np.random.Generator], Fitter]


def agile[Settings: (CriticConfig, NeuralConfig)](config: Settings) -> Settings:
    """What is rare keeps changing, so learning neither slows down nor averages."""
    return replace(config, lr=config.lr / 2, lr_halved_after=NEVER, averaged_over=1)


def oracle_settings(run: OracleConfig) -> NeuralConfig:
    """A network that does not cool, whatever the run's own oracle is."""
    config = run if isinstance(run, NeuralConfig) else NeuralConfig()
    return replace(agile(config), tau=min(config.tau, NeuralConfig.tau), tau_cools_over=NEVER)


class NoveltyCritic(QFitter):
    """It shares the task's critic's replay, counts and input moments."""

    def __init__(
        self, critic: Critic, gamma: float, config: CriticConfig, rng: np.random.Generator
    ) -> None:
        config = replace(agile(config), trace=1.0, advantage_trace=None)
        q = build_q(config, critic.q.format, rng)
        q.moments = critic.q.moments
        super().__init__(q, critic.replay, Horizon(gamma), config, rng)
        self._counts, self.ceiling = critic.counts, 0.0  # a reward above it is a prize

    def rewards(self, windows: Windows, inputs: Inputs) -> Tensor:
        """Their mean is near 0, so that an explorer neither seeks nor shuns an episode's end."""
        next_rarity = self._counts.rarity(inputs, windows.acted).roll(-1, 0)
        return next_rarity - 1 + PRIZE * (windows.rewards > self.ceiling)


class Explorer(Resumable):
    saved = ("_fitter", "_oracle", "_dataset", "_untried")

    def __init__(
        self,
        critic: Critic,
        make_oracle: FitterMaker,
        algo: AlgoConfig,
        config: CriticConfig,
        rng: np.random.Generator,
    ) -> None:
        self._rng, format = rng, critic.q.format
        self._fitter = own = NoveltyCritic(critic, algo.gamma, config, rng)
        self._oracle = make_oracle(rng)
        self.policy = Mixture.uniform(self._oracle, algo.floor)
        self._dataset = Dataset(ROWS, {"places": ((), "int64")}, own.label, format, own.q.reader)
        self._untried = Untried(format.on(HOST)) if isinstance(format.kind, Table) else None

    def draw(self, states: Array) -> Choice:
        """An untried action where there is one, and otherwise the policy's."""
        choice = self.policy.draw(states, np.zeros(len(states)), self._rng)
        if self._untried:
            untried = self._untried(states)
            rows = untried.any(1)
            choice.actions[rows] = sample_rows(untried[rows], self._rng)
            choice.chances[rows] = 1 / untried[rows].sum(1)
        return choice

    def remember(self, steps: Steps, places: Tensor, its_own: Array) -> None:
        self._dataset.decay(1 - LAM)
        self._dataset.add(Rows(torch.from_numpy(its_own + OTHERS_WEIGHT), {"places": places}))
        if self._untried:
            self._untried.add(steps.states, steps.actions)

    def improve(self, ceiling: float) -> None:
        """A reward above the `ceiling` is a prize."""
        self._fitter.ceiling = ceiling
        self._fitter.fit(self.policy)
        self.policy = self.policy.mixed_with(self._oracle.fit(self._dataset), ETA, PRUNE)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"policy": self.policy.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.policy = self.policy.restored(state["policy"])
