"""Steps a second with `preset=fast`, against Stable-Baselines3's PPO on as many environments."""

import argparse
import time

import numpy as np
import torch

from benchmarks import ledger, peers
from benchmarks.race import SEEDS, run_ours
from benchmarks.referee import TASKS, Point, as_curve
from vrcpi_torch.cli.compose import compose_config
from vrcpi_torch.report.tables import Cell, Table

PPO_STEPS = 2**16


def run_fast(task: str, seed: int) -> list[Point]:
    return run_ours(task, seed, ["preset=fast"], whole=False)[0]


def ppo_rate(task: str) -> float:
    torch.set_num_threads(1)
    model, _ = peers.build("SB3 PPO", task, 0, n_envs=compose_config({"preset": "fast"}).env.count)
    start = time.process_time()
    model.learn(PPO_STEPS)
    return float(model.num_timesteps / (time.process_time() - start))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--seeds", type=int, default=5)
    arguments, rows = parser.parse_args(), list[list[Cell]]()
    workers, seeds = arguments.workers, SEEDS[: arguments.seeds]
    for task in TASKS:
        jobs: list[ledger.Job] = [{"task": task, "seed": seed} for seed in seeds]
        runs = ledger.measure("throughput", run_fast, jobs, workers)
        [theirs] = ledger.measure("throughput", ppo_rate, [{"task": task}], workers)
        ours = np.median([points[-1][0] / points[-1][1] for points in runs])
        at = np.array([as_curve(task, "fast", 0, points).solved_at for points in runs])
        rates: list[Cell] = [round(ours, -2), round(theirs, -2), f"{ours / theirs:.1f}"]
        steps, seconds = np.median(at, axis=0)
        solved = f"{np.isfinite(at[:, 0]).sum()} of {len(runs)}"
        rows.append([task, *rates, solved, steps, float(f"{seconds:.2g}")])
    header = ["task", "steps a second", "SB3 PPO's", "ratio", "solved", "steps", "seconds"]
    ledger.publish("timings.md", "throughput", Table(header, rows).markdown())


if __name__ == "__main__":
    main()
