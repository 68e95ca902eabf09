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
        return "".join(f"| {' | '.join(map(str.ljust, row, widths))} |\n" for row in cells)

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
    """Medians count unsolved runs as never solving. A run with no score yet is only counted."""
    rows: list[list[Cell]] = []
    for task, methods in grouped(curves).items():
        for method, runs in methods.items():
            finals, judged = _finals(runs), runs[0].threshold is not None
            steps, seconds = np.median([run.solved_at for run in runs], axis=0)
            solved = sum(bool(np.isfinite(run.solved_at[0])) for run in runs)
            nothing = Estimate(*np.full(3, np.nan))
            rows.append(
                [
                    *(task, method, len(runs), sum(not run.complete for run in runs)),
                    bootstrap(interquartile_mean, [finals]) if len(finals) else nothing,
                    *((runs[0].threshold, solved, steps, seconds) if judged else [None] * 4),
                ]
            )
    header = ["task", "method", "runs", "unfinished", "final IQM"]
    return Table([*header, "threshold", "solved", "median steps", "median seconds"], rows)


def overall(curves: Sequence[Curve]) -> Table:
    """Over the tasks that every method ran, each scaled from its lowest score to its highest."""
    rows: list[list[Cell]] = []
    tasks, names = grouped(_scored(curves)), list(dict.fromkeys(c.method for c in _scored(curves)))
    shared = [methods for methods in tasks.values() if len(methods) == len(names)]
    for name in names if shared else []:
        strata = []
        for methods in shared:
            seen = np.concatenate([run.scores for runs in methods.values() for run in runs])
            strata.append((_finals(methods[name]) - seen.min()) / (np.ptp(seen) or 1))
        rows.append([name, len(shared), bootstrap(interquartile_mean, strata)])
    return Table(["method", "tasks", "scaled final IQM"], rows)


def improvements(curves: Sequence[Curve]) -> Table:
    rows: list[list[Cell]] = []
    tasks = grouped(_scored(curves)).values()
    for pair in itertools.combinations(dict.fromkeys(c.method for c in curves), 2):
        strata = [
            _finals(runs[name]) for runs in tasks if runs.keys() >= set(pair) for name in pair
        ]
        if strata:
            rows.append([*pair, bootstrap(improvement, strata)])
    return Table(["X", "Y", "P(X ends above Y)"], rows)


def _scored(curves: Sequence[Curve]) -> list[Curve]:
    return [curve for curve in curves if len(curve.scores)]


def _finals(runs: Sequence[Curve]) -> Array:
    return np.array([run.scores[-1] for run in _scored(runs)])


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
