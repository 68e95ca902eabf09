"""Checkpoint files: tensors and plain values, with a format version. See docs/checkpoints.md."""

import stat
import zipfile
from pathlib import Path
from typing import Any, BinaryIO

import torch

from vrcpi_torch.checkpoints.migrations import MIGRATIONS
from vrcpi_torch.errors import UsageError, first_line
from vrcpi_torch.system.files import PathLike, replacing

FORMAT = "vrcpi-torch"
VERSION = len(MIGRATIONS) + 1
LAST, BEST = "checkpoints/last.pt", "checkpoints/best.pt"  # in a run's folder

Record = dict[str, Any]


class Damaged(UsageError):
    """A file that does not hold what was written to it."""


def write(path: PathLike, record: Record) -> None:
    with replacing(Path(path).expanduser()) as draft:
        checksums = torch.serialization.get_crc32_options()
        torch.serialization.set_crc32_options(True)  # `read` relies on them
        try:
            with draft.open("wb") as file:
                torch.save({"format": FORMAT, "version": VERSION, **record}, file)
        except RuntimeError as error:  # how torch reports a failed write
            raise OSError(first_line(error.__context__ or error)) from None
        finally:
            torch.serialization.set_crc32_options(checksums)
        if objects := torch.serialization.get_unsafe_globals_in_checkpoint(draft):
            raise UsageError(
                f"A checkpoint cannot hold {', '.join(sorted(objects))}. Use only tensors and "
                "plain values in settings and in your oracle's policies."
            )


def locate(path: PathLike) -> Path:
    """The file itself, or a run's last checkpoint, or else its best."""
    path = Path(path).expanduser()
    for candidate in (path, path / LAST, path / BEST):
        if candidate.is_file():
            return candidate
    raise UsageError(f"There is no checkpoint at {path}. Give a checkpoint file or a run's folder.")


def read(path: PathLike) -> Record:
    file = locate(path)
    try:
        with file.open("rb") as stream:
            _verify(stream)
            record = torch.load(stream, map_location="cpu", weights_only=True)
    except PermissionError as error:
        raise UsageError(f"Cannot read {file}: {error.strerror}.") from None
    except Exception:  # damaged files fail in many ways
        other = Path(LAST if file.match(BEST) else BEST).name
        raise Damaged(
            f"{file} is cut off or damaged, or holds more than tensors and plain values. Nothing "
            f"in it was run. Give the path of another checkpoint, such as the run's {other}."
        ) from None
    if not isinstance(record, dict) or record.get("format") != FORMAT:
        raise UsageError(f"{file} is not a checkpoint of vrcpi-torch.")
    if record.get("version") not in range(1, VERSION + 1):
        raise UsageError(
            f"{file} has format version {record.get('version')!r}, and this release reads up to "
            f"{VERSION}. Upgrade vrcpi-torch."
        )
    for migrate in MIGRATIONS[record["version"] - 1 :]:
        migrate(record)
    return record | {"version": VERSION}


def _verify(stream: BinaryIO) -> None:
    """torch ignores the checksums, and leaves a tensor unfilled if its entry is marked a folder."""
    with zipfile.ZipFile(stream) as entries:
        marks = (each.external_attr & stat.FILE_ATTRIBUTE_DIRECTORY for each in entries.infolist())
        if entries.testzip() or any(marks):
            raise zipfile.BadZipFile
    stream.seek(0)


def is_resumable(path: PathLike) -> bool:
    try:
        return "learner" in read(path)
    except UsageError:
        return False
