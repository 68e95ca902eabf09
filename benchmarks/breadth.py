"""The defaults on hard tasks of several kinds. Needs the `bench` extra, and POPGym.

The rule for a solve is the referee's. Every contestant is scored through its own `predict`.
"""

import argparse
import itertools
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import gymnasium
import numpy as np
import torch
from gymnasium.wrappers import TransformObservation
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

from benchmarks import ledger, referee
from benchmarks.race import OURS
from benchmarks.referee import Point, Task, solving_point
from vrcpi_torch import VRCPI
from vrcpi_torch.report.curves import UNSOLVED
from vrcpi_torch.report.tables import Cell, Table

FIRST_SEED = 700
EPISODES = 20
PERFECT = 1 - 1e-6  # POPGym's rewards add up to 1 only with rounding


class Row(NamedTuple):
    table: str  # its markers' name in a page of the docs, as page#name
    task: Task
    seeds: dict[str, int]  # how many, for each contestant
    keywords: dict[str, Any]  # of `VRCPI`


def remembering(task: Task, seeds: int = 5, **peers: int) -> Row:
    return Row("memory.md#memory", task, {OURS: seeds, **peers}, {"memory": True})


def popgym(name: str, threshold: float, interval: int, budget: int) -> Task:
    return Task(f"popgym:popgym-{name}-v0", threshold, interval, budget)


ROWS = {
    "CartPoleNoVel": remembering(Task("CartPoleNoVel-v1", 475, 1024, 30_000), RecurrentPPO=3),
    **{
        name: remembering(popgym(name, PERFECT, 1024, 30_000))
        for name in ("RepeatPreviousEasy", "RepeatFirstEasy", "PositionOnlyCartPoleEasy")
    },
    "RepeatPreviousMedium": remembering(popgym("RepeatPreviousMedium", 0.79, 4096, 500_000)),
    "CountRecallEasy": remembering(popgym("CountRecallEasy", 0.51, 8192, 500_000), seeds=3),
    **{
        name: remembering(task)._replace(table="memory.md#needless")
        for name, task in referee.TASKS.items()
    },
}


def _without_velocities() -> gymnasium.Env[Any, Any]:
    """As RL Baselines3 Zoo hides them."""
    env = gymnasium.make("CartPole-v1")
    return TransformObservation(env, lambda seen: seen * np.array([1, 0, 1, 0], "f4"), None)


def make(env_id: str) -> gymnasium.Env[Any, Any]:
    return _without_velocities() if env_id == "CartPoleNoVel-v1" else gymnasium.make(env_id)


# It yields after set-up, and then after each stretch of so many steps: what has `predict`, and the
# view of an environment that this needs.
Contestant = Iterator[tuple[Any, Callable[[VecEnv], VecEnv]]]


def ours(row: Row, seed: int, stretch: int) -> Contestant:
    env = partial(make, row.task.id)
    VRCPI(env, **row.keywords).learn(1)  # first calls into torch are set-up too
    agent = VRCPI(env, seed=seed, **row.keywords)
    while True:
        yield agent.policy, lambda envs: envs
        agent.learn(stretch)


def recurrent_ppo(row: Row, seed: int, stretch: int) -> Contestant:
    """With the Zoo's settings for CartPoleNoVel-v1, whose rates fall to 0 over 100,000 steps."""
    from sb3_contrib import RecurrentPPO

    def seen(envs: VecEnv) -> VecEnv:
        view = VecNormalize(envs, training=False, norm_reward=False)
        view.obs_rms = scaled.obs_rms
        return view

    scaled = VecNormalize(make_vec_env(partial(make, row.task.id), 8, seed), gamma=0.98)
    network = {"ortho_init": False, "activation_fn": torch.nn.ReLU, "lstm_hidden_size": 64}
    settings: dict[str, Any] = {"n_steps": 32, "batch_size": 256, "n_epochs": 20, "gamma": 0.98}
    settings |= {"gae_lambda": 0.8, "policy_kwargs": network | {"net_arch": [64]}, "seed": seed}
    model = RecurrentPPO("MlpLstmPolicy", scaled, device="cpu", **settings)
    model.lr_schedule = lambda _: 1e-3 * (1 - model.num_timesteps / 100_000)
    model.clip_range = lambda _: 0.2 * (1 - model.num_timesteps / 100_000)
    while True:
        yield model, seen
        model.learn(stretch, reset_num_timesteps=False)


CONTESTANTS = {OURS: ours, "RecurrentPPO": recurrent_ppo}


def run(name: str, method: str, seed: int) -> list[Point]:
    row, points, seconds = ROWS[name], list[Point](), 0.0
    task, stretch = row.task, row.task.interval // row.task.looks
    contestant = CONTESTANTS[method](row, seed, stretch)
    next(contestant)
    for steps in itertools.count(stretch, stretch):
        began = time.process_time()
        player, view = next(contestant)
        seconds += time.process_time() - began
        envs = view(make_vec_env(partial(make, task.id), EPISODES, steps))
        points.append((steps, seconds, float(np.mean(evaluate_policy(player, envs, EPISODES)[0]))))
        if steps >= task.budget or solving_point(points, task):
            break
    return points


def report() -> None:
    """Everything on record. Unsolved seeds count in the medians."""
    tables: dict[str, list[list[Cell]]] = {}
    for name, row in ROWS.items():
        for method in row.seeds:
            runs = [
                p
                for job, p in ledger.recorded("breadth")
                if (job["name"], job["method"]) == (name, method)
            ]
            if not runs:
                continue
            at = np.array([(solving_point(points, row.task) or UNSOLVED)[:2] for points in runs])
            (steps, seconds), solved = np.median(at, axis=0), np.isfinite(at[:, 0]).sum()
            cells: list[Cell] = [
                name,
                f"{row.task.threshold:.3g}",
                method,
                f"{solved} of {len(runs)}",
            ]
            tables.setdefault(row.table, []).append(
                [*cells, steps, at[:, 0].max(), float(f"{seconds:.3g}")]
            )
    header = ["task", "return", "method", "solved", "steps", "slowest seed", "seconds"]
    for place, rows in tables.items():
        page, name = place.split("#")
        ledger.publish(page, name, Table(header, rows).markdown())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--tasks", nargs="+", default=list(ROWS), choices=ROWS)
    parser.add_argument("--seeds", type=int, help="at most this many for each contestant")
    arguments = parser.parse_args()
    jobs: list[ledger.Job] = [
        {"name": name, "method": method, "seed": seed}
        for name in arguments.tasks
        for method, count in ROWS[name].seeds.items()
        for seed in range(FIRST_SEED, FIRST_SEED + count)[: arguments.seeds]
    ]
    ledger.measure("breadth", run, jobs, arguments.workers)
    report()


if __name__ == "__main__":
    main()
