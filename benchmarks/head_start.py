"""What `start_from=` and `data=` gain over a fresh start: `python -m benchmarks.head_start`."""

import math
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from statistics import median
from typing import Any

import gymnasium
import numpy as np
from gymnasium.wrappers import TransformAction

from benchmarks.ledger import RESULTS, measure, publish
from benchmarks.referee import Referee, Task, mean_return, solving_point
from vrcpi_torch import VRCPI
from vrcpi_torch.evaluation import evaluate
from vrcpi_torch.report.tables import Cell, Table

SEEDS = range(710, 715)
POLE, LANDER, CAR = "CartPole-v1", "LunarLander-v3", "MountainCar-v0"
SMALL, LARGE = "MiniGrid-DoorKey-5x5-v0", "MiniGrid-DoorKey-8x8-v0"
SOURCE_STEPS = {POLE: 15_000, LANDER: 80_000, SMALL: 10_000}
DOOR_STEPS = 40_000  # in all


def long_pole() -> Any:
    env: Any = gymnasium.make(POLE).unwrapped
    env.length, env.polemass_length, env.force_mag = 1.5, 0.15, 5.0
    return env


class OffCentre(gymnasium.Wrapper[Any, Any, Any, Any]):
    def step(self, action: Any) -> Any:
        observation, _, *rest = super().step(action)
        return observation, 1 - abs(observation[0] - 1) / 2, *rest


def reversed_actions(name: str) -> Any:
    env: Any = gymnasium.make(name)
    return TransformAction(env, lambda action: env.action_space.n - 1 - action, env.action_space)


def variant(name: str, make: Callable[..., Any], limit: int) -> str:
    gymnasium.register(name, make, max_episode_steps=limit)
    return name


def pole(name: str, threshold: float = 475) -> Task:
    return Task(name, threshold, 1024, 30_000, looks=2)


def lander(name: str) -> Task:
    return Task(name, 200, 8192, 100_000, looks=2)


# For each case: where its head start comes from, and the task.
CASES = {
    "CartPole, a long pole and a weak motor": (POLE, pole(variant("Long-v0", long_pole, 500))),
    "CartPole, paid for staying off centre": (
        POLE,
        pole(variant("OffCentre-v0", lambda: OffCentre(gymnasium.make(POLE)), 500), 400),
    ),
    "CartPole, actions reversed": (
        POLE,
        pole(variant("ReversedPole-v0", lambda: reversed_actions(POLE), 500)),
    ),
    "LunarLander, with wind": (
        LANDER,
        lander(variant("Windy-v0", lambda: gymnasium.make(LANDER, enable_wind=True), 1000)),
    ),
    "LunarLander, actions reversed": (
        LANDER,
        lander(variant("ReversedLander-v0", lambda: reversed_actions(LANDER), 1000)),
    ),
    "MountainCar, 10 episodes of the rule": ("rule", Task(CAR, -110, 4096, 60_000, looks=4)),
    "MountainCar, 10 random episodes": ("random", Task(CAR, -110, 4096, 60_000, looks=4)),
    "CartPole, 200 random episodes": ("random", pole(POLE)),
}
TO_THE_END = {
    "CartPole, from its own policy": (POLE, Task(POLE, 475, 1024, 8192)),
    "LunarLander, from its own policy": (LANDER, Task(LANDER, 200, 4096, 24_576)),
    "MountainCar, from 10 episodes of the rule": ("rule", Task(CAR, -110, 4096, 24_576)),
}


def with_the_motion(observations: Any) -> Any:
    return 2 * (observations[..., 1] >= 0)


def source(name: str, seed: int) -> Path:
    path = RESULTS / "head_start" / f"{name}-{seed}.pt"
    if not path.exists():
        with closing(VRCPI(name, seed=seed)) as agent:
            agent.learn(SOURCE_STEPS[name]).save(path)
    return path


def logs(name: str, by_rule: bool, seed: int) -> Path:
    env, rows, path = gymnasium.make(name), [], RESULTS / "head_start" / "logs.npz"
    env.action_space.seed(seed)
    for episode in range(10 if name == CAR else 200):
        observation, over = env.reset(seed=1000 * seed + episode)[0], False
        while not over:
            action = with_the_motion(observation) if by_rule else env.action_space.sample()
            successor, reward, terminated, truncated, _ = env.step(action)
            rows.append((observation, action, reward, successor, terminated, truncated))
            observation, over = successor, terminated or truncated
    names = "observations", "actions", "rewards", "next_observations", "terminals", "timeouts"
    columns: dict[str, Any] = dict(zip(names, zip(*rows, strict=True), strict=True))
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savez(path, **columns)
    return path


def race(task: list[Any], origin: str | None, seed: int, to_the_end: bool = False) -> list[Any]:
    """The evaluations of one run, from step 0 on."""
    referee, start = Referee(Task(*task)), dict[str, Any]()
    if origin in SOURCE_STEPS:
        start["start_from"] = source(origin, seed)
    elif origin:
        start["data"] = logs(referee.task.id, origin == "rule", seed)
    with closing(VRCPI(referee.task.id, seed=seed, **start)) as agent:

        def act(observations: Any) -> Any:
            return agent.policy.predict(observations, deterministic=True)[0]

        referee.points.append((0, 0.0, mean_return(referee.task.id, act, 20, 0)))
        while agent.env_steps < referee.task.budget and (to_the_end or not referee.solved):
            referee.watch(agent.learn(1).env_steps, act)
    return referee.points


def door_key(staged: bool, seed: int) -> float:
    start: dict[str, Any] = {"start_from": source(SMALL, seed)} if staged else {}
    with closing(VRCPI(LARGE, seed=seed, **start)) as agent:
        agent.learn(DOOR_STEPS - staged * SOURCE_STEPS[SMALL])
        return evaluate(agent.policy, episodes=5, seed=seed).score


def steps_to_solve(task: Task, origin: str | None) -> list[float]:
    jobs = [{"task": list(task), "origin": origin, "seed": seed} for seed in SEEDS]
    solved = (solving_point(points, task) for points in measure("head_start", race, jobs, 1))
    return [point[0] if point else math.inf for point in solved]


def races() -> Table:
    rows: list[list[Cell]] = []
    for name, (origin, task) in CASES.items():
        fresh, helped = (steps_to_solve(task, each) for each in (None, origin))
        shown = [
            f"{median(each):,.0f} ({min(each):,.0f} to {max(each):,.0f})".replace("inf", "never")
            for each in (fresh, helped)
        ]
        latest = task.budget - task.interval  # a later solve could not be confirmed
        ratio = median(helped) / min(median(fresh), latest)
        rows.append([name, *shown, f"{'under ' * (median(fresh) > latest)}{ratio:.2f}"])
    return Table(["task", "fresh start", "head start", "ratio"], rows)


def steadiness() -> Table:
    rows: list[list[Cell]] = []
    for name, (origin, task) in TO_THE_END.items():
        job = {"task": list(task), "origin": origin, "to_the_end": True}
        runs = measure("head_start", race, [job | {"seed": seed} for seed in SEEDS], 1)
        scores = np.array([[run[0][2], min(p[2] for p in run[1:]), run[-1][2]] for run in runs])
        each = ", ".join(f"{lowest:.0f}" for lowest in scores[:, 1])
        rows.append([name, task.budget, *(f"{x:.0f}" for x in np.median(scores, 0)), each])
    return Table(["task", "steps", "start", "lowest", "last", "lowest, by seed"], rows)


def curriculum() -> Table:
    rows: list[list[Cell]] = []
    for name, staged in {"8x8 alone": False, "5x5, then 8x8": True}.items():
        jobs = [{"staged": staged, "seed": seed} for seed in SEEDS]
        scores = measure("head_start", door_key, jobs, 1)
        rows.append([name, f"{median(scores):.2f}", ", ".join(f"{x:.2f}" for x in scores)])
    return Table(["DoorKey", "return on 8x8", "by seed"], rows)


if __name__ == "__main__":
    for table in (steadiness, races, curriculum):
        publish("head-start.md", table.__name__, table().markdown())
