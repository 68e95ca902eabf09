"""Files that are whole or absent, whenever the process dies."""

import os
import re
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from vrcpi_torch.errors import UsageError

PathLike = str | os.PathLike[str]
PATIENCE = 5.0  # seconds, for a reader to close a file that is to be replaced


class WriteError(UsageError, OSError):
    """A file could not be written, and what it held before is unharmed."""


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """A full or read-only disk gets one line that names the file."""
    try:
        yield
    except WriteError:
        raise
    except OSError as error:
        raise WriteError(
            f"Cannot write {path}: {error.strerror or error}. What was saved before is unharmed. "
            "Make room, or allow writing, and try again."
        ) from None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft to write to. It takes the place of `path` if the block ends without an error."""
    draft = path.parent / f".{uuid.uuid4().hex}.draft"
    try:
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            yield draft
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
            _replace(draft, path)
    finally:
        with suppress(OSError):
            draft.unlink()


def _replace(draft: Path, path: Path) -> None:
    """Windows cannot replace a file while another program has it open."""
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        with suppress(PermissionError):
            draft.replace(path)
            return
        time.sleep(0.05)
    kept = draft.replace(path.with_stem(f"{path.stem}-{draft.stem[1:9]}"))
    raise WriteError(
        f"Cannot replace {path}, which another program may have open. Close that, and rename "
        f"{kept} to {path.name}."
    )


def append(path: Path, data: bytes) -> None:
    with writing(path), path.open("ab") as file:
        file.write(data)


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
