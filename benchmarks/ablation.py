"""What each half of the Hessian term is worth with the `critic` estimator.

The tables show everything on record, also from earlier calls with other tasks, arms or seeds.
"""

import argparse
import itertools
from collections import defaultdict
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks import ledger
from benchmarks.race import run_ours
from benchmarks.referee import TASKS, as_curve
from vrcpi_torch import Oracle, make_agent
from vrcpi_torch.arrays import Tensors
from vrcpi_torch.data.dataset import Dataset
from vrcpi_torch.data.states import Inputs
from vrcpi_torch.evaluation import evaluate
from vrcpi_torch.oracles.base import greedy
from vrcpi_torch.report.statistics import bootstrap, interquartile_mean
from vrcpi_torch.report.tables import Cell, Table

FIRST_SEED = 700
LOOKS, EPISODES = 4, 8  # evaluations in a run, and episodes in each
ARMS = {
    "shrunk": "algo=vrcpi",
    "clipped": "algo=vrcpi algo.shrink=false",
    "momentum": "algo=momentum",
    "fixed labels": "algo=momentum estimator.relabel=false",
    "CPI": "algo=cpi",
}


class Scored(NamedTuple):
    words: str
    steps: int


SCORED = {
    "CartPole, trees of depth 2": Scored("env=CartPole oracle=tree oracle.depth=2", 6144),
    "Acrobot, trees of depth 3": Scored("env=Acrobot oracle=tree oracle.depth=3", 8192),
    "CartPole, linear": Scored("env=CartPole oracle=benchmarks.ablation:Linear", 4096),
    "CartPole, no velocities": Scored("env=popgym:popgym-PositionOnlyCartPoleEasy-v0", 6144),
    "Hopper": Scored("env=Hopper", 10_240),
}


class Linear(Oracle):
    """Greedy for the gains' least-squares fit."""

    def fit(self, dataset: Dataset) -> Tensors:
        inputs, gains, _ = dataset.sample(1024, self.rng)
        return {"weights": torch.linalg.lstsq(_with_ones(inputs), gains, driver="gelsd").solution}

    def probabilities(self, policy: Tensors, inputs: Inputs) -> Tensor:
        return greedy(_with_ones(inputs) @ policy["weights"], inputs.masks)


def _with_ones(inputs: Inputs) -> Tensor:
    return F.pad(inputs.reals, (0, 1), value=1.0)


def run(task: str, arm: str, seed: int) -> float:
    """For the race's tasks, thousands of steps to solve, or the budget. Else the mean score."""
    if task in TASKS:
        points, _ = run_ours(task, seed, ARMS[arm].split(), whole=False)
        return min(as_curve(task, arm, seed, points).solved_at[0], TASKS[task].budget) / 1000
    words, steps = SCORED[task]
    agent = make_agent(*f"{words} {ARMS[arm]} seed={seed}".split())
    policies = (agent.learn(steps / LOOKS).policy for _ in range(LOOKS))
    return float(np.mean([evaluate(p, None, EPISODES, seed, True).score for p in policies]))


def report() -> None:
    results = defaultdict(list)
    for job, result in ledger.recorded("ablation"):
        results[job["task"], job["arm"]].append(result)

    def cell(task: str, arm: str) -> Cell:
        if not (runs := results[task, arm]):
            return None
        estimate = bootstrap(interquartile_mean, [np.array(runs)])
        return "{:.3g} ({:.3g} to {:.3g})".format(*estimate)

    for name, tasks in {"ablation steps": [*TASKS], "ablation scores": [*SCORED]}.items():
        rows: list[list[Cell]] = [
            [task, len(results[task, "shrunk"]), *(cell(task, arm) for arm in ARMS)]
            for task in tasks
        ]
        ledger.publish("rates.md", name, Table(["task", "seeds", *ARMS], rows).markdown())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--tasks", nargs="+", default=[*TASKS, *SCORED], choices=[*TASKS, *SCORED])
    parser.add_argument("--arms", nargs="+", default=list(ARMS), choices=ARMS)
    arguments = parser.parse_args()
    seeds = range(FIRST_SEED, FIRST_SEED + arguments.seeds)
    jobs: list[ledger.Job] = [
        {"task": task, "arm": arm, "seed": seed}
        for seed, task, arm in itertools.product(seeds, arguments.tasks, arguments.arms)
        if (task, arm) != ("Hopper", "fixed labels")  # those need a table of actions
    ]
    ledger.measure("ablation", run, jobs, arguments.workers)
    report()


if __name__ == "__main__":
    main()
