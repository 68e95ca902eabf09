"""The true gap against episodes, for CPI, momentum, and the Hessian term in full and shrunk.

Each method is tuned one setting at a time, and then run on fresh MDPs.
"""

import argparse
import itertools
import math

import numpy as np

from benchmarks import ledger
from benchmarks.rate_runs import FAMILIES, SHARES, STUDIES, run
from vrcpi_torch.arrays import Array
from vrcpi_torch.report import figures
from vrcpi_torch.report.statistics import Estimate, bootstrap
from vrcpi_torch.report.tables import Cell, Table

ALIASED = ("corridor", "aliased Garnet")
METHODS = ("CPI", "momentum", "full", "shrunk")
FIRST_SEED, TUNING_SEED, FINAL_SEED = 700, 1000, 1100
# η_t is about a step times (1 + ln t)/t. Tuning begins with the first. Where π* is deterministic,
# larger steps are better.
STEPS = {name: (0.4, 0.15, 1.0) if name in ALIASED else (1.0, 0.4, 2.5) for name in FAMILIES}
LENGTHS = (1 / 4, 1, 4, 16)  # the same for λ_t
PANELS = [(name, family) for name, study in STUDIES.items() for family in study.families]
Case = tuple[str, str, str]  # a study, a family and a method


def trial(job: ledger.Job, final: bool) -> ledger.Job:
    plan = STUDIES[job["study"]]
    seed, count = (FINAL_SEED, plan.final_on) if final else (TUNING_SEED, plan.tuned_on)
    share = 1 if job["method"] == "CPI" else plan.tuned_for
    return job | {"seed": seed, "count": count, "share": share}


def best_of(
    choices: dict[Case, list[ledger.Job]], workers: int, final: bool = False
) -> dict[Case, ledger.Job]:
    """For each case, the job whose last two local gaps are least on the tuning seeds."""
    jobs = [trial(job, final) for each in choices.values() for job in each]
    results = iter(ledger.measure("rates", run, jobs, workers))

    def loss() -> float:
        return float(np.log(np.mean(next(results)["gaps"][0][-2:], 1)).sum())

    return {case: each[np.argmin([loss() for _ in each])] for case, each in choices.items()}


def tuned(panels: list[tuple[str, str]], workers: int) -> dict[Case, ledger.Job]:
    """First CPI's batch or the others' λ, and then η. Momentum may also take CPI's setting.

    In a final round, each method tries the settings that the others chose.
    """
    choices: dict[Case, list[ledger.Job]] = {}
    for (study, family), method in itertools.product(panels, METHODS):
        plan = STUDIES[study]
        job = {"study": study, "family": family, "method": method, "iterations": plan.iterations}
        job |= {"step": STEPS[family][0], "length": 1}
        key, values = (
            ("iterations", plan.cpi_iterations) if method == "CPI" else ("length", LENGTHS)
        )
        choices[study, family, method] = [job | {key: value} for value in values]
    best = best_of(choices, workers)
    choices = {case: [job | {"step": s} for s in STEPS[case[1]]] for case, job in best.items()}
    best = best_of(choices, workers)
    with_cpi = {
        (case[0], case[1], "momentum"): [best[case[0], case[1], "momentum"], job]
        for case, job in best.items()
        if case[2] == "CPI" and STUDIES[case[0]].tuned_for == 1
    }
    best |= best_of(with_cpi, workers)
    noisy = [p for p in panels if p[1] in ALIASED and STUDIES[p[0]].final_on]
    finalists: dict[Case, list[ledger.Job]] = {}
    for (study, family), method in itertools.product(noisy, METHODS[1:]):
        winners = (best[study, family, each] for each in METHODS)
        own = [job | {"method": method} for job in winners if job["method"] != "CPI"]
        own += [best[study, family, "CPI"]] * (method == "momentum")
        finalists[study, family, method] = [job for i, job in enumerate(own) if job not in own[:i]]
    return best | best_of(finalists, workers, final=True)


def measured(best: dict[Case, ledger.Job], workers: int) -> dict[Case, tuple[Array, float]]:
    """The gaps on fresh MDPs, (2, budgets, MDPs), and the mean β."""
    jobs = {
        case: [
            job | {"seed": FIRST_SEED + i, "count": STUDIES[case[0]].together, "share": 1}
            for i in range(0, STUDIES[case[0]].seeds, STUDIES[case[0]].together)
        ]
        for case, job in best.items()
    }
    flat = [job for each in jobs.values() for job in each]
    results, found = iter(ledger.measure("rates", run, flat, workers)), {}
    for case, each in jobs.items():
        runs = [next(results) for _ in each]
        gaps = np.concatenate([one["gaps"] for one in runs], -1)
        found[case] = gaps, float(np.mean([one["beta"] for one in runs]))
    return found


def log_curve(gaps: Array) -> Array:
    """From gaps of shape (budgets, ..., MDPs)."""
    return np.asarray(np.log(gaps.mean(-1)))


def slope(gaps: Array) -> Array:
    """Over the last five budgets."""
    return np.asarray(np.polyfit(np.log(SHARES[-5:]), log_curve(gaps[-5:]), 1)[0])


def episode_ratio(first: Array, second: Array) -> Array:
    """The episodes that the first needs over the second's, for the least gap that both reach."""

    def ratio(curves: Array) -> float:
        falling = -np.minimum.accumulate(curves.reshape(2, -1), 1)
        needed = [np.interp(falling[:, -1].min() - 1e-9, each, np.log(SHARES)) for each in falling]
        return math.exp(needed[0] - needed[1])

    return np.apply_along_axis(ratio, 0, np.concatenate([log_curve(first), log_curve(second)]))


def two_digits(estimate: Estimate) -> Estimate:
    return Estimate(*np.array([float(f"{each:.2g}") for each in estimate]))


def draw(gaps: dict[Case, Array], kind: int, names: list[str]) -> None:
    panels, gap = [panel for panel in PANELS if panel[1] in names], ("local", "global")[kind]
    figure, grid = figures.panels(len(panels), columns=len(names))
    for axes, (study, family) in zip(grid, panels, strict=True):
        for index, method in enumerate(METHODS):
            estimate = bootstrap(lambda g: g.mean(-1), [gaps[study, family, method][kind]])
            figures.band(axes, STUDIES[study].episodes * SHARES, estimate, method, index)
        axes.set(title=f"{family}: {study}", xscale="log", yscale="log")
        axes.set(xlabel="episodes", ylabel=f"mean {gap} gap")
    figures.save(figure, ledger.DOCS / f"images/rates-{gap}.png")


def report(found: dict[Case, tuple[Array, float]]) -> None:
    gaps = {case: each for case, (each, _) in found.items()}
    draw(gaps, 0, list(FAMILIES))
    draw(gaps, 1, list(FAMILIES)[:2])  # the bounds on V* − V need a class that holds π*
    ratios: list[list[Cell]] = []
    slopes: list[list[Cell]] = []
    for panel in PANELS:
        *others, shrunk = local = [gaps[*panel, method][0] for method in METHODS]
        needs = (two_digits(bootstrap(episode_ratio, [shrunk, other])) for other in others)
        ratios.append([*panel, *needs, round(found[*panel, "shrunk"][1], 2)])
        slopes.append([*panel, *(f"{each[-1].mean():.2g} ({slope(each):.2f})" for each in local)])
    header = ["study", "MDP", *(f"shrunk ÷ {method}" for method in METHODS[:-1]), "mean β"]
    ledger.publish("rates.md", "ratios", Table(header, ratios).markdown())
    ledger.publish("rates.md", "slopes", Table(["study", "MDP", *METHODS], slopes).markdown())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=2)
    workers = parser.parse_args().workers
    report(measured(tuned(PANELS, workers), workers))


if __name__ == "__main__":
    main()
