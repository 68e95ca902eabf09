"""Finite MDPs as environments. Importing this module registers the `vrcpi/...` ids."""

from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from vrcpi_torch.arrays import Array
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
        self._state = draw_states(self.start(options), self.np_random.random(1))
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


def draw_states(chances: Array, uniforms: Array) -> Array:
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
