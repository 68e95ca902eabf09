"""The paper's estimator: three rows from each pair of a Q-sample and an H-sample."""

from typing import NamedTuple

import numpy as np

from vrcpi_torch.arrays import Array
from vrcpi_torch.config import AlgoConfig, PaperConfig
from vrcpi_torch.data.dataset import Rows
from vrcpi_torch.data.mixture import Mixture
from vrcpi_torch.data.states import StateFormat
from vrcpi_torch.envs.vector import Environments
from vrcpi_torch.estimators.base import FixedRowEstimator, share
from vrcpi_torch.estimators.samplers import Samples, h_sampler, q_sampler
from vrcpi_torch.system.devices import fetched
from vrcpi_torch.system.stopwatch import Stopwatch


class Spikes(NamedTuple):
    """Loss vectors size·e_action, one at each state."""

    states: Array
    actions: Array
    sizes: Array


class PaperEstimator(FixedRowEstimator):
    saved = ("rng",)

    def __init__(
        self,
        envs: Environments,
        format: StateFormat,
        algo: AlgoConfig,
        config: PaperConfig,
        rng: np.random.Generator,
    ) -> None:
        super().__init__(envs, format, algo, rng)
        self._count = config.samples

    def rows(self, policy: Mixture, lam: float, watch: Stopwatch) -> Rows:
        gamma, count = self.algo.gamma, self._count
        with self.playing(watch):
            q = q_sampler(self.envs, policy, gamma, count, self.rng)
            parts = [Spikes(q.states[0], q.actions[0], lam / (1 - gamma) * q.values)]
            truncated = q.truncated
            if self.uses_hessian(lam):
                h = h_sampler(self.envs, policy, gamma, self.rng.random(count), self.rng)
                parts += self._hessian_spikes(h, policy, gamma * (1 - lam) / (1 - gamma) ** 2)
                truncated = np.append(truncated, h.truncated)
        gradient, *hessian = (float(np.abs(part.sizes).sum()) for part in parts)
        self.report = {
            "hessian_share": share(sum(hessian), gradient),
            "truncated_share": float(truncated.mean()),
        }
        states, actions, sizes = (np.concatenate(column) for column in zip(*parts, strict=True))
        losses = np.zeros((len(sizes), self.format.actions))
        losses[np.arange(len(sizes)), actions] = sizes / count
        return self.fixed_rows(states[sizes != 0], losses[sizes != 0])

    def _hessian_spikes(self, h: Samples, policy: Mixture, factor: float) -> list[Spikes]:
        """l₂ = factor·Ĥ·Δ(s″) at s′, and l₃ = factor·Ĥᵀ·Δ(s′) at s″."""
        paid = h.values != 0
        states, actions, values = h.states[:, paid], h.actions[:, paid], factor * h.values[paid]
        deltas = []
        for probed, taken in zip(states, actions, strict=True):
            current, previous = fetched(policy.last_two(self.format.decode(probed)))
            deltas.append((current - previous)[np.arange(len(taken)), taken])
        return [
            Spikes(states[0], actions[0], values * deltas[1]),
            Spikes(states[1], actions[1], values * deltas[0]),
        ]
