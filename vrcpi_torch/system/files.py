"""Files that are whole or absent, whenever the process dies."""

import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from vrcpi_torch.errors import UsageError

PathLike = str | os.PathLike[str]
LAST, BEST = "checkpoints/last.pt", "checkpoints/best.pt"  # in a run's folder


class WriteError(UsageError, OSError):
    """A file could not be written, and its earlier version is unharmed."""


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft to write to. It takes the place of `path` if the block ends without an error."""
    draft = path.parent / f".{uuid.uuid4().hex}.draft"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        cause = error.strerror or error
        raise WriteError(f"Cannot write {path}: {cause}. An earlier version is unharmed.") from None
    finally:
        with suppress(OSError):
            draft.unlink()


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")


def require_suffix(path: PathLike, *suffixes: str) -> Path:
    """Refuse a name that does not say what the file is: it may be some other file's."""
    path = Path(path).expanduser()
    if path.suffix.lower() not in suffixes:
        raise UsageError(f"{path} must end in {' or '.join(suffixes)}.")
    return path


def readable(text: str) -> str:
    """`text` as part of a file name."""
    return re.sub(r"[^\w.+=-]+", "-", text)
