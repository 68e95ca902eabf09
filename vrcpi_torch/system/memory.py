"""How much memory a run may fill, under the limits of a container, a cluster's job or `ulimit`."""

from contextlib import suppress
from pathlib import Path

import psutil

from vrcpi_torch.errors import UsageError

OWN_GROUPS, GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
PROGRAM_BYTES = 2**28  # what Python and torch take for themselves

runs_at_once = 1  # a sweep sets this in each of its processes


class ShortOfMemory(UsageError):
    """A run does not fit in its share of the memory."""


def free_bytes(promised: int) -> int:
    """What is left of this run's share once the `promised` bytes, allocated already, are filled."""
    total, limits = psutil.virtual_memory().total, []
    if psutil.LINUX:
        total = min([total, *_group_limits()])
        process = psutil.Process()
        addresses, _ = process.rlimit(psutil.RLIMIT_AS)
        if addresses != psutil.RLIM_INFINITY:
            limits.append(addresses - process.memory_info().vms)
    return int(min([total // runs_at_once - PROGRAM_BYTES - promised, *limits]))


def _group_limits() -> list[int]:
    """Those of this process's control group and of the groups above it, in versions 1 and 2."""
    limits = []
    for line in OWN_GROUPS.read_text().splitlines() if OWN_GROUPS.exists() else []:
        _, controller, path = line.split(":", 2)
        name, own = "memory.limit_in_bytes" if controller else "memory.max", Path(path.lstrip("/"))
        for group in (own, *own.parents):
            with suppress(OSError, ValueError):  # it has no such file, or the file says "max"
                limits.append(int((GROUPS / controller / group / name).read_text()))
    return limits
