import errno
import os
import socket
import sys
from pathlib import Path
from subprocess import PIPE, Popen
from unittest.mock import Mock

import pytest

from tests.support import ROOT
from vrcpi_torch import UsageError
from vrcpi_torch.system.locks import locked


def test_a_refusal_names_the_holder_and_the_file(tmp_path):
    with locked(tmp_path), pytest.raises(UsageError) as refusal, locked(tmp_path):
        pass
    assert f"PID {os.getpid()} on {socket.gethostname()}" in str(refusal.value)
    assert str(tmp_path / ".lock") in str(refusal.value)


def test_a_forked_simulator_does_not_hold_the_lock_of_a_killed_run(tmp_path):
    program = f"""
import os, pathlib, sys
from vrcpi_torch.system.locks import locked
with locked(pathlib.Path({str(tmp_path)!r})):
    if os.fork() == 0:
        print(flush=True)
        sys.stdin.read()
    os._exit(0)
"""
    with Popen([sys.executable, "-c", program], stdin=PIPE, stdout=PIPE, cwd=ROOT) as run:
        assert (run.stdout.readline(), run.wait()) == (b"\n", 0)
        with locked(tmp_path):
            assert str(os.getpid()) in (tmp_path / ".holder").read_text()


def test_a_disk_without_locks_gets_one_line_and_keeps_its_run(vrcpi, monkeypatch):
    vrcpi("train", "env=CartPole", "steps=1", "evaluation.episodes=0", "run_dir=run")
    saved = Path("run/checkpoints/last.pt").read_bytes()
    no_locks = OSError(errno.ENOLCK, os.strerror(errno.ENOLCK))
    monkeypatch.setattr("fcntl.flock", Mock(side_effect=no_locks))
    assert "run/.lock: No locks available" in vrcpi.error("train", "resume=run", "steps=512")
    assert Path("run/checkpoints/last.pt").read_bytes() == saved
