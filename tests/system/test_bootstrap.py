import os
import shutil
from pathlib import Path
from unittest.mock import Mock

import pytest

import bootstrap


@pytest.fixture
def installs(monkeypatch):
    """Whether setting up the clone in a folder installs anything. pip is a stand-in."""
    monkeypatch.setattr("venv.EnvBuilder._setup_pip", Mock())
    monkeypatch.setenv("PATH", os.environ["PATH"])  # so that it is put back

    def set_up(root, target="."):
        root, python = Path(root).resolve(), Mock(return_value=0)
        values = {"ROOT": root, "VENV": root / ".venv", "PYTHON": root / ".venv/bin/python"}
        for name, value in (values | {"python": python}).items():
            monkeypatch.setattr(bootstrap, name, value)
        bootstrap.install(target)
        return any(call.args[-2:] == ("--editable", target) for call in python.call_args_list)

    Path("clone").mkdir()
    Path("clone/pyproject.toml").write_text("first")
    assert set_up("clone")
    return set_up


def test_python_is_linked_and_a_broken_link_is_mended(installs):
    python = Path("clone/.venv/bin/python")
    assert python.is_symlink()
    python.unlink()
    python.symlink_to("uninstalled")
    assert installs("clone") and python.exists()


def test_it_installs_again_exactly_when_something_has_changed(installs):
    assert not installs("clone")
    assert installs("clone", ".[dev]") and not installs("clone")
    for text in ("second", "first"):
        Path("clone/pyproject.toml").write_text(text)
        assert installs("clone")
    shutil.move("clone", "moved")
    assert installs("moved")
