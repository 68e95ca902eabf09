"""The paper's estimator: three rows from each pair of a Q-sample and an H-sample."""

import math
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

    samples: Array  # the number of the one that each came from
    states: Array
    actions: Array
    sizes: Array


class PaperEstimator(FixedRowEstimator):
    saved = ("rng", "shrinkage")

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
            sizes = lam / (1 - gamma) * q.values / count
            parts = [Spikes(np.arange(count), q.states[0], q.actions[0], sizes)]
            truncated = q.truncated
            if self.uses_hessian(lam):
                # H-samples cost episodes, so a term that is little believed gets few.
                b = self.rng.random(math.ceil(self.planned_beta * count))
                h = h_sampler(self.envs, policy, gamma, b, self.rng)
                factor = gamma * (1 - lam) / (1 - gamma) ** 2 / len(b)
                parts += self._hessian_spikes(h, policy, factor)
                truncated = np.append(truncated, h.truncated)
        first, *second = (float(np.abs(part.sizes).sum()) for part in parts)
        self.report = {
            "hessian_share": share(sum(second), first),
            "truncated_share": float(truncated.mean()),
        }
        samples, states, actions, sizes = map(np.concatenate, zip(*parts, strict=True))
        paid = np.flatnonzero(sizes)
        gradient, hessian = losses = np.zeros((2, len(paid), self.format.actions))
        losses[(paid >= count).astype(int), np.arange(len(paid)), actions[paid]] = sizes[paid]
        self.observe(lam, states[paid], samples[paid], gradient, hessian)
        return self.fixed_rows(states[paid], gradient, hessian)

    def _hessian_spikes(self, h: Samples, policy: Mixture, factor: float) -> list[Spikes]:
        """l₂ = factor·Ĥ·Δ(s″) at s′, and l₃ = factor·Ĥᵀ·Δ(s′) at s″."""
        paid = np.flatnonzero(h.values)
        states, actions, values = h.states[:, paid], h.actions[:, paid], factor * h.values[paid]
        deltas = []
        for probed, taken in zip(states, actions, strict=True):
            current, previous = fetched(policy.last_two(self.format.decode(probed)))
            deltas.append((current - previous)[np.arange(len(taken)), taken])
        return [
            Spikes(paid, states[0], actions[0], values * deltas[1]),
            Spikes(paid, states[1], actions[1], values * deltas[0]),
        ]
