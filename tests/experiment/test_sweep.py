import csv
import os
import signal
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.support import ROOT, assert_same_run, launch
from vrcpi_torch import VRCPI
from vrcpi_torch.experiment.folder import read_metrics
from vrcpi_torch.experiment.sweep import on_ray
from vrcpi_torch.report.curves import read_runs

SMALL = "steps=512", "evaluation.episodes=2", "env.max_steps=30"


def sweep(*words):
    process = launch("-m", *words, env=os.environ | {"PYTHONPATH": str(ROOT)})
    return process.communicate()[0], process.returncode


def test_a_sweep_is_continued_and_compared(vrcpi):
    words = "env=CartPole,Acrobot", "algo=vrcpi,cpi", *SMALL
    assert sweep(*words, "seed=0")[1] == 0
    [home] = Path("runs").iterdir()
    done = home / "env=Acrobot_algo=cpi_seed=0/checkpoints/last.pt"
    stamp = done.stat().st_mtime_ns
    assert sweep(*words, "seed=range(2)")[1] == 0
    assert (len(list(home.iterdir())), done.stat().st_mtime_ns) == (8, stamp)
    vrcpi("train", "env=Acrobot", "algo=cpi", *SMALL, "run_dir=alone")
    assert_same_run("alone", done)

    assert "| Acrobot-v1  | algo=cpi " in vrcpi("compare", home, "output=report", "format=svg")
    with Path("report/by_task.csv").open() as file:
        rows = {(row["task"], row["method"]): row for row in csv.DictReader(file)}
    assert len(rows) == 4
    row = rows["Acrobot-v1", "algo=cpi"]
    assert (row["runs"], row["final IQM"], row["solved"], row["median steps"]) == (
        "2",
        "-30.0",
        "2",
        "256.0",
    )
    assert rows["CartPole-v1", "algo=vrcpi"]["median steps"] == "inf"
    assert {"report.md", "steps.svg", "seconds.svg", "improvements.csv"} < set(os.listdir("report"))


def test_a_failed_run_does_not_stop_the_others():
    words = "env=tests.zoo:Faulty-v0", "env.kwargs.fault=die,raise,reward,none"
    out, status = sweep(*words, *SMALL, "run_dir=a sweep")
    assert status == 1
    for outcome in ("exit code -9", "ZeroDivisionError", "a reward of nan", "none_seed=0 finished"):
        assert outcome in out


def test_sigterm_saves_the_running_runs_and_starts_no_other():
    process = launch("-m", "env=CartPole", "seed=0,1", "steps=1e7", "jobs=1", "run_dir=sweep")
    while not read_metrics(Path("sweep/env=CartPole_seed=0")):
        assert process.poll() is None
        time.sleep(0.02)
    process.terminate()
    assert "stopped" in process.communicate()[0]
    [run] = Path("sweep").iterdir()
    assert VRCPI.load(run).env_steps == read_metrics(run)[-1]["step"]


def test_hydras_launcher_plugins_take_a_sweep(vrcpi):
    out, status = sweep("env=CartPole", *SMALL, "run_dir=sweep", "hydra/launcher=submitit_local")
    assert (status, "seed=0 finished" in out) == (0, True)
    vrcpi("train", "env=CartPole", *SMALL, "run_dir=alone")
    assert_same_run("alone", "sweep/env=CartPole_seed=0")


@pytest.mark.xdist_group("ray")
def test_ray_gives_the_same_weights_although_a_worker_is_killed(vrcpi, ray_cluster, monkeypatch):
    monkeypatch.setattr(on_ray, "LEG_SECONDS", 0.4)
    words, killed = ("env=CartPole", *SMALL, "steps=6000"), []

    def kill_a_worker():
        for _ in range(3000):
            for child in psutil.Process().children(recursive=True):
                with suppress(psutil.Error):
                    if "_run_leg" in "".join(child.cmdline()[:1]):
                        child.send_signal(signal.SIGKILL)
                        return killed.append(child)
            time.sleep(0.01)
        return None

    killer = threading.Thread(target=kill_a_worker)
    killer.start()
    vrcpi("train", "-m", *words, "seed=0,1", "launcher=ray", "run_dir=sweep")
    killer.join()
    assert killed
    for seed in (0, 1):
        vrcpi("train", *words, f"seed={seed}", f"run_dir={seed}")
        remote = Path(f"sweep/env=CartPole_seed={seed}")
        assert_same_run(str(seed), remote)
        assert [row["step"] for row in read_metrics(remote)] == list(range(256, 6145, 256))


def test_a_wider_sweep_keeps_its_runs_and_compare_names_methods_by_what_was_chosen(vrcpi):
    words = "env=cartpole-v1", "evaluation.episodes=1", "run_dir=sweep"
    assert sweep(*words, "steps=256")[1] == sweep(*words, "steps=256", "oracle=neural,tree")[1] == 0
    assert len(list(Path("sweep").iterdir())) == 2
    vrcpi("train", "env=CartPole", "steps=256", "run_dir=copy")
    vrcpi("train", "env=CartPole", "estimator=trajectory", "steps=9", "run_dir=other")
    curves = read_runs([Path("sweep"), Path("copy"), Path("other")])
    assert sorted((curve.task, curve.method) for curve in curves) == [
        ("CartPole-v1", "estimator=critic oracle=neural"),
        ("CartPole-v1", "estimator=critic oracle=tree"),
        ("CartPole-v1", "estimator=trajectory oracle=neural"),
    ]
