"""The tables of a comparison, as Markdown and as CSV."""

import csv
import io
import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vrcpi_torch.arrays import Array
from vrcpi_torch.report.curves import Curve, grouped
from vrcpi_torch.report.statistics import Estimate, bootstrap, improvement, interquartile_mean

Cell = str | float | Estimate | None


class Table(NamedTuple):
    header: list[str]
    rows: list[list[Cell]]

    def markdown(self) -> str:
        cells = [self.header, *([_shown(cell) for cell in row] for row in self.rows)]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        cells.insert(1, ["-" * width for width in widths])
        lines = (" | ".join(map(str.ljust, row, widths, strict=True)) for row in cells)
        return "".join(f"| {line} |\n" for line in lines)

    def csv(self) -> str:
        """An estimate takes three columns."""
        file, wide = io.StringIO(), [isinstance(cell, Estimate) for cell in self.rows[0]]
        names = (
            [name, f"{name} low", f"{name} high"] if spread else [name]
            for name, spread in zip(self.header, wide, strict=True)
        )
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(itertools.chain(*names))
        writer.writerows(itertools.chain(*map(_fields, row)) for row in self.rows)
        return file.getvalue()


def by_task(curves: Sequence[Curve]) -> Table:
    """Medians count unsolved runs as never solving. An unfinished run is only counted."""
    rows: list[list[Cell]] = []
    for task, methods in grouped(curves).items():
        for method, runs in methods.items():
            final, threshold = _final(runs), runs[0].threshold
            score = Estimate(*np.full(3, np.nan))
            solving: list[Cell] = [None] * 3
            if final:
                score = bootstrap(interquartile_mean, [_last_scores(final)])
            if final and threshold is not None:
                solved_at = np.array([run.solved_at for run in final])
                solving = [int(np.isfinite(solved_at[:, 0]).sum()), *np.median(solved_at, axis=0)]
            unfinished = sum(not run.complete for run in runs)
            rows.append([task, method, len(runs), unfinished, score, threshold, *solving])
    header = ["task", "method", "runs", "unfinished", "final IQM"]
    return Table([*header, "threshold", "solved", "median steps", "median seconds"], rows)


def own_metrics(curves: Sequence[Curve]) -> Table:
    """Each over the finished runs that logged it."""
    rows: list[list[Cell]] = []
    for task, methods in grouped(curve for curve in curves if curve.complete).items():
        for name in sorted({name for runs in methods.values() for run in runs for name in run.own}):
            for method, runs in methods.items():
                if values := [run.own[name] for run in runs if name in run.own]:
                    estimate = bootstrap(interquartile_mean, [np.array(values)])
                    rows.append([task, name, method, len(values), estimate])
    return Table(["task", "metric", "method", "runs", "final IQM"], rows)


def overall(curves: Sequence[Curve]) -> Table:
    """Over the tasks that every method ran, each scaled from its lowest score to its highest."""
    rows: list[list[Cell]] = []
    tasks, names = grouped(_final(curves)), list(dict.fromkeys(c.method for c in _final(curves)))
    shared = [methods for methods in tasks.values() if len(methods) == len(names)]
    for name in names if shared else []:
        strata = []
        for methods in shared:
            seen = np.concatenate([run.scores for runs in methods.values() for run in runs])
            strata.append((_last_scores(methods[name]) - seen.min()) / (np.ptp(seen) or 1))
        rows.append([name, len(shared), bootstrap(interquartile_mean, strata)])
    return Table(["method", "tasks", "scaled final IQM"], rows)


def improvements(curves: Sequence[Curve]) -> Table:
    rows: list[list[Cell]] = []
    tasks = grouped(_final(curves)).values()
    for pair in itertools.combinations(dict.fromkeys(c.method for c in curves), 2):
        strata = [
            _last_scores(runs[name]) for runs in tasks if runs.keys() >= set(pair) for name in pair
        ]
        if strata:
            rows.append([*pair, bootstrap(improvement, strata)])
    return Table(["X", "Y", "P(X ends above Y)"], rows)


def _final(curves: Sequence[Curve]) -> list[Curve]:
    return [curve for curve in curves if curve.complete and len(curve.scores)]


def _last_scores(runs: Sequence[Curve]) -> Array:
    return np.array([run.scores[-1] for run in runs])


def _shown(cell: Cell) -> str:
    if isinstance(cell, str):
        return re.sub(
            r"([\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", " ".join(cell.split())
        )
    if isinstance(cell, Estimate):
        value, low, high = (_shown(float(part)) for part in cell)
        return f"{value} ({low} to {high})" if low else value
    if cell is None or np.isnan(cell):
        return ""
    return "never" if cell == np.inf else f"{cell:,.0f}" if abs(cell) >= 1000 else f"{cell:.4g}"


def _fields(cell: Cell) -> list[str | float]:
    if isinstance(cell, str):  # a spreadsheet would run text that begins like a formula
        return [f"'{cell}" if cell.startswith(tuple("=+-@\t\r")) else cell]
    if isinstance(cell, Estimate):
        return [field for part in cell for field in _fields(float(part))]
    return ["" if cell is None or np.isnan(cell) else cell]
