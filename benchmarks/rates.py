"""The true gap against episodes, for CPI, momentum and VR-CPI with both unbiased estimators.

Every method gets the same tuning: random settings with one seed each, read by a quadratic
regression, whose best point for each budget is then run on fresh seeds.
"""

import argparse
import itertools
from typing import Any

import numpy as np

from benchmarks import ledger
from vrcpi_torch import VRCPI, Config
from vrcpi_torch.arrays import Array
from vrcpi_torch.envs.finite import FiniteEnv
from vrcpi_torch.report import figures
from vrcpi_torch.report.statistics import Estimate, bootstrap
from vrcpi_torch.report.tables import Cell, Table
from vrcpi_torch.theory import families
from vrcpi_torch.theory.mdp import FiniteMDP
from vrcpi_torch.tools.truth import Truth

GAMMA, FLOOR = 0.8, 0.1
FAMILIES = ("Garnet", "lock", "corridor")
ALGOS = ("cpi", "momentum", "vrcpi")
BUDGETS = {"paper": [10**3, 10**4, 10**5, 10**6], "trajectory": [10**2, 10**3, 10**4, 10**5]}
TRIALS = (24, 24, 16, 6)  # for each of those budgets
SEEDS = range(100, 110)
# The logarithms of: iterations; η's share of the schedule; and the schedule's length for λ.
BOX = np.log([(8, 256), (0.1, 3), (1 / 8, 32)])
SMALLEST_GAP = 1e-6  # below it, float32 probabilities decide


def make_mdp(family: str, seed: int) -> FiniteMDP:
    if family == "Garnet":
        return families.garnet(seed=seed)
    if family == "corridor":
        return families.aliased_corridor(4)
    return families.combination_lock(length=10, actions=4, seed=seed).but(mu=np.full(10, 0.1))


def run(family: str, estimator: str, algo: str, budget: int, point: list[float], seed: int) -> Any:
    """The local and the global gap after at most `budget` episodes."""
    iterations, step, length = np.exp(point)
    cost = 2 if (estimator, algo) == ("paper", "vrcpi") else 1  # an H-sample is an episode too
    batch = max(1, round(budget / iterations / cost))
    warmup = max(1.0, length)
    sizes = {"samples": batch} if estimator == "paper" else {"episodes": batch, "critic": False}
    config = Config.from_dict(
        {
            "seed": seed,
            "env": {"count": min(batch, 20_000), "restart_options": {"start": "mu"}},
            "estimator": {"name": estimator, **sizes},
            "oracle": {"name": "tabular"},
            "algo": {
                **{"gamma": GAMMA, "floor": FLOOR, "prune": 0, "hessian": algo == "vrcpi"},
                **{"schedule": "global", "warmup": warmup, "eta": min(1.0, step / warmup)},
                "lam": 1 if algo == "cpi" else min(0.99, length),
            },
        }
    )
    agent = VRCPI(lambda: FiniteEnv(make_mdp(family, seed)), config=config)
    agent.learn(np.inf, lambda *_: agent.envs.episodes + batch * cost <= budget)
    truth = Truth.of(agent)
    assert truth is not None
    gaps = truth.gaps(FLOOR)
    if family == "corridor":  # against the best policy of its class, which is one probability
        mdp, chances = truth.mdp, np.linspace(0.4, 0.8, 801)
        gaps["global_gap"] -= min(
            mdp.global_gap(np.tile([1 - p, p], (4, 1)), FLOOR) for p in chances
        )
    return [max(gap, SMALLEST_GAP) for gap in gaps.values()]


def quadratic(x: Array) -> Array:
    terms = np.hstack([np.ones((len(x), 1)), x])
    return np.stack([a * b for a, b in itertools.combinations_with_replacement(terms.T, 2)], 1)


def tuned_points(cell: ledger.Job, workers: int) -> list[list[float]]:
    """For each budget, the point at which the regression expects the least local gap."""
    rng, budgets = np.random.default_rng(0), BUDGETS[cell["estimator"]]

    def placed(units: Array) -> list[float]:
        return [round(float(x), 3) for x in BOX.mean(1) + units * np.ptp(BOX, axis=1) / 2]

    levels = np.repeat(range(len(budgets)), TRIALS)
    units = rng.uniform(-1, 1, (len(levels), len(BOX)))
    jobs = [
        cell | {"budget": budgets[level], "point": placed(unit), "seed": 1000 + trial}
        for trial, (level, unit) in enumerate(zip(levels, units, strict=True))
    ]
    gaps = np.log(ledger.measure("rates", run, jobs, workers))[:, 0]
    design = quadratic(np.column_stack([levels / 1.5 - 1, units]))
    weights = np.linalg.solve(
        design.T @ design + 0.3 * np.eye(design.shape[1]), design.T @ (gaps - gaps.mean())
    )
    grid = np.array(list(itertools.product(np.linspace(-1, 1, 9), repeat=len(BOX))))
    expected = (
        quadratic(np.insert(grid, 0, level / 1.5 - 1, axis=1)) @ weights
        for level in range(len(budgets))
    )
    return [placed(grid[values.argmin()]) for values in expected]


def slope(budgets: list[int], gaps: Array) -> Estimate:
    """Of the logarithm of the mean gap, with seeds drawn again. `gaps` is (budgets, seeds)."""
    x = np.log(budgets) - np.log(budgets).mean()
    return bootstrap(lambda g: np.tensordot(x, np.log(g.mean(-1)), 1) / (x @ x), [gaps])


def episodes_to_reach(goal: float, budgets: list[int], gaps: Array) -> float:
    """By interpolation on log axes. NaN if the budgets do not bracket the goal."""
    curve = -np.log(np.minimum.accumulate(gaps.mean(-1)))
    return float(np.exp(np.interp(-np.log(goal), curve, np.log(budgets), np.nan, np.nan)))


def report(results: dict[tuple[str, str, str], Array]) -> None:
    """`results` holds (2, budgets, seeds) gaps: local, then global."""
    panels = list(itertools.product(BUDGETS, FAMILIES))
    for kind, name in enumerate(("local", "global")):
        figure, grid = figures.panels(len(panels), columns=len(FAMILIES))
        for axes, (estimator, family) in zip(grid, panels, strict=True):
            for index, algo in enumerate(ALGOS):
                estimate = bootstrap(lambda g: g.mean(-1), [results[family, estimator, algo][kind]])
                figures.band(axes, BUDGETS[estimator], estimate, algo, index)
            axes.set(title=f"{family}, estimator={estimator}", xscale="log", yscale="log")
            axes.set(xlabel="episodes", ylabel=f"mean {name} gap")
        figures.save(figure, ledger.DOCS / f"images/rates-{name}.png")

    rows: list[list[Cell]] = []
    for (estimator, family), algo in itertools.product(panels, ALGOS):
        budgets, gaps = BUDGETS[estimator], results[family, estimator, algo]
        ours = results[family, estimator, "vrcpi"][0]
        goal = max(gaps[0, -1].mean(), ours[-1].mean())
        ratio = episodes_to_reach(goal, budgets, gaps[0]) / episodes_to_reach(goal, budgets, ours)
        slopes = [Estimate(*np.round(slope(budgets, each), 2)) for each in gaps]
        shown = None if algo == "vrcpi" else float(f"{ratio:.2g}")
        rows.append([estimator, family, algo, *slopes, float(f"{gaps[0, -1].mean():.2g}"), shown])
    header = ["estimator", "MDP", "algo", "local slope", "global slope", "last local gap"]
    ledger.publish("rates.md", "slopes", Table([*header, "episodes ÷ VR-CPI's"], rows).markdown())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=2)
    workers, results = parser.parse_args().workers, {}
    for family, estimator, algo in itertools.product(FAMILIES, BUDGETS, ALGOS):
        cell = {"family": family, "estimator": estimator, "algo": algo}
        jobs = [
            cell | {"budget": budget, "point": point, "seed": seed}
            for budget, point in zip(BUDGETS[estimator], tuned_points(cell, workers), strict=True)
            for seed in SEEDS
        ]
        gaps = np.reshape(ledger.measure("rates", run, jobs, workers), (-1, len(SEEDS), 2))
        results[family, estimator, algo] = gaps.transpose(2, 0, 1)
    report(results)


if __name__ == "__main__":
    main()
