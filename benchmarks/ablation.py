"""What the variance reduction and the bonus are worth, by the referee's rules."""

import argparse
from collections.abc import Sequence
from typing import Any, NamedTuple, SupportsFloat

import gymnasium
import numpy as np

from benchmarks import ledger
from benchmarks.race import SEEDS, run_ours
from benchmarks.referee import TASKS, as_curve
from vrcpi_torch.arrays import Array
from vrcpi_torch.config import AlgoConfig
from vrcpi_torch.report.statistics import Estimate, bootstrap, interquartile_mean
from vrcpi_torch.report.tables import Cell, Table

ALGOS = ("algo=vrcpi", "algo=momentum", "algo=cpi")
NO_BONUS = "estimator.curiosity=0"
TUNING_SEEDS = range(1000, 1003)


class NoisyRewards(gymnasium.RewardWrapper[Any, Any]):
    def reward(self, reward: SupportsFloat) -> float:
        return float(reward) + self.np_random.standard_normal()


class Condition(NamedTuple):
    tasks: Sequence[str]
    eta: float  # each algorithm chooses from half of it, it, and twice it
    words: str = ""


CONDITIONS = {
    "defaults": Condition(list(TASKS), AlgoConfig.eta),
    "small batches": Condition(
        ["CartPole", "Acrobot"],
        AlgoConfig.eta / 4,
        "estimator.block=4 estimator.updates=4 estimator.rounds=1 estimator.lr_halved_after=640 "
        "algo.lam=0.02 oracle.updates=1 oracle.lr_halved_after=960 oracle.tau_cools_over=1600",
    ),
    "noisy rewards": Condition(
        ["CartPole", "Acrobot"], AlgoConfig.eta, "env.wrappers=[benchmarks.ablation:NoisyRewards]"
    ),
}


def run(words: str, task: str, seed: int) -> float:
    """Thousands of steps to solve, or the budget."""
    points, _ = run_ours(task, seed, words.split(), whole=False)
    return min(as_curve(task, words, seed, points).solved_at[0], TASKS[task].budget) / 1000


def measured(words: str, tasks: Sequence[str], seeds: range, workers: int) -> Array:
    jobs = [{"words": words, "task": task, "seed": seed} for task in tasks for seed in seeds]
    return np.reshape(ledger.measure("ablation", run, jobs, workers), (len(tasks), len(seeds)))


def tuned_eta(algo: str, condition: Condition, workers: int) -> float:
    def log_steps(eta: float) -> float:
        words = f"{condition.words} {algo} algo.eta={eta}"
        return float(np.log(measured(words, condition.tasks, TUNING_SEEDS, workers)).mean())

    return min((condition.eta * factor for factor in (1, 0.5, 2)), key=log_steps)


def rows_of(name: str, workers: int) -> list[list[Cell]]:
    condition = CONDITIONS[name]
    etas = [tuned_eta(algo, condition, workers) for algo in ALGOS]
    variants = [f"{algo} algo.eta={eta}" for algo, eta in zip(ALGOS, etas, strict=True)]
    variants += [f"{variants[0]} {NO_BONUS}"] * (name == "defaults")
    columns = [
        measured(f"{condition.words} {variant}", condition.tasks, SEEDS, workers)
        for variant in variants
    ]
    rows: list[list[Cell]] = [[f"With {name}:", *(f"η = {eta:g}" for eta in etas)]]
    for task, *cells in zip(condition.tasks, *columns, strict=True):
        estimates = (Estimate(*np.round(bootstrap(interquartile_mean, [c]), 1)) for c in cells)
        rows.append([task, *estimates])
    return [row + [None] * (2 + len(ALGOS) - len(row)) for row in rows]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=2)
    workers = parser.parse_args().workers
    rows = [row for name in CONDITIONS for row in rows_of(name, workers)]
    ledger.publish("benchmarks.md", "ablation", Table(["", *ALGOS, NO_BONUS], rows).markdown())


if __name__ == "__main__":
    main()
