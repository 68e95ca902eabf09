"""One writer for a run's folder."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from vrcpi_torch.errors import UsageError
from vrcpi_torch.system.files import write_text


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Sole use of a run's folder. The system frees the lock when its process dies in any way."""
    file, holder = folder / ".lock", folder / ".holder"  # on Windows, a locked file cannot be read
    lock, name = FileLock(file), "unknown"
    try:
        lock.acquire(timeout=0)
    except Timeout:
        with suppress(OSError):
            name = holder.read_text(errors="replace").partition("\n")[0]
        raise UsageError(
            f"Another process ({name}) is writing to {folder}, and holds {file}. Let it end, or "
            "give another run_dir."
        ) from None
    except OSError as error:
        raise UsageError(
            f"Cannot lock {file}: {error.strerror}. A run needs a folder that can be written to, "
            "on a disk with space and file locks."
        ) from None
    try:
        with suppress(OSError):  # the first write that matters reports a full or read-only disk
            for pattern in (".*.draft", "checkpoints/.*.draft"):  # what killed writers left behind
                for draft in folder.glob(pattern):
                    draft.unlink()
            write_text(holder, f"PID {os.getpid()} on {socket.gethostname()}")
        yield
    finally:
        with suppress(OSError):
            holder.unlink()
        lock.release()
