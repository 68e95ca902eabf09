"""The defaults on hard tasks of several kinds, beside PPO or RecurrentPPO. Needs the `bench` extra.

The rule for a solve is the referee's. Every contestant is scored through its own `predict`.
"""

import argparse
import itertools
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces, wrappers
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from benchmarks import ledger, own_tasks, referee, suites
from benchmarks.presets import exact_return
from benchmarks.race import OURS
from benchmarks.referee import Point, Task, solving_point
from vrcpi_torch import VRCPI
from vrcpi_torch.report.curves import UNSOLVED
from vrcpi_torch.report.tables import Cell, Table

FIRST_SEED = 700
PERFECT = 1 - 1e-6  # POPGym's rewards add up to 1 only with rounding
SEEDS = {OURS: 5, "SB3 PPO": 1}


class Row(NamedTuple):
    table: str  # its markers' name in a page of the docs, as page#name
    task: Task
    seeds: dict[str, int] = SEEDS  # how many, for each contestant
    memory: bool = False
    episodes: int = 20  # of an evaluation. With 0, ours is scored exactly from the transitions.

    @property
    def whole(self) -> bool:
        """Whether it runs to its budget, for a score instead of a time to solve."""
        return self.table == LAST


SOLVED, LAST = "exploration.md#solved", "exploration.md#last"


def remembering(task: Task, table: str = "memory", **peers: int) -> Row:
    return Row(f"memory.md#{table}", task, {OURS: 5, **peers}, memory=True)


def popgym(name: str, threshold: float, interval: int, budget: int) -> Row:
    return remembering(Task(f"popgym-{name}-v0", threshold, interval, budget))


def to_solve(name: str, threshold: float, budget: int, **others: Any) -> Row:
    return Row(SOLVED, Task(name, threshold, 10_240, budget), **others)


def to_score(name: str, episodes: int) -> Row:
    return Row(LAST, Task(name, np.inf, 102_400, 102_400), episodes=episodes)


ROWS = {
    "CartPoleNoVel": remembering(Task("CartPoleNoVel", 475, 1024, 30_000), RecurrentPPO=3),
    **{
        name: popgym(name, PERFECT, 1024, 30_000)
        for name in ("RepeatPreviousEasy", "RepeatFirstEasy", "PositionOnlyCartPoleEasy")
    },
    "RepeatPreviousMedium": popgym("RepeatPreviousMedium", 0.79, 4096, 500_000),
    "CountRecallEasy": popgym("CountRecallEasy", 0.51, 8192, 500_000),
    **{name: remembering(task, "needless") for name, task in referee.TASKS.items()},
    "DeepSea 30": to_solve("bsuite deep_sea 30", 0.9, 150_000, episodes=1),
    "stochastic DeepSea 20": to_solve("bsuite deep_sea_stochastic 20", 0.25, 100_000, episodes=200),
    "cartpole_swingup": to_solve("bsuite cartpole_swingup", 100, 300_000, episodes=3),
    "lock of 30 steps": to_solve("lock", 1, 150_000, episodes=1),
    "DoorKey-8x8, with memory": to_solve("MiniGrid-DoorKey-8x8-v0", 0.9, 150_000, memory=True),
    "LavaCrossingS9N1": to_solve("MiniGrid-LavaCrossingS9N1-v0", 0.9, 300_000),
    "umbrella": to_solve("bsuite umbrella", 0.95, 200_000, episodes=200),
    "discounting_chain": to_solve("bsuite discounting_chain", 1.09, 200_000, episodes=1),
    "RepeatPrevious, 4 frames": to_score("stacked RepeatPrevious", 50),
    "Taxi": to_score("Taxi-v4", 0),
    "FrozenLake8x8": to_score("FrozenLake8x8-v1", 0),
    **{name: to_score(name, 20_000 // kind.limit) for name, kind in own_tasks.TASKS.items()},
}


class Player(NamedTuple):
    predict: Callable[..., tuple[Any, Any]]
    make: Callable[[], suites.Env]
    agent: VRCPI | None = None


Contestant = Iterator[Player]  # it yields after set-up, and then after each stretch of steps


def ours(row: Row, seed: int, stretch: int) -> Contestant:
    make = partial(suites.make, row.task.id, seed)
    VRCPI(make, memory=row.memory).learn(1)  # first calls into torch are set-up too
    agent = VRCPI(make, seed=seed, memory=row.memory)
    while True:
        yield Player(agent.policy.predict, make, agent)
        agent.learn(stretch)


def ppo(row: Row, seed: int, stretch: int) -> Contestant:
    """With SB3's defaults, on as many environments as ours."""

    def make() -> suites.Env:
        return wrappers.FlattenObservation(suites.make(row.task.id, seed))

    model = PPO("MlpPolicy", make_vec_env(make, 8, seed), n_steps=256, seed=seed, device="cpu")
    while True:
        yield Player(model.predict, make)
        model.learn(stretch, reset_num_timesteps=False)


def recurrent_ppo(row: Row, seed: int, stretch: int) -> Contestant:
    """With the Zoo's settings for CartPoleNoVel-v1, whose rates fall to 0 over 100,000 steps."""
    from sb3_contrib import RecurrentPPO

    def predict(observations: Any, state: Any, deterministic: bool) -> tuple[Any, Any]:
        return model.predict(scaled.normalize_obs(observations), state, None, deterministic)

    make = partial(suites.make, row.task.id)
    scaled = VecNormalize(make_vec_env(make, 8, seed), gamma=0.98)
    network = {"ortho_init": False, "activation_fn": torch.nn.ReLU, "lstm_hidden_size": 64}
    settings: dict[str, Any] = {"n_steps": 32, "batch_size": 256, "n_epochs": 20, "gamma": 0.98}
    settings |= {"gae_lambda": 0.8, "policy_kwargs": network | {"net_arch": [64]}, "seed": seed}
    model = RecurrentPPO("MlpLstmPolicy", scaled, device="cpu", **settings)
    model.lr_schedule = lambda _: 1e-3 * (1 - model.num_timesteps / 100_000)
    model.clip_range = lambda _: 0.2 * (1 - model.num_timesteps / 100_000)
    while True:
        yield Player(predict, make)
        model.learn(stretch, reset_num_timesteps=False)


CONTESTANTS = {OURS: ours, "SB3 PPO": ppo, "RecurrentPPO": recurrent_ppo}


def score(player: Player, row: Row, seed: int) -> float:
    if not row.episodes and player.agent:
        return exact_return(row.task.id, player.agent.policy)
    envs = [player.make() for _ in range(row.episodes or 500)]
    seen = [env.reset(seed=seed + i)[0] for i, env in enumerate(envs)]
    running, totals, state = set(range(len(envs))), np.zeros(len(envs)), None
    while running:
        is_dict = isinstance(envs[0].observation_space, spaces.Dict)
        batch = {k: np.stack([x[k] for x in seen]) for k in seen[0]} if is_dict else np.stack(seen)
        actions, state = player.predict(batch, state, deterministic=True)
        for i in sorted(running):
            seen[i], reward, terminated, truncated, info = envs[i].step(actions[i])
            totals[i] = info.get("score", totals[i] + float(reward))
            running -= {i} if terminated or truncated else set()
    return float(totals.mean())


def run(name: str, method: str, seed: int) -> list[Point]:
    row, points, seconds = ROWS[name], list[Point](), 0.0
    task, stretch = row.task, row.task.interval // row.task.looks
    contestant = CONTESTANTS[method](row, seed, stretch)
    next(contestant)
    for steps in itertools.count(stretch, stretch):
        began = time.process_time()
        player = next(contestant)
        seconds += time.process_time() - began
        points.append((steps, seconds, score(player, row, steps)))
        solved = solving_point(points, task)
        pending = points[-1][2] >= task.threshold and steps < task.budget + task.interval
        if steps >= task.budget if row.whole else solved or (steps >= task.budget and not pending):
            break
    return points


def best_known(row: Row) -> float:
    """The best possible score, or that of a good rule."""
    if row.task.id in own_tasks.TASKS:
        return own_tasks.by_rule(row.task.id)
    return 1.0 if row.episodes else exact_return(row.task.id, None)


def cells(row: Row, runs: list[list[Point]]) -> dict[str, Cell]:
    """Unsolved seeds count in the medians."""
    if row.whole:
        last = [float(f"{points[-1][2]:.3g}") for points in runs]
        return {"seeds": len(runs), "median": float(np.median(last)), "worst seed": min(last)}
    at = np.array([(solving_point(points, row.task) or UNSOLVED)[:2] for points in runs])
    steps, seconds = np.median(at, axis=0)
    return {
        "solved": f"{np.isfinite(at[:, 0]).sum()} of {len(runs)}",
        "steps": steps,
        "slowest seed": at[:, 0].max(),
        "seconds": float(f"{seconds:.3g}"),
    }


def report() -> None:
    """Everything on record."""
    tables: dict[str, list[dict[str, Cell]]] = {}
    records = ledger.recorded("breadth")
    for name, row in ROWS.items():
        for method in row.seeds:
            if runs := [p for job, p in records if (job["name"], job["method"]) == (name, method)]:
                title, goal = (
                    ("best known", best_known(row)) if row.whole else ("return", row.task.threshold)
                )
                line = {"task": name, title: f"{goal:.3g}", "method": method, **cells(row, runs)}
                tables.setdefault(row.table, []).append(line)
    for place, lines in tables.items():
        page, name = place.split("#")
        table = Table(list(lines[0]), [list(line.values()) for line in lines])
        ledger.publish(page, name, table.markdown())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--tasks", nargs="+", default=list(ROWS), choices=ROWS)
    parser.add_argument("--methods", nargs="+", default=list(CONTESTANTS), choices=CONTESTANTS)
    parser.add_argument("--seeds", type=int, help="at most this many for each contestant")
    arguments = parser.parse_args()
    jobs: list[ledger.Job] = [
        {"name": name, "method": method, "seed": seed}
        for name in arguments.tasks
        for method, count in ROWS[name].seeds.items()
        for seed in range(FIRST_SEED, FIRST_SEED + count)[: arguments.seeds]
        if method in arguments.methods
    ]
    ledger.measure("breadth", run, jobs, arguments.workers)
    report()


if __name__ == "__main__":
    main()
