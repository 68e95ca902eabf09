import builtins
import os
import re
import resource
from pathlib import Path
from unittest.mock import mock_open

import psutil
import pytest

from tests.support import agent_for
from vrcpi_torch import UsageError
from vrcpi_torch.data.storage import Columns
from vrcpi_torch.system import memory
from vrcpi_torch.system.cores import usable_cores
from vrcpi_torch.system.devices import HOST

GIB = 2**30


@pytest.fixture
def in_group(monkeypatch):
    """Puts this process in a control group that is made of the files given."""

    def enter(line, files):
        for name, text in {"own": f"{line}\n", **files}.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(str(text))
        monkeypatch.setattr(memory, "OWN_GROUPS", Path("own"))
        monkeypatch.setattr(memory, "GROUPS", Path())

    return enter


def test_a_cpu_quota_limits_the_cores(monkeypatch):
    quota, exists = "/sys/fs/cgroup/cpu.max", os.path.exists
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)))
    usable_cores()  # imports what it needs while `open` is the real one
    monkeypatch.setattr(os.path, "exists", lambda path: path == quota or exists(path))
    monkeypatch.setattr(builtins, "open", mock_open(read_data="300000 100000"))
    cores = usable_cores()
    monkeypatch.undo()
    assert cores == 3


@pytest.mark.parametrize(
    ("line", "files"),
    [
        ("0::/", {"memory.max": GIB}),
        ("0::/job/step", {"job/memory.max": GIB, "job/step/memory.max": "max"}),
        ("4:memory:/docker/not-mounted", {"memory/memory.limit_in_bytes": GIB}),
    ],
    ids=["container", "cluster's job", "version 1"],
)
def test_a_control_groups_limit_is_shared_by_a_sweeps_runs(in_group, monkeypatch, line, files):
    in_group(line, files)
    assert memory.free_bytes(promised=1) == GIB - memory.PROGRAM_BYTES - 1
    monkeypatch.setattr(memory, "runs_at_once", 2)
    assert memory.free_bytes(promised=0) == GIB // 2 - memory.PROGRAM_BYTES


def test_tables_count_together_for_as_long_as_they_are_held(in_group):
    in_group("0::/", {"memory.max": 2 * GIB})
    schema = {"byte": ((), "uint8")}
    first = Columns(GIB, schema, HOST)
    with pytest.raises(UsageError, match=r"would take 1\.0 GiB"):
        Columns(GIB, schema, HOST)
    first.cycle = first
    del first
    assert len(Columns(GIB, schema, HOST)["byte"]) == GIB


def test_room_is_left_for_batches_of_large_observations(in_group):
    in_group("0::/", {"memory.max": 12 * GIB})
    reals = 512 * 512 * 3  # their batches take 10.3 GiB
    schema = {"image": ((reals,), "uint8")}
    with pytest.raises(UsageError, match=r"room for 1\.\d GiB. Lower algo.capacity"):
        Columns(4000, schema, HOST, reals)
    with pytest.raises(UsageError, match=r"20\.5 GiB.*Make the observations smaller"):
        Columns(1, schema, HOST, 2 * reals)


def test_the_remedy_for_a_limit_on_addresses_works():
    before, capacity = resource.getrlimit(resource.RLIMIT_AS), 10**8
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + GIB, before[1]))
    try:
        with pytest.raises(UsageError, match=r"algo\.capacity") as refusal:
            agent_for("CartPole-v1", {"algo.capacity": capacity})
        capacity //= int(re.search(r"divide it by (\d+)", str(refusal.value))[1])
        assert agent_for("CartPole-v1", {"algo.capacity": capacity}).learn(1).env_steps == 256
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)
