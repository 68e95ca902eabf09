"""What each part of the default learner is worth, by the referee's rules."""

import argparse

import numpy as np

from benchmarks import ledger
from benchmarks.race import SEEDS, run_ours
from benchmarks.referee import TASKS, Point, as_curve
from vrcpi_torch.report.statistics import Estimate, bootstrap, interquartile_mean
from vrcpi_torch.report.tables import Cell, Table

VARIANTS = ("algo=vrcpi", "algo=momentum", "algo=cpi", "estimator.curiosity=0")


def run(method: str, task: str, seed: int) -> list[Point]:
    return run_ours(task, seed, [method], whole=False)[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--tasks", nargs="+", default=list(TASKS), choices=TASKS)
    arguments, rows = parser.parse_args(), list[list[Cell]]()
    for task in arguments.tasks:
        rows.append([task])
        for method in VARIANTS:
            jobs: list[ledger.Job] = [{"method": method, "task": task, "seed": s} for s in SEEDS]
            results = zip(
                jobs, ledger.measure("ablation", run, jobs, arguments.workers), strict=True
            )
            steps = np.array(
                [as_curve(**job, points=points).solved_at[0] for job, points in results]
            )
            thousands = steps.clip(max=TASKS[task].budget) / 1000
            rows[-1].append(Estimate(*np.round(bootstrap(interquartile_mean, [thousands]), 1)))
    ledger.publish("benchmarks.md", "ablation", Table(["task", *VARIANTS], rows).markdown())


if __name__ == "__main__":
    main()
