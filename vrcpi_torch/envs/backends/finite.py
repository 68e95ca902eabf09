"""Any number of copies of a `FiniteEnv`, stepped as arrays."""

import numpy as np

from vrcpi_torch.actions.table import Table
from vrcpi_torch.arrays import Array
from vrcpi_torch.config import EnvConfig
from vrcpi_torch.envs.backends.base import Backend, Findings, Outcome
from vrcpi_torch.envs.finite import FiniteEnv, draw_states
from vrcpi_torch.envs.inspection import task_name
from vrcpi_torch.envs.layout import leaves_of
from vrcpi_torch.envs.spaces import Spaces


class FiniteBackend(Backend):
    def __init__(self, env: FiniteEnv, count: int, config: EnvConfig) -> None:
        self._env, self.count = env, count
        self.mdp = env.mdp.but(mu=env.start(config.restart_options))
        actions = Table.numbered(self.mdp.r.shape[1])
        self.found = Findings(
            task_name(env), Spaces(leaves_of(env.observation_space), actions, False)
        )
        self._states = np.zeros(count, np.int64)
        self._counters = np.zeros(count, np.uint64)

    def adopt(self, spaces: Spaces) -> None:
        self.packed = spaces.pack([self.mdp.observations])  # each state as it is stored

    def reset(self, slots: Array, seeds: Array) -> Array:
        self._counters[slots] = seeds.astype(np.uint64) << np.uint64(32)
        self._states[slots] = states = draw_states(self.mdp.mu, self._uniforms(slots))
        return np.asarray(self.packed[states])

    def step(self, slots: Array, actions: Array) -> Outcome:
        states, rewards, ended = self._env.move(self._states[slots], actions, self._uniforms(slots))
        self._states[slots] = states
        return Outcome(self.packed[states], rewards, ended, np.zeros_like(ended))

    def _uniforms(self, slots: Array) -> Array:
        """SplitMix64 of (seed, step): a stream for each episode, without an object for each."""
        self._counters[slots] = counters = self._counters[slots] + np.uint64(1)
        bits = counters * np.uint64(0x9E3779B97F4A7C15)
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
            bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
        return np.asarray((bits >> np.uint64(11)) / 2**53)
