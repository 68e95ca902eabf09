"""Finite MDPs as environments. Importing this module registers the `vrcpi/...` ids."""

from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from vrcpi_torch.actions.table import Table
from vrcpi_torch.arrays import Array
from vrcpi_torch.config import EnvConfig
from vrcpi_torch.envs.backends.base import Backend, Findings, Outcome
from vrcpi_torch.envs.inspection import task_name
from vrcpi_torch.envs.layout import leaves_of
from vrcpi_torch.envs.spaces import Spaces
from vrcpi_torch.errors import UsageError
from vrcpi_torch.theory import families
from vrcpi_torch.theory.mdp import FiniteMDP


class FiniteEnv(gymnasium.Env[Any, Any]):
    """Starts from ρ. With the option `start`, from "mu", from "uniform" or from a distribution."""

    def __init__(self, mdp: FiniteMDP) -> None:
        self.mdp = mdp
        self.observation_space = spaces.Discrete(int(mdp.observations.max()) + 1)
        self.action_space = spaces.Discrete(mdp.r.shape[1])
        # Only the possible successors, so that a step's cost does not follow the number of states.
        widest = np.count_nonzero(mdp.P, axis=2).max()
        successors = np.argsort(mdp.P == 0, axis=2, kind="stable")[..., :widest]
        self._cumulative = np.take_along_axis(mdp.P, successors, 2).cumsum(2)
        self._successors = np.pad(successors, [(0, 0), (0, 0), (0, 1)], constant_values=-1)
        self._state = np.zeros(1, np.int64)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self._state = _draw(self.start(options), self.np_random.random(1))
        return int(self.mdp.observations[self._state[0]]), {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        self._state, rewards, ended = self.move(
            self._state, np.array([action]), self.np_random.random(1)
        )
        observation = int(self.mdp.observations[self._state[0]])
        return observation, float(rewards[0]), bool(ended[0]), False, {}

    def start(self, options: dict[str, Any] | None) -> Array:
        """The start distribution that these options of `reset` ask for."""
        mdp, start = self.mdp, (options or {}).get("start", "rho")
        if not isinstance(start, str):
            return mdp.but(mu=np.asarray(start, float)).mu
        named = {"rho": mdp.rho, "mu": mdp.mu, "uniform": np.full(len(mdp.r), 1 / len(mdp.r))}
        if start not in named:
            raise UsageError(f"start={start} is unknown. Use rho, mu, uniform or a distribution.")
        return named[start]

    def move(self, states: Array, actions: Array, uniforms: Array) -> tuple[Array, Array, Array]:
        """Successors, rewards and terminations. A terminated episode stays where it was."""
        passed = (self._cumulative[states, actions] <= uniforms[:, None]).sum(1)
        successors = self._successors[states, actions, passed]
        ended = successors < 0
        return np.where(ended, states, successors), self.mdp.r[states, actions], ended


class FiniteBackend(Backend):
    """Any number of copies of a `FiniteEnv`, stepped as arrays."""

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
        self._states[slots] = states = _draw(self.mdp.mu, self._uniforms(slots))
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


def _draw(chances: Array, uniforms: Array) -> Array:
    cumulative = chances.cumsum()
    return np.asarray(cumulative.searchsorted(uniforms * cumulative[-1], side="right"))


def _make(family: Callable[..., FiniteMDP], **kwargs: Any) -> FiniteEnv:
    return FiniteEnv(family(**kwargs))


FAMILIES: dict[str, Callable[..., FiniteMDP]] = {
    "Garnet": families.garnet,
    "CombinationLock": families.combination_lock,
    "AliasedCorridor": families.aliased_corridor,
    "AliasedGarnet": families.aliased_garnet,
}
for _name, _family in FAMILIES.items():
    gymnasium.register(f"vrcpi/{_name}-v0", partial(_make, _family), order_enforce=False)
