"""`vrcpi compare`."""

from collections.abc import Sequence
from pathlib import Path

from vrcpi_torch.cli.options import CompareOptions
from vrcpi_torch.cli.words import parse
from vrcpi_torch.errors import UsageError
from vrcpi_torch.report import tables
from vrcpi_torch.report.curves import read_runs
from vrcpi_torch.system.files import write_text
from vrcpi_torch.system.imports import require_extra

NOTE = """\
A score is the better of the greedy and the stochastic return. IQM is the mean of the middle half of
the runs; its 95% interval is a bootstrap over seeds within each task, and is too narrow with fewer
than about ten. "never" means that half the runs or more missed the threshold. Unfinished runs
are counted, but have no part in the final scores and the medians.
"""


def run(words: Sequence[str]) -> int:
    folders = [word for word in words if "=" not in word or Path(word).expanduser().is_dir()]
    options = CompareOptions.from_dict(parse([word for word in words if word not in folders]))
    if not folders:
        raise UsageError("Name the folders of some runs or sweeps, as in: vrcpi compare runs")
    require_extra("matplotlib", "compare", "vrcpi compare")
    from vrcpi_torch.report.figures import plot_curves

    paths = [Path(folder).expanduser() for folder in folders]
    left_out = tables.Table(["left out", "because"], [])

    def leave_out(folder: Path, reason: str) -> None:
        print(f"Left out {folder}: {reason}")
        left_out.rows.append([str(folder), reason])

    curves = read_runs(paths, options.threshold, leave_out)
    if not any(len(curve.scores) for curve in curves):
        raise UsageError("None of these runs has a score in its log yet. Let them run longer.")
    output = Path(options.output).expanduser() if options.output else paths[0] / "comparison"
    parts = []
    for build in (tables.by_task, tables.own_metrics, tables.overall, tables.improvements):
        if (table := build(curves)).rows:
            write_text(output / f"{build.__name__}.csv", table.csv())
            parts.append(table.markdown())
    print("\n".join([*parts, NOTE]))
    parts += [NOTE, left_out.markdown()] if left_out.rows else [NOTE]
    for against in ("steps", "seconds"):
        plot_curves(curves, against, output / f"{against}.{options.format}")
        parts.append(f"![Return against {against}]({against}.{options.format})\n")
    write_text(output / "report.md", "\n".join(["# Comparison\n", *parts]))
    print(f"The report, tables and figures are in {output}")
    return 0
