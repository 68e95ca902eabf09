"""One writer for a run's folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from vrcpi_torch.errors import UsageError


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Sole use of a run's folder. The system frees the lock when its process dies in any way."""
    lock = FileLock(folder / ".lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise UsageError(
            f"Another process is writing to {folder}. Let it end before resume=, or give "
            "another run_dir."
        ) from None
    try:
        for pattern in (".*.draft", "checkpoints/.*.draft"):  # what killed writers left behind
            for draft in folder.glob(pattern):
                draft.unlink()
        yield
    finally:
        lock.release()
