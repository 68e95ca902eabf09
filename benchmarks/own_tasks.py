"""Five small tasks of different kinds, each with a fixed rule that is near its optimum."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from vrcpi_torch.arrays import Array

MOVES = np.array([[1, 0], [0, 1], [-1, 0], [0, -1]])


class Task(gymnasium.Env[Array, Any]):
    size, actions, limit = 2, 4, 100

    def __init__(self) -> None:
        self.observation_space = spaces.Box(-1e9, 1e9, (self.size,))
        self.action_space = spaces.Discrete(self.actions)

    def reset(
        self, *, seed: int | None = None, options: Any = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self.x, self.t = self.start(), 0
        return self.observe().astype(np.float32), {}

    def step(self, action: int) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        reward, done = self.act(action)
        self.t += 1
        return (
            self.observe().astype(np.float32),
            float(reward),
            bool(done),
            self.t >= self.limit,
            {},
        )

    def start(self) -> Array:
        return self.np_random.uniform(-1, 1, 2)

    def observe(self) -> Array:
        return self.x

    def act(self, action: int) -> tuple[Any, Any]:
        """By default, walk towards the origin."""
        self.x = np.clip(self.x + 0.1 * MOVES[action], -1, 1)
        return -np.abs(self.x).sum(), False

    def rule(self) -> int:
        return int((MOVES @ -self.x).argmax())


class SparseReward(Task):
    """The only reward lies in the far corner of a second room, 40 steps away."""

    def start(self) -> Array:
        return np.zeros(2)

    def act(self, action: int) -> tuple[Any, Any]:
        x, y = moved = np.clip(self.x + MOVES[action], 0, 20)
        if x != 10 or 9 <= y <= 11:
            self.x = moved
        return (self.x == 20).all(), (self.x == 20).all()

    def rule(self) -> int:
        return int(self.x[1] < 10 or self.x[0] == 20)


class NoisyReward(Task):
    """The noise in each reward is 30 times what one step can change."""

    limit = 50

    def act(self, action: int) -> tuple[Any, Any]:
        return super().act(action)[0] + 3 * self.np_random.normal(), False


class BadFeatures(Task):
    """Two features that matter, of sizes 1e-4 and 1e5, among 20 that are noise."""

    size, limit = 22, 50

    def observe(self) -> Array:
        noise = self.np_random.normal(size=20) * np.logspace(-3, 6, 20)
        return np.hstack([self.x * [1e-4, 1e5] + [0, 1e6], noise])


class ManyActions(Task):
    """Aim at a point, with a 16 by 16 grid of actions in no particular order."""

    actions, limit = 256, 20
    aims = np.random.default_rng(0).permutation(np.mgrid[-1:1:16j, -1:1:16j].reshape(2, -1).T)

    def act(self, action: int) -> tuple[Any, Any]:
        miss, self.x = np.linalg.norm(self.aims[action] - self.x), self.start()
        return -miss, False

    def rule(self) -> int:
        return int(np.linalg.norm(self.aims - self.x, axis=1).argmin())


class LongHorizon(Task):
    """A fishery over 2,000 steps, whose small stock must be left to grow for some 150."""

    size, actions, limit = 1, 3, 2000

    def start(self) -> Array:
        return self.np_random.uniform(0.03, 0.07, 1)

    def act(self, action: int) -> tuple[Any, Any]:
        catch = self.x * (0, 0.01, 0.05)[action]
        self.x = self.x + 0.02 * self.x * (1 - self.x) - catch
        return catch[0], False

    def rule(self) -> int:
        return int(self.x[0] > 0.5)


TASKS = {t.__name__: t for t in (SparseReward, NoisyReward, BadFeatures, ManyActions, LongHorizon)}


def by_rule(task: str, episodes: int = 200) -> float:
    env, total = TASKS[task](), 0.0
    for seed in range(episodes):
        env.reset(seed=seed)
        over = False
        while not over:
            _, reward, terminated, truncated, _ = env.step(env.rule())
            total, over = total + reward, terminated or truncated
    return total / episodes
