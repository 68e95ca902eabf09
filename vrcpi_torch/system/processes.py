"""No process outlives the one that started it."""

import threading
import time
from contextlib import suppress

import psutil


def kill_descendants(pid: int | None = None) -> None:
    """Those of this process by default, such as a simulator that an environment has started."""
    with suppress(psutil.NoSuchProcess):
        for descendant in psutil.Process(pid).children(recursive=True):
            with suppress(psutil.Error):
                descendant.kill()


def end_with(parent: int, grace_seconds: float) -> None:
    """Kill this process and its descendants if they are still there so long after `parent`."""

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            watched = psutil.Process(parent)
            while watched.is_running() and watched.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.5)
        time.sleep(grace_seconds)
        kill_descendants()
        psutil.Process().kill()

    threading.Thread(target=watch, daemon=True).start()
