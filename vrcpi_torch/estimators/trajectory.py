"""The unbiased estimator in which every step of an episode gives a row.

One batch of episodes under π̄_b serves both terms: v_t = (1 − λ)v_{t−1} + λĝ + (1 − λb)·ĤΔ.
"""

import math
from typing import NamedTuple

import numpy as np
import torch

from vrcpi_torch.arrays import Array
from vrcpi_torch.config import AlgoConfig, TrajectoryConfig
from vrcpi_torch.critic.q_function import QFunction
from vrcpi_torch.critic.replay import Steps
from vrcpi_torch.data.dataset import Rows
from vrcpi_torch.data.mixture import Mixture
from vrcpi_torch.envs.vector import Environments, Quota
from vrcpi_torch.estimators.base import FixedRowEstimator, choose, share
from vrcpi_torch.system.devices import HOST, fetched, sent
from vrcpi_torch.system.stopwatch import Stopwatch

# After this many effective horizons an episode goes on with probability γ a step instead of being
# discounted further. That ends endless episodes without bias.
FULL_HORIZONS = 3


class Episodes(NamedTuple):
    steps: Steps
    numbers: Array  # (N,): which episode each step belongs to
    times: Array  # (N,): its place in that episode
    truncated: Array  # (N,)

    def sum_before(self, values: Array) -> Array:
        """For each step, the sum of `values` over the earlier steps of its episode."""
        table = np.zeros((self.numbers.max() + 1, self.times.max() + 2))
        table[self.numbers, self.times + 1] = values
        return np.asarray(table.cumsum(1)[self.numbers, self.times])

    def sum_after(self, values: Array) -> Array:
        return self._replace(times=self.times.max() - self.times).sum_before(values)


class Terms(NamedTuple):
    """For each step of some episodes, its row of ĝ and of ĤΔ: (N, A) each."""

    episodes: Episodes
    gradient: Array
    hessian: Array


class TrajectoryEstimator(FixedRowEstimator):
    saved = ("rng", "q", "_baseline")

    def __init__(
        self,
        envs: Environments,
        algo: AlgoConfig,
        config: TrajectoryConfig,
        rng: np.random.Generator,
        device: torch.device = HOST,
    ) -> None:
        super().__init__(envs, algo, rng, device)
        self._count = config.episodes
        self._full_length = math.ceil(FULL_HORIZONS / (1 - algo.gamma))
        self.q = (
            QFunction(self.format, envs.count, algo, config, 0.0, rng) if config.critic else None
        )
        self._baseline = 0.0  # without a critic: the last batch's mean return-to-go

    def rows(self, policy: Mixture, lam: float, watch: Stopwatch) -> Rows:
        hessian = self.uses_hessian(lam)
        with self.playing(watch):
            b = self.rng.random(self._count) * hessian
            episodes, gradient, product = self.terms(policy, b)
        first = lam * gradient
        second = hessian * (1 - lam * b[episodes.numbers, None]) * product
        self.report = {
            "hessian_share": share(*(float(np.abs(t).max(1).sum()) for t in (second, first))),
            "truncated_share": float(episodes.truncated.sum() / self._count),
        }
        if self.q is not None:  # only now, or it would know the noise that it is to cancel
            with watch.timing("critic"):
                self.q.remember(episodes.steps)
                self.report["critic_error"] = self.q.fit(policy)
        return self.fixed_rows(episodes.steps.states, (first + second) / self._count)

    def terms(self, policy: Mixture, b: Array) -> Terms:
        """One episode for each b, in doubly robust form. With w_i the discount of step i:

        g_i = w_i(Q(s_i, ·) − V(s_i)) + e_{a_i}/p_i·Σ_{j≥i} w_j δ_j, with δ the TD error of Q
        h_i = c_i·g_i + e_{a_i}/p_i·Σ_{j>i} Δ(s_j)·g_j, with c_i = Σ_{k<i} Δ(a_k|s_k)/p_k
        """
        episodes = self._play(policy, b)
        steps, gamma = episodes.steps, self.algo.gamma
        taken = np.arange(len(steps.actions)), steps.actions
        q, value, delta = self._values(policy, steps.states, b[episodes.numbers])
        next_value = self._values(policy, steps.successors, b[episodes.numbers])[1]
        bootstrapped = ~(steps.terminated | (episodes.truncated & (self.q is None)))
        discounts = gamma ** np.minimum(episodes.times, self._full_length)
        errors = discounts * (steps.rewards + gamma * bootstrapped * next_value - q[taken])
        surprises = errors + episodes.sum_after(errors)

        gradient = discounts[:, None] * (q - value[:, None]) * self.format.legal(steps.states)
        gradient[taken] += surprises / steps.chances
        product = episodes.sum_before(delta[taken] / steps.chances)[:, None] * gradient
        product[taken] += episodes.sum_after((delta * gradient).sum(1)) / steps.chances
        self._baseline += (self.q is None) * float(surprises.sum() / discounts.sum())
        return Terms(episodes, gradient, product)

    def _values(self, policy: Mixture, states: Array, b: Array) -> tuple[Array, Array, Array]:
        """The control variate's Q(s, ·) and V(s) under π̄_b, and Δ(s)."""
        inputs = self.format.decode(states)
        current, previous = policy.last_two(inputs).double()
        delta = current - previous
        pi = current - sent(b, self.format.device)[:, None] * delta
        q = torch.full_like(pi, self._baseline) if self.q is None else self.q(inputs, pi)
        return fetched(q), fetched((q * pi).sum(1)), fetched(delta)

    def _play(self, policy: Mixture, b: Array) -> Episodes:
        envs, quota = self.envs, Quota(self.envs, len(b))
        steps, places = [], []
        while len(slots := quota.running()):
            numbers, times, states = quota.numbers[slots], envs.lengths[slots], envs.states[slots]
            actions, chances, _ = choose(policy, states, b[numbers], self.rng)
            successors, rewards, terminated, truncated = envs.step(slots, actions)
            steps.append(
                Steps(slots, times == 0, states, actions, chances, rewards, terminated, successors)
            )
            places.append((numbers, times, truncated))
            late = slots[times >= self._full_length]
            envs.abandon(late[self.rng.random(len(late)) >= self.algo.gamma])
        columns = (np.concatenate(column) for column in zip(*places, strict=True))
        return Episodes(Steps.joined(steps), *columns)
