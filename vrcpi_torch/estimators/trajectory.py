"""The unbiased estimator in which every step of an episode gives a row.

One batch of episodes under π̄_b serves both terms: v_t = (1 − λ)v_{t−1} + λĝ + (1 − λb)·ĤΔ.
"""

import math
from typing import NamedTuple, cast

import numpy as np
import torch

from vrcpi_torch.actions.base import between
from vrcpi_torch.arrays import Array
from vrcpi_torch.config import AlgoConfig
from vrcpi_torch.critic.learner import Critic
from vrcpi_torch.critic.table_q import TableQ
from vrcpi_torch.data.dataset import Rows
from vrcpi_torch.data.mixture import Mixture
from vrcpi_torch.data.states import StateFormat
from vrcpi_torch.envs.collector import Collector, Steps
from vrcpi_torch.envs.vector import Environments
from vrcpi_torch.estimators.base import FixedRowEstimator, following, share
from vrcpi_torch.system.devices import fetched, sent
from vrcpi_torch.system.stopwatch import Stopwatch

# After this many effective horizons an episode goes on with probability γ a step instead of being
# discounted further. That ends endless episodes without bias.
FULL_HORIZONS = 3


def sum_before(values: Array, numbers: Array, times: Array) -> Array:
    """For each step, the sum of `values` over the earlier steps of its episode."""
    table = np.zeros((numbers.max() + 1, times.max() + 2))
    table[numbers, times + 1] = values
    return np.asarray(table.cumsum(1)[numbers, times])


def sum_after(values: Array, numbers: Array, times: Array) -> Array:
    return sum_before(values, numbers, times.max() - times)


class Terms(NamedTuple):
    """For each step of some episodes, its row of ĝ and of ĤΔ: (N, A) each."""

    steps: Steps
    gradient: Array
    hessian: Array


class TrajectoryEstimator(FixedRowEstimator):
    saved = ("rng", "critic", "shrinkage", "_baseline")

    def __init__(
        self,
        envs: Environments,
        format: StateFormat,
        critic: Critic | None,
        algo: AlgoConfig,
        episodes: int,
        rng: np.random.Generator,
    ) -> None:
        super().__init__(envs, format, algo, rng)
        self.critic, self._count = critic, episodes
        self._full_length = math.ceil(FULL_HORIZONS / (1 - algo.gamma))
        self._baseline = 0.0  # without a critic: the last batch's mean return-to-go

    def rows(self, policy: Mixture, lam: float, watch: Stopwatch) -> Rows:
        hessian = self.uses_hessian(lam)
        with self.playing(watch):
            b = self.rng.random(self._count) * hessian
            steps, gradient, product = self.terms(policy, b)
        first = lam * gradient
        second = hessian * (1 - lam * b[steps.numbers, None]) * product
        self.report = {
            "hessian_share": share(*(float(np.abs(t).max(1).sum()) for t in (second, first))),
            "truncated_share": float(steps.truncated.sum() / self._count),
        }
        if self.critic is not None:  # only now, or it would know the noise that it is to cancel
            with watch.timing("critic"):
                self.critic.remember(steps)
                self.report["critic_error"] = self.critic.fit(policy)
        self.observe(lam, steps.states, steps.numbers, first, second)
        return self.fixed_rows(steps.states, first / self._count, second / self._count)

    def terms(self, policy: Mixture, b: Array) -> Terms:
        """One episode for each b, in doubly robust form. With w_i the discount of step i:

        g_i = w_i(Q(s_i, ·) − V(s_i)) + e_{a_i}/p_i·Σ_{j≥i} w_j δ_j, with δ the TD error of Q
        h_i = c_i·g_i + e_{a_i}/p_i·Σ_{j>i} Δ(s_j)·g_j, with c_i = Σ_{k<i} Δ(a_k|s_k)/p_k
        """
        steps, gamma = self._play(policy, b), self.algo.gamma
        places = steps.numbers, steps.times
        taken = np.arange(len(steps.actions)), steps.actions
        q, value, delta = self._values(policy, steps.states, b[steps.numbers])
        next_value = self._values(policy, steps.successors, b[steps.numbers])[1]
        bootstrapped = ~(steps.terminated | (steps.truncated & (self.critic is None)))
        discounts = gamma ** np.minimum(steps.times, self._full_length)
        errors = discounts * (steps.rewards + gamma * bootstrapped * next_value - q[taken])
        surprises = errors + sum_after(errors, *places)

        gradient = discounts[:, None] * (q - value[:, None]) * self.format.legal(steps.states)
        gradient[taken] += surprises / steps.chances
        product = sum_before(delta[taken] / steps.chances, *places)[:, None] * gradient
        product[taken] += sum_after((delta * gradient).sum(1), *places) / steps.chances
        self._baseline += (self.critic is None) * float(surprises.sum() / discounts.sum())
        return Terms(steps, gradient, product)

    def _values(self, policy: Mixture, states: Array, b: Array) -> tuple[Array, Array, Array]:
        """The control variate's Q(s, ·) and V(s) under π̄_b, and Δ(s)."""
        inputs = self.format.decode(states)
        pi, delta = between(policy.last_two(inputs).double(), sent(b, self.format.device))
        q = (
            torch.full_like(pi, self._baseline)
            if self.critic is None
            else cast(TableQ, self.critic.q)(inputs, pi)
        )
        return fetched(q), fetched((q * pi).sum(1)), fetched(delta)

    def _play(self, policy: Mixture, b: Array) -> Steps:
        parts = []
        for steps in Collector(self.envs, following(policy, b, self.rng)).episodes(len(b)):
            parts.append(steps)
            late = steps.slots[steps.times >= self._full_length]
            self.envs.abandon(late[self.rng.random(len(late)) >= self.algo.gamma])
        return Steps.joined(parts)
