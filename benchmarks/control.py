"""Real-valued and many-axis actions with the defaults, beside SAC and PPO with theirs.

A score is the mean of greedy episodes with fixed seeds. The clock is CPU time on one thread,
without imports, set-up and evaluation.
"""

import argparse
import importlib
import math
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import gymnasium
import numpy as np
import torch

from benchmarks import allocation, ledger
from benchmarks.race import OURS
from benchmarks.referee import Act, Point
from vrcpi_torch import VRCPI
from vrcpi_torch.envs.names import registered_id
from vrcpi_torch.report.curves import UNSOLVED, Curve
from vrcpi_torch.report.figures import plot_curves
from vrcpi_torch.report.tables import Cell, Table

FIRST_SEED = 850  # tuning used other seeds
FIRST_SEEDS = {(OURS, "Hopper-v5"): 860}  # its γ was chosen after results on the usual ones
LIBRARIES = {"SB3": "stable_baselines3", "SBX": "sbx"}


class Entry(NamedTuple):
    method: str
    task: str
    seeds: int
    steps: int
    every: int  # steps between evaluations
    episodes: int = 10
    goal: float | None = None  # a run stops there
    longest: int = 0  # steps, to which the first seed goes on


BODIES = ["Hopper-v5", "HalfCheetah-v5", "Walker2d-v5", "Ant-v5"]
MOBILE = "mobile-medium-central-v0"
PARTS = {
    "mujoco": [Entry(OURS, task, 3, 100_000, 20_000, longest=300_000) for task in BODIES],
    "sac": [
        *(Entry("SBX SAC", task, 1, 40_000, 10_000) for task in BODIES[:2]),
        Entry("SB3 SAC", BODIES[0], 1, 3000, 3000),  # only to time it
    ],
    "small": [
        Entry(OURS, "Pendulum-v1", 10, 3000, 500, 20, -200),
        Entry(OURS, "LunarLanderContinuous-v3", 10, 20_000, 2000, 20, 200),
        Entry(OURS, "MountainCarContinuous-v0", 10, 10_000, 2000, 10, 90),
    ],
    "axes": [
        Entry(OURS, "Allocation-v0", 3, 50_000, 10_000, 100),
        Entry("SB3 PPO", "Allocation-v0", 1, 200_000, 50_000, 100),
        Entry(OURS, MOBILE, 1, 100_000, 20_000),
        Entry("SB3 PPO", MOBILE, 1, 100_000, 20_000),
    ],
}


def score(task: str, act: Act, episodes: int) -> float:
    envs = [gymnasium.make(registered_id(task)) for _ in range(episodes)]
    running, total = {env: env.reset(seed=10**6 + i)[0] for i, env in enumerate(envs)}, 0.0
    while running:
        for env, action in zip(list(running), act(np.stack([*running.values()])), strict=True):
            running[env], reward, terminated, truncated, _ = env.step(action)
            total += float(reward)
            if terminated or truncated:
                del running[env]
    return total / episodes


def contestant(method: str, task: str, seed: int) -> tuple[Callable[[int], int], Any]:
    """A function that learns up to a total of steps and returns those taken, and the policy."""
    if method == OURS:
        agent = VRCPI(task, seed=seed)
        spare = agent.config.env.count * agent.config.flat()["estimator.block"] - 1
        return (
            lambda total: agent.learn(max(0, total - spare - agent.env_steps)).env_steps,
            agent.policy,
        )
    library, name = method.split()
    kind = getattr(importlib.import_module(LIBRARIES[library]), name)
    model = kind("MlpPolicy", gymnasium.make(registered_id(task)), seed=seed, device="cpu")

    def learn(total: int) -> int:
        return int(
            model.learn(total - model.num_timesteps, reset_num_timesteps=False).num_timesteps
        )

    return learn, model


def run(
    method: str, task: str, seed: int, steps: int, every: int, episodes: int, goal: float | None
) -> list[Point]:
    torch.set_num_threads(1)
    (learn, policy), seconds, points = contestant(method, task, seed), 0.0, list[Point]()
    for total in range(every, steps + 1, every):
        began = time.process_time()
        taken = learn(total)
        seconds += time.process_time() - began
        result = score(task, lambda x: policy.predict(x, deterministic=True)[0], episodes)
        points.append((taken, seconds, result))
        if goal is not None and result >= goal:
            break
    return points


def fixed_rules(entry: Entry) -> dict[str, Act]:
    space = gymnasium.make(registered_id(entry.task)).action_space
    space.seed(0)
    rules: dict[str, Act] = {"random": lambda x: [space.sample() for _ in x]}
    return rules | ({} if entry.task == MOBILE else {"the optimum": allocation.best_actions})


def last_scores(entry: Entry, runs: Sequence[list[Point]]) -> list[Cell]:
    steps, seconds, scores = np.array([points[-1] for points in runs]).T
    each = ", ".join(f"{value:,.{0 if abs(value) > 200 else 1}f}" for value in scores)
    cost = f"{1000 * np.median(seconds / steps):.2g}"
    return [entry.task, entry.method, entry.steps, float(np.median(scores)), each, cost]


def solves(entry: Entry, runs: Sequence[list[Point]]) -> list[Cell]:
    steps = [points[-1][0] if points[-1][2] >= (entry.goal or 0) else math.inf for points in runs]
    solved = f"{np.isfinite(steps).sum()} of {len(runs)}"
    return [entry.task, entry.goal, entry.steps, solved, float(np.median(steps)), max(steps)]


def _job(entry: Entry, number: int) -> ledger.Job:
    job = entry._asdict() | {"seed": FIRST_SEEDS.get(entry[:2], FIRST_SEED) + number}
    del job["seeds"], job["longest"]
    return job | {"steps": entry.longest} if entry.longest and not number else job


def results(parts: Sequence[str], workers: int) -> dict[Entry, list[list[Point]]]:
    entries = [entry for part in parts for entry in PARTS[part]]
    seeded = sorted((i, k) for k, entry in enumerate(entries) for i in range(entry.seeds))
    jobs = [_job(entries[k], i) for i, k in seeded]
    found: dict[Entry, list[list[Point]]] = {entry: [] for entry in entries}
    for (_, k), points in zip(seeded, ledger.measure("control", run, jobs, workers), strict=True):
        found[entries[k]].append(points)
    return found


def report(workers: int) -> None:
    header = ["task", "method", "steps", "median score", "each seed", "ms a step"]
    whole = results(["mujoco", "sac"], workers)
    bodies = {e: [run[: e.steps // e.every] for run in runs] for e, runs in whole.items()}
    rows = [
        last_scores(*each) for each in sorted(bodies.items(), key=lambda e: BODIES.index(e[0].task))
    ]
    ledger.publish("benchmarks.md", "mujoco", Table(header, rows).markdown())
    curves = [
        Curve(entry.task, entry.method, seed, steps, seconds, scores, None, UNSOLVED)
        for entry, runs in bodies.items()
        for seed, (steps, seconds, scores) in enumerate(np.array(points).T for points in runs)
        if len(steps) > 1
    ]
    plot_curves(curves, "seconds", ledger.DOCS / "images/control-seconds.png")

    long = {entry.task: runs[0][2::3] for entry, runs in whole.items() if entry.longest}
    rows = [[task, *(round(point[2]) for point in points)] for task, points in long.items()]
    steps = [f"{round(point[0], -3):,}" for point in long[BODIES[0]]]
    ledger.publish("benchmarks.md", "long", Table(["task", *steps], rows).markdown())

    rows = [solves(*each) for each in results(["small"], workers).items()]
    small = Table(["task", "goal", "budget", "solved", "median steps", "most steps"], rows)
    ledger.publish("benchmarks.md", "small control", small.markdown())

    rows = []
    for entry, runs in results(["axes"], workers).items():
        rows.append(last_scores(entry, runs))
        for name, rule in fixed_rules(entry).items() if entry.method != OURS else ():
            rows.append([entry.task, name, None, score(entry.task, rule, entry.episodes), "", ""])
    ledger.publish("benchmarks.md", "axes", Table(header, rows).markdown())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument(
        "--only", nargs="+", choices=PARTS, help="measure these, and report nothing"
    )
    arguments = parser.parse_args()
    if arguments.only:
        results(arguments.only, arguments.workers)
    else:
        report(arguments.workers)


if __name__ == "__main__":
    main()
