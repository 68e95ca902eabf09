"""Wall-clock times of the interfaces, beside Stable-Baselines3's. Run it on an idle machine."""

import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import psutil
import torch

from benchmarks import ledger, peers, race
from vrcpi_torch import VRCPI, Config, load_policy, make_agent
from vrcpi_torch.evaluation import evaluate
from vrcpi_torch.report.tables import Cell, Table

ROOT = Path(__file__).parents[1]
SEEDS = race.SEEDS[:5]
WARM_STEPS = 15_000  # until the mixture has its full size
PARTS = {
    "CartPole": ["", "estimator=trajectory", "estimator=paper", "oracle=tree"],
    "Taxi": ["", "oracle=tabular"],
    "MinAtar": ["", "oracle=mlp"],
}
Rows = Iterator[list[Cell]]


def shown(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"


def timed(action: Callable[[], object], number: int = 1) -> str:
    return shown(median(timeit.repeat(action, number=number, repeat=5)) / number)


def command(*words: object) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, *map(str, words)], cwd=ROOT, check=True, capture_output=True)
    return time.perf_counter() - start


def commands(folder: Path) -> Rows:
    script = "from benchmarks import peers; peers.run('SB3 PPO', 'CartPole', {})"
    ours = [
        command("train.py", "env=CartPole", f"seed={s}", f"run_dir={folder}/{s}") for s in SEEDS
    ]
    theirs = [command("-c", script.format(seed)) for seed in SEEDS]
    yield ["train.py env=CartPole; PPO until solved", shown(median(ours)), shown(median(theirs))]
    yield ["train.py --help", timed(partial(command, "train.py", "--help")), None]


def calls(folder: Path) -> Rows:
    agent, model = VRCPI("CartPole-v1").learn(100_000), peers.build("SB3 PPO", "CartPole", 0)[0]
    for shape, number in {(4,): 1000, (10_000, 4): 3}.items():
        observations = np.random.default_rng(0).normal(size=shape).astype(np.float32)
        predictors = (
            partial(x.predict, observations, deterministic=True) for x in (agent.policy, model)
        )
        yield [
            f"predict, {observations.size // 4:,} at once",
            *(timed(p, number) for p in predictors),
        ]
    path = folder / "full.pt"
    yield ["save, with a full dataset", timed(partial(agent.save, path)), None]
    yield ["VRCPI.load", timed(partial(VRCPI.load, path)), None]
    yield ["load_policy", timed(partial(load_policy, path)), None]
    yield [
        "evaluate, 2 × 20 episodes of 500 steps",
        timed(partial(evaluate, agent.policy, episodes=20)),
        None,
    ]


def parts() -> Rows:
    for env, choices in PARTS.items():
        for choice in choices:
            agent = make_agent(f"env={env}", *choice.split()).learn(WARM_STEPS)
            before, start = agent.env_steps, time.perf_counter()
            agent.learn(WARM_STEPS)
            seconds = (time.perf_counter() - start) / (agent.env_steps - before) * 1000
            yield [f"1,000 steps, env={env} {choice}", shown(seconds), None]


def scale() -> Rows:
    for capacity in (50_000, 500_000):
        agent = VRCPI("CartPole-v1", config=Config().with_values({"algo.capacity": capacity}))
        for mark in (100_000, 1_000_000 if capacity > 50_000 else 300_000):
            agent.learn(mark - 20_000 - agent.env_steps)
            seconds = timeit.timeit(partial(agent.learn, 20_480), number=1) / 20.48
            memory = psutil.Process().memory_info().rss / 2**20
            what = f"1,000 steps near step {mark:,}, capacity {capacity:,}"
            yield [what, f"{shown(seconds)}; process {memory:.0f} MiB", None]


def main() -> None:
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as name:
        rows = [*commands(Path(name)), *calls(Path(name)), *parts(), *scale()]
    ledger.publish("benchmarks.md", "timings", Table(["", "VR-CPI", "SB3 PPO"], rows).markdown())


if __name__ == "__main__":
    main()
