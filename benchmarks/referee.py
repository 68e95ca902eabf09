"""The same rules for every contestant.

A task is solved at the first evaluation whose mean over 20 greedy episodes reaches its threshold,
if the one a full interval later does too. The clock is CPU time on one thread; it excludes imports,
set-up and evaluation.
"""

import time
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np

from vrcpi_torch.arrays import Array
from vrcpi_torch.config import EnvConfig
from vrcpi_torch.envs.collector import Collector, plain_actor
from vrcpi_torch.envs.source import EnvSource
from vrcpi_torch.envs.vector import Environments
from vrcpi_torch.report.curves import UNSOLVED, Curve

Act = Callable[[Array], Any]
Point = Sequence[float]  # steps, seconds, score


class Task(NamedTuple):
    id: str
    threshold: float
    interval: int  # steps from a solve to its confirmation
    budget: int
    looks: int = 1  # evaluations in each interval


TASKS = {
    "CartPole": Task("CartPole-v1", 475, 1024, 100_000),
    "Acrobot": Task("Acrobot-v1", -100, 4096, 200_000, looks=2),
    "MountainCar": Task("MountainCar-v0", -110, 8192, 400_000),
    "LunarLander": Task("LunarLander-v3", 200, 16384, 1_000_000, looks=4),
}


def mean_return(env_id: str, act: Act, episodes: int, seed: int) -> float:
    source = EnvSource(EnvConfig(id=env_id))
    with closing(Environments(source, episodes, np.random.default_rng(seed))) as envs:
        format = envs.spaces.format

        def actions(states: Array) -> Array:
            return np.asarray(act(format.unpack(states)[0].reshape(-1, *format.leaves[0].shape)))

        played = Collector(envs, plain_actor(actions)).play(episodes)
        return float(np.mean([episode.total_reward for episode in played]))


def solving_point(points: Sequence[Point], task: Task) -> Point | None:
    for point in points:
        check = next((later for later in points if later[0] >= point[0] + task.interval), None)
        if check and min(point[2], check[2]) >= task.threshold:
            return point
    return None


def as_curve(task: str, method: str, seed: int, points: Sequence[Point]) -> Curve:
    threshold, (steps, seconds, scores) = TASKS[task].threshold, np.array(points).T
    solved = solving_point(points, TASKS[task])
    at = (solved[0], solved[1]) if solved else UNSOLVED
    return Curve(task, method, seed, steps, seconds, scores, threshold, at)


class Referee:
    def __init__(self, task: Task) -> None:
        self.task, self.points, self.solved = task, list[Point](), False
        self._due = self._gap = task.interval // task.looks
        self._seconds, self._since = 0.0, time.process_time()

    def watch(self, steps: int, act: Act) -> None:
        """Call it whenever the contestant has just learnt something."""
        if steps >= self._due:
            self._seconds += time.process_time() - self._since
            self._due += self._gap
            self.points.append((steps, self._seconds, mean_return(self.task.id, act, 20, steps)))
            self.solved = solving_point(self.points, self.task) is not None
            self._since = time.process_time()
