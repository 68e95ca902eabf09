import json
import os
import shlex
import subprocess
import sys
import zipfile
from pathlib import Path

import pygame
import pytest
from PIL import Image

from tests.support import ROOT, launch
from vrcpi_torch import VRCPI
from vrcpi_torch.checkpoints import archive


def test_train_then_the_printed_commands():
    folder = "my runs/é=1,${x}"
    out, err = launch("env=CartPole", f"run_dir={folder}").communicate()
    assert (err, "left" in out, "\r" in out) == ("", True, False)
    commands = {line.split(":")[0]: shlex.split(line)[1:] for line in out.splitlines()[-2:]}
    subprocess.run([*commands["Evaluate"], "episodes=20", "output=out.json"], check=True)
    results = json.loads(Path("out.json").read_text())
    assert results.keys() == {"greedy", "stochastic"}
    greedy = results["greedy"]
    assert len(greedy["returns"]) == 20
    assert greedy["mean"] >= 475 and greedy["ci95"][0] <= greedy["mean"] <= greedy["ci95"][1]
    board = subprocess.run([*commands["Dashboard"], "--inspect"], capture_output=True, text=True)
    assert "1-learning/greedy_return" in board.stdout


def test_a_better_earlier_policy_is_mentioned(vrcpi):
    assert "An earlier" not in vrcpi("train", "env=CartPole", "steps=256", "run_dir=run")
    best = Path("run", archive.BEST)
    archive.write(best, archive.read(best) | {"score": 1234.5})
    assert "An earlier policy scored 1234.5" in vrcpi("train", "resume=run", "steps=512")


def test_the_wheel_trains_from_another_folder():
    build = [
        sys.executable,
        "-m",
        "hatchling",
        "build",
        "-t",
        "wheel",
        "-d",
        Path("dist").resolve(),
    ]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    [wheel] = Path("dist").glob("*.whl")
    zipfile.ZipFile(wheel).extractall("site packages")
    assert not Path("site packages/benchmarks").exists()
    script = "from vrcpi_torch.cli import main; print(main.__file__); main.main()"
    result = subprocess.run(
        [sys.executable, "-c", script, "train", "env=Acrobot", "steps=1", "evaluation.episodes=0"],
        env=os.environ | {"PYTHONPATH": "site packages"},
        capture_output=True,
        text=True,
    )
    assert "site packages" in result.stdout and "Finished at step 256" in result.stdout


def test_an_exception_in_the_users_code_is_not_swallowed(vrcpi):
    with pytest.raises(ZeroDivisionError):
        vrcpi("train", "env=tests.zoo:Faulty-v0", "env.kwargs.fault=raise")


def test_evaluate_checks_the_environment_and_the_names_of_files(vrcpi):
    VRCPI("CartPole-v1").save("agent.pt")
    assert "does not fit" in vrcpi.error("evaluate", "checkpoint=agent.pt", "env=Acrobot")
    assert "must end in .json" in vrcpi.error("evaluate", "checkpoint=agent.pt", "output=agent.pt")
    assert "checkpoint=" in vrcpi.error("evaluate")


def test_a_users_environment_is_evaluated_once_it_is_named(vrcpi):
    vrcpi("train", "env=tests.zoo:Echo-v0", "steps=1", "run_dir=run")
    assert "trust=true" in vrcpi.error("evaluate", "checkpoint=run")
    assert vrcpi("evaluate", "checkpoint=run", "trust=true") == vrcpi(
        "evaluate", "checkpoint=run", "env=tests.zoo:Echo-v0"
    )
    assert "step 512" in vrcpi("train", "resume=run", "steps=512", "env=tests.zoo:Echo-v0")


def test_a_resumed_run_tries_a_frame_before_it_trains(vrcpi):
    vrcpi("train", "env=tests.zoo:Echo-v0", "steps=256", "run_dir=run")
    logged = Path("run/metrics.jsonl").read_text()
    assert "render" in vrcpi.error(
        "train", "resume=run", "steps=512", "evaluation.video=true", "trust=true"
    )
    assert Path("run/metrics.jsonl").read_text() == logged


def test_a_video_needs_no_display_and_a_window_does(vrcpi, monkeypatch):
    VRCPI("CartPole-v1").save("agent.pt")
    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    vrcpi("evaluate", "checkpoint=agent.pt", "episodes=2", "video=pole.gif")
    with Image.open("pole.gif") as clip:
        assert clip.n_frames > 3 and clip.size == (400, 267)
    if sys.platform == "linux":
        assert "video=" in vrcpi.error("evaluate", "checkpoint=agent.pt", "render=true")
    monkeypatch.setenv("DISPLAY", ":0")  # SDL's dummy driver stands in for it
    shown = []
    monkeypatch.setattr(
        "pygame.display.flip", lambda: shown.append(pygame.display.get_surface().get_buffer().raw)
    )
    vrcpi("evaluate", "checkpoint=agent.pt", "episodes=2", "render=true")
    assert len(set(shown)) > 3


def test_trees_are_described_as_rules(vrcpi):
    VRCPI("CartPole-v1", oracle="tree").learn(1).save("agent.pt")
    assert "if x[" in vrcpi("evaluate", "checkpoint=agent.pt", "episodes=1", "describe=true")
