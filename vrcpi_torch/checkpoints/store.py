"""The two checkpoints in a run's folder: what may replace them, and which one the folder serves."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from vrcpi_torch.checkpoints import archive
from vrcpi_torch.checkpoints.archive import BEST, LAST, Damaged, Record
from vrcpi_torch.checkpoints.history import continues
from vrcpi_torch.checkpoints.migrations import UNRECORDED, best_stands
from vrcpi_torch.errors import UsageError
from vrcpi_torch.system.files import PathLike
from vrcpi_torch.system.locks import locked


class Checkpoint(NamedTuple):
    file: Path
    record: Record

    @classmethod
    def at(cls, path: PathLike) -> Checkpoint:
        """The file itself, or a folder's last one."""
        file = archive.locate(path)
        return cls(file, archive.read(file))

    def __str__(self) -> str:
        step = self.record.get("env_steps")
        return f"{self.file} ({'a policy alone' if step is None else f'step {step:,}'})"


def folder_of(file: Path) -> Path | None:
    """The run's folder, if `file` has the place of one of its checkpoints."""
    if not file.absolute().match(LAST) and not file.absolute().match(BEST):
        return None
    return (file if file.parent.name else file.absolute()).parent.parent


def served(path: PathLike) -> Checkpoint:
    """The file itself, or a folder's `best.pt`, unless `last.pt` has gone past it uncompared."""
    folder, last = Path(path).expanduser(), Checkpoint.at(path)
    if last.file != folder / LAST or not (folder / BEST).is_file():
        return last
    best, beaten_by = Checkpoint.at(folder / BEST), last.record.get("beaten_by")
    history = best.record.get("history", {})
    if beaten_by == UNRECORDED and best_stands(folder, best.record, last.record):
        return best
    is_later = continues(history, last.record.get("history", {}))
    return best if is_later or beaten_by == history else last


def whole_best(folder: Path) -> Record:
    """Empty if there is none. A damaged one is no obstacle: the next evaluation replaces it."""
    with suppress(Damaged):
        if (folder / BEST).is_file():
            return archive.read(folder / BEST)
    return {}


def save(path: PathLike, record: Record) -> None:
    """To a file, or as the last checkpoint of a folder, however its path is given."""
    path = Path(path).expanduser()
    folder = path if path.is_dir() else folder_of(path)
    if folder and (path.is_dir() or path.name == Path(LAST).name):
        with locked(folder):
            advance(folder, record)
    elif folder and "score" in whole_best(folder):
        raise UsageError(f"{path} is its run's best policy. Save to {folder}, or to another file.")
    else:
        archive.write(path, record)


def advance(folder: Path, record: Record) -> None:
    """Make `record` the last checkpoint of a locked folder, if it continues what that holds."""
    held, history = _held(folder), record["history"]
    if not continues(history, earlier := held.get("history", {})):
        what = "a later step or another branch of this" if history.keys() & earlier else "another"
        raise UsageError(
            f"{folder} holds {what} run, at step {held['env_steps']:,}. Go on with that by "
            "VRCPI.load or resume=, or give another folder."
        )
    if history == earlier:
        if "score" not in held and _settings(held) == _settings(record):
            return
        record = record | {"beaten_by": held.get("beaten_by")}
    archive.write(folder / LAST, record)


def _held(folder: Path) -> Record:
    """The latest whole checkpoint. If there are only damaged ones, nobody knows whose they are."""
    try:
        return archive.read(folder / LAST) if (folder / LAST).is_file() else whole_best(folder)
    except Damaged:
        if best := whole_best(folder):
            return best
        raise


def _settings(record: Record) -> object:
    return record["config"] | {"run_dir": None}
