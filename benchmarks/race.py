"""Steps and CPU seconds to solve four tasks, against tuned PPO and DQN. Needs the `bench` extra."""

import argparse
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from benchmarks import ledger
from benchmarks.referee import TASKS, Point, Referee, as_curve, mean_return
from vrcpi_torch import make_agent
from vrcpi_torch.report.curves import Curve, grouped
from vrcpi_torch.report.figures import plot_curves
from vrcpi_torch.report.tables import Cell, Table

OURS = "VR-CPI"
PEERS = ("SB3 PPO", "SB3 DQN", "SBX PPO", "SBX DQN")
SEEDS = range(600, 610)  # no setting was chosen by its result on these
PEER_SEEDS = range(100, 120)
FEW, QUICK = 3, 60  # a peer gets all seeds if the median of its first few solves in these seconds


def run(method: str, task: str, seed: int) -> dict[str, Any]:
    if method != OURS:
        from benchmarks import peers

        return {"points": peers.run(method, task, seed)}
    points, last = run_ours(task, seed, [], whole=True)
    return {"points": points, "last": last}


def run_ours(task: str, seed: int, words: list[str], whole: bool) -> tuple[list[Point], float]:
    """With `whole`, go on to the preset's budget, and score the last policy on 100 episodes."""
    make_agent(f"env={task}", *words).learn(1)  # first calls into torch are set-up too
    agent = make_agent(f"env={task}", f"seed={seed}", *words)

    def act(observations: Any) -> Any:
        return agent.policy.predict(observations, deterministic=True)[0]

    def watch(*_: object) -> bool:
        referee.watch(agent.env_steps, act)
        return not referee.solved or (whole and agent.env_steps < agent.config.steps)

    referee = Referee(TASKS[task])
    agent.learn(TASKS[task].budget, watch)
    return referee.points, mean_return(TASKS[task].id, act, 100, seed) if whole else np.nan


def race_table(curves: Sequence[Curve]) -> Table:
    rows: list[list[Cell]] = []
    for task, methods in grouped(curves).items():
        ours = np.median([run.solved_at for run in methods[OURS]], axis=0)
        for method, runs in methods.items():
            at = np.array([run.solved_at for run in runs])
            medians = np.median(at, axis=0)
            ratios = [f"{r:.1f}" if method != OURS and r < np.inf else "" for r in medians / ours]
            solved = f"{np.isfinite(at[:, 0]).sum()} of {len(runs)}"
            rows.append([task, method, solved, medians[0], float(f"{medians[1]:.3g}"), *ratios])
    return Table(
        ["task", "method", "solved", "steps", "seconds", "steps ÷ ours", "time ÷ ours"], rows
    )


def steadiness_table(runs: Sequence[tuple[Curve, float]]) -> Table:
    rows: list[list[Cell]] = []
    for task in dict.fromkeys(curve.task for curve, _ in runs):
        curves, lasts = zip(*(run for run in runs if run[0].task == task), strict=True)
        steps, threshold = [curve.solved_at[0] for curve in curves], TASKS[task].threshold
        wait = TASKS[task].interval
        later = np.concatenate([c.scores[c.steps > c.solved_at[0] + wait] for c in curves])
        rows.append(
            [
                *(
                    task,
                    f"{max(steps) / np.median(steps):.1f}",
                    f"{np.mean(later >= threshold):.0%}",
                ),
                *(
                    float(np.median(lasts)),
                    min(lasts),
                    f"{np.sum(np.array(lasts) >= threshold)} of {len(lasts)}",
                ),
            ]
        )
    header = ["task", "slowest seed ÷ median", "later evaluations solved"]
    return Table([*header, "last policy: median", "worst", "solved"], rows)


def measure(method: str, task: str, workers: int) -> None:
    def curves(seeds: range) -> list[Curve]:
        jobs: list[ledger.Job] = [{"method": method, "task": task, "seed": seed} for seed in seeds]
        results = zip(seeds, ledger.measure("race", run, jobs, workers), strict=True)
        return [as_curve(task, method, seed, result["points"]) for seed, result in results]

    if method == OURS:
        curves(SEEDS)
    elif np.median([curve.solved_at[1] for curve in curves(PEER_SEEDS[:FEW])]) <= QUICK:
        curves(PEER_SEEDS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--methods", nargs="+", default=[OURS, *PEERS], choices=[OURS, *PEERS])
    parser.add_argument("--tasks", nargs="+", default=list(TASKS), choices=TASKS)
    arguments = parser.parse_args()
    for task, method in itertools.product(arguments.tasks, arguments.methods):
        measure(method, task, arguments.workers)
    if OURS in arguments.methods:
        report()


def report() -> None:
    """Everything on record, also from earlier calls with other methods or tasks."""
    order = [*TASKS, OURS, *PEERS].index
    runs = [
        (as_curve(**job, points=result["points"]), result)
        for job, result in ledger.recorded("race")
    ]
    runs.sort(key=lambda run: (order(run[0].task), order(run[0].method)))
    ours = [(curve, result["last"]) for curve, result in runs if curve.method == OURS]
    curves = [curve for curve, _ in runs if any(curve.task == each.task for each, _ in ours)]
    ledger.publish("benchmarks.md", "race", race_table(curves).markdown())
    ledger.publish("benchmarks.md", "steadiness", steadiness_table(ours).markdown())
    for against in ("steps", "seconds"):
        plot_curves(curves, against, ledger.DOCS / f"images/race-{against}.png", log=True)
    headline = [c for c in curves if c.task in list(TASKS)[:2] and c.method in (OURS, PEERS[0])]
    plot_curves(headline, "steps", ledger.DOCS / "images/learning.png")


if __name__ == "__main__":
    main()
