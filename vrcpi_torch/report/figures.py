"""Learning curves: the interquartile mean over seeds, with its bootstrap band."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator

from vrcpi_torch.report.curves import Curve, grouped
from vrcpi_torch.report.statistics import Estimate, bootstrap, interquartile_mean
from vrcpi_torch.system.files import replacing

POINTS = 60
COLUMNS = 2


def panels(count: int, columns: int = COLUMNS) -> tuple[Figure, list[Any]]:
    columns = min(count, columns)
    rows = -(-count // columns)
    figure = Figure((5.2 * columns, 3.4 * rows + 0.4), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, i + 1) for i in range(count)]


def band(axes: Any, x: Any, estimate: Estimate, label: str, index: int) -> None:
    """The same `index` has the same look in every panel."""
    color, style = f"C{index % 10}", ("-", "--", ":")[index // 10 % 3]
    marker = "o" if len(x) == 1 else ""
    axes.plot(x, estimate.value, style, marker=marker, color=color, label=_plain(label))
    axes.fill_between(x, estimate.low, estimate.high, color=color, alpha=0.18, linewidth=0)
    axes.grid(True, alpha=0.3)


def save(figure: Figure, path: Path) -> None:
    lines = {
        line.get_label(): line
        for axes in figure.axes
        for line in axes.get_legend_handles_labels()[0]
    }
    longest = max(map(len, map(str, lines)))
    columns = max(1, int(11 * figure.get_figwidth()) // (longest + 6))
    figure.legend(
        lines.values(), map(str, lines), loc="outside lower center", ncols=columns, frameon=False
    )
    with replacing(path) as draft:
        figure.savefig(draft, format=path.suffix[1:], dpi=110)


def plot_curves(
    curves: Sequence[Curve], against: Literal["steps", "seconds"], path: Path, log: bool = False
) -> None:
    """A run that ended early keeps its last score. Unfinished ones show only where all are."""
    curves = [curve for curve in curves if len(curve.scores)]
    tasks, names = grouped(curves), list(dict.fromkeys(curve.method for curve in curves))
    figure, grid = panels(len(tasks))
    for axes, (task, methods) in zip(grid, tasks.items(), strict=True):
        for method, begun in methods.items():
            runs = [run for run in begun if run.complete] or begun
            xs = [getattr(run, against) for run in runs]
            ends = max(x[0] for x in xs), max(x[-1] for x in xs)
            points = np.unique(np.geomspace(*ends, POINTS) if log else np.linspace(*ends, POINTS))
            scores = [np.interp(points, x, run.scores) for x, run in zip(xs, runs, strict=True)]
            estimate = bootstrap(interquartile_mean, [np.stack(scores, -1)])
            band(axes, points, estimate, method, names.index(method))
        for threshold in {runs[0].threshold for runs in methods.values()} - {None}:
            axes.axhline(threshold, color="grey", linestyle=":", linewidth=1)
        label = "environment steps" if against == "steps" else "seconds of learning"
        axes.set(
            title=_plain(task), xlabel=label, ylabel="return", xscale="log" if log else "linear"
        )
        if log:
            axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
            axes.xaxis.set_major_formatter("{x:g}")
            axes.xaxis.set_minor_formatter("")
        if against == "steps":
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    save(figure, path)


def _plain(text: str) -> str:
    return text.replace("$", r"\$")
