import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import pytest
import torch

from vrcpi_torch.cli import main

pytest.register_assert_rewrite("tests.support")
torch.set_num_threads(1)
os.environ["SDL_VIDEODRIVER"] = os.environ["SDL_AUDIODRIVER"] = "dummy"


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


class Commands:
    """`vrcpi ...`, run in this process."""

    def __init__(self, capsys):
        self._capsys = capsys

    def attempt(self, *words):
        return Outcome(main.run([str(word) for word in words]), *self._capsys.readouterr())

    def __call__(self, *words):
        outcome = self.attempt(*words)
        assert outcome.status == 0, outcome
        return outcome.out

    def error(self, *words):
        """The one line of a refusal."""
        outcome = self.attempt(*words)
        assert outcome.status == 2, outcome
        [line] = outcome.err.splitlines()
        return line


@pytest.fixture
def vrcpi(capsys):
    return Commands(capsys)


@pytest.fixture(scope="session")
def ray_cluster():
    """A cluster of two nodes, with a core each, that talks only to loopback."""
    with pytest.MonkeyPatch.context() as patch, TemporaryDirectory(dir="/tmp") as home:
        # Without this file Ray asks cloud metadata services where it is, even with reporting off.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        patch.setenv("HOME", home)
        patch.setenv("RAY_TMPDIR", home)  # or it would replace the address of your own cluster
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # binds to loopback, on Linux too
        patch.setenv("RAY_worker_niceness", "0")  # or other tests starve its workers
        patch.setenv("PYTHONPATH", str(Path(__file__).parents[1]))
        assert "ray" not in sys.modules  # it reads those variables as it is imported
        import ray
        from ray.cluster_utils import Cluster

        cluster = Cluster()  # its nodes inherit all of the above
        try:
            for _ in range(2):
                cluster.add_node(include_dashboard=False, object_store_memory=100 * 2**20)
            ray.init(cluster.address)
            yield ray
        finally:
            ray.shutdown()
            cluster.shutdown()


@pytest.fixture
def without_bfloat16(monkeypatch):
    """Or the host would round while it learns, and the other device would not."""
    monkeypatch.setattr(torch.cpu, "get_capabilities", dict)
