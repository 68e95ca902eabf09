"""Vector environments: the speed of Gymnasium's native CartPole, and Connect Four by self-play."""

import argparse
import runpy
import time
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from benchmarks import ledger
from benchmarks.referee import TASKS, Point, Referee, as_curve
from vrcpi_torch import make_agent
from vrcpi_torch.evaluation import evaluate
from vrcpi_torch.report.tables import Cell, Table

PAGE = "own-simulators.md"
SEEDS = range(700, 705)
COUNTS = 128, 256, 512  # the first is the preset's
BUDGET = 400_000
GAMES = 1000
EXAMPLE = Path(__file__).parents[1] / "examples/connect_four.py"


def cart_pole(count: int, native: bool, seed: int) -> list[Point]:
    words = "env=CartPole", "preset=fast", f"env.count={count}", f"seed={seed}"
    make_agent(*words[:2]).learn(1)  # first calls into torch are set-up too
    agent = make_agent(*words, env=gymnasium.make_vec("CartPole-v1", count) if native else None)

    def act(observations: Any) -> Any:
        return agent.policy.predict(observations, deterministic=True)[0]

    def watch(*_: object) -> bool:
        referee.watch(agent.env_steps, act)
        return not referee.solved

    referee = Referee(TASKS["CartPole"])
    agent.learn(BUDGET, watch)
    return referee.points


def self_play(seed: int) -> dict[str, Any]:
    example, began = runpy.run_path(str(EXAMPLE)), time.process_time()
    policy = example["learn"](example["STEPS"], seed).policy
    seconds = time.process_time() - began
    games = example["ConnectFour"](GAMES, example["win_or_block"])
    returns = np.array(evaluate(policy, games, GAMES, seed).greedy.returns)
    return {"seconds": seconds, "won": np.mean(returns > 0), "lost": np.mean(returns < 0)}


def speed_table(workers: int) -> Table:
    rows: list[list[Cell]] = []
    for count in COUNTS:
        jobs = [
            {"count": count, "native": n, "seed": seed} for seed in SEEDS for n in (False, True)
        ]
        runs = ledger.measure("native", cart_pole, jobs, workers)
        kinds = {"single": runs[::2], "native": runs[1::2]}
        rates = {k: np.median([run[-1][0] / run[-1][1] for run in own]) for k, own in kinds.items()}
        for kind, own in kinds.items():
            at = np.array([as_curve("CartPole", kind, 0, points).solved_at for points in own])
            steps, seconds = np.median(at, axis=0)
            speed: list[Cell] = [round(rates[kind], -2), f"{rates[kind] / rates['single']:.1f}"]
            solved = f"{np.isfinite(at[:, 0]).sum()} of {len(own)}"
            rows.append([count, kind, *speed, solved, steps, float(f"{seconds:.2g}")])
    header = ["N", "environments", "steps a second", "ratio", "solved", "steps", "seconds"]
    return Table(header, rows)


def self_play_table(workers: int) -> Table:
    runs = ledger.measure("self_play", self_play, [{"seed": seed} for seed in SEEDS], workers)
    rows: list[list[Cell]] = [
        [str(seed), f"{run['won']:.1%}", f"{run['lost']:.1%}", round(run["seconds"])]
        for seed, run in zip(SEEDS, runs, strict=True)
    ]
    return Table(["seed", "won", "lost", "CPU seconds"], rows)


def main() -> None:
    tables = {"native": speed_table, "self-play": self_play_table}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--tables", nargs="+", default=list(tables), choices=tables)
    arguments = parser.parse_args()
    for name in arguments.tables:
        ledger.publish(PAGE, name, tables[name](arguments.workers).markdown())


if __name__ == "__main__":
    main()
