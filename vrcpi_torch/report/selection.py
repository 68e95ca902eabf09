"""Which folders a comparison uses. Each of the others is named, with the reason."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from vrcpi_torch.checkpoints import archive
from vrcpi_torch.checkpoints.archive import BEST, LAST
from vrcpi_torch.config import Config, frozen
from vrcpi_torch.envs.names import plain_id
from vrcpi_torch.envs.spaces import Spaces
from vrcpi_torch.errors import UsageError
from vrcpi_torch.experiment import folder as run_folder

LeaveOut = Callable[[Path, str], None]


class LoggedRun(NamedTuple):
    folder: Path
    task: str
    config: Config
    rows: list[run_folder.Metrics]

    @property
    def complete(self) -> bool:
        return run_folder.is_complete(self.config, self.rows[-1])


def method_settings(config: Config) -> dict[str, Any]:
    return {key: value for key, value in frozen(config).items() if key not in ("seed", "env.id")}


def distinct_runs(folders: Sequence[Path], leave_out: LeaveOut) -> list[LoggedRun]:
    """A copy or a rerun is no new seed: of those, the one that got furthest is used."""
    runs, kept = [], dict[str, LoggedRun]()
    for folder in {run.resolve(): run for top in folders for run in _folders_in(top)}.values():
        try:
            runs.append(_read(folder))
        except UsageError as error:
            leave_out(folder, str(error))
    for run in sorted(runs, key=lambda run: (not run.complete, -run.rows[-1]["step"])):
        while (twin := kept.get(_key(run))) and not _is_one_task(run, twin):
            run = run._replace(task=f"{run.task}′")
        if twin:
            leave_out(run.folder, f"It has the settings and the seed of {twin.folder}.")
        else:
            kept[_key(run)] = run
    order = [run.folder for run in runs]
    return sorted(kept.values(), key=lambda run: order.index(run.folder))


def _folders_in(top: Path) -> list[Path]:
    found = {path.parent for path in top.rglob(run_folder.METRICS)}
    found |= {path.parents[1] for name in (LAST, BEST) for path in top.rglob(name)}
    if not found:
        raise UsageError(f"There is no run in {top}. Give a run's folder or a sweep's.")
    return sorted(found)


def _read(folder: Path) -> LoggedRun:
    if not (rows := [row for row in run_folder.read_metrics(folder) if "seconds" in row]):
        raise UsageError(f"{folder / run_folder.METRICS} is missing, or has no rows.")
    config = run_folder.read_config(folder)
    task = plain_id(config.env.id) if config.env.id else run_folder.read_task(folder)
    if not task:  # before format 4, all that is known of a Python function is its spaces
        task = str(Spaces.restored(archive.read(folder)["spaces"]))
    return LoggedRun(folder, task, config, rows)


def _key(run: LoggedRun) -> str:
    config = run.config
    return repr(
        (run.task, method_settings(config), config.seed, config.steps, config.target_return)
    )


def _is_one_task(run: LoggedRun, twin: LoggedRun) -> bool:
    """Functions can differ in ways that no name shows. Then the same seed gives another log."""
    if run.config.env.id and twin.config.env.id:
        return True
    ours, theirs = _returns_by_span(run), _returns_by_span(twin)
    return all(ours[span] == theirs[span] for span in ours.keys() & theirs.keys())


def _returns_by_span(run: LoggedRun) -> dict[tuple[float, float], object]:
    """A row is an average since the row before, and a stop adds a row."""
    return {
        (before["step"], row["step"]): (row.get("train_return"), row.get("advantage"))
        for before, row in pairwise([{"step": 0.0}, *run.rows])
    }
