"""A task with many axes, a constraint that they share, and a known optimum."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from vrcpi_torch.arrays import Array

PROJECTS, LEVELS, ROUNDS = 12, 5, 20
FINE = 1.0  # for each unit over the budget; no unit earns as much


class Allocation(gymnasium.Env[Array, Array]):
    """Each round shows 12 projects' worths w and a budget. Giving a units earns w·ln(1 + a)."""

    def __init__(self) -> None:
        self.observation_space = spaces.Box(0, PROJECTS * LEVELS, (PROJECTS + 1,))
        self.action_space = spaces.MultiDiscrete([LEVELS] * PROJECTS)

    def reset(
        self, *, seed: int | None = None, options: Any = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self._round = 0
        return self._draw(), {}

    def step(self, action: Array) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        worths, budget = self._shown[:-1], self._shown[-1]
        reward = worths @ np.log1p(action) - FINE * max(0, action.sum() - budget)
        self._round += 1
        return self._draw(), float(reward), False, self._round == ROUNDS, {}

    def _draw(self) -> Array:
        worths, budget = self.np_random.random(PROJECTS), self.np_random.integers(10, 25)
        self._shown: Array = np.append(worths, budget).astype(np.float32)
        return self._shown


def best_actions(observations: Array) -> Array:
    """Returns diminish, so each unit of the budget goes to where it earns the most."""
    earnings = observations[:, :-1, None] * np.diff(np.log1p(np.arange(LEVELS)))
    ranks = (-earnings).reshape(len(observations), -1).argsort(1).argsort(1)
    return np.asarray((ranks < observations[:, -1:]).reshape(earnings.shape).sum(2))


gymnasium.register("Allocation-v0", f"{__name__}:Allocation")
