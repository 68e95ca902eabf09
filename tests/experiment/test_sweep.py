import csv
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest.mock import Mock

import psutil
import pytest

from tests.support import assert_same_run, launch
from tests.system.simulators import wait_for_the_end_of, wait_until
from vrcpi_torch import VRCPI
from vrcpi_torch.experiment.folder import read_config, read_metrics
from vrcpi_torch.experiment.sweep.job import Result
from vrcpi_torch.report.curves import read_runs
from vrcpi_torch.system import memory

SMALL = "steps=512", "evaluation.episodes=2", "env.max_steps=30"
ON_RAY = "launcher=ray", "run_dir=sweep"


def test_a_sweep_is_continued_and_compared(vrcpi):
    words = "env=CartPole,Acrobot", "algo=vrcpi,cpi", *SMALL
    vrcpi("train", "-m", *words, "seed=0")
    [home] = Path("runs").iterdir()
    done = home / "env=Acrobot_algo=cpi_seed=0/checkpoints/last.pt"
    stamp = done.stat().st_mtime_ns
    vrcpi("train", "-m", *words, "seed=range(2)")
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


def test_a_failed_run_does_not_stop_the_others(vrcpi):
    words = "env=tests.zoo:Faulty-v0", "env.kwargs.fault=die,raise,reward,none"
    status, out, _ = vrcpi.attempt("train", "-m", *words, *SMALL, "run_dir=a sweep")
    assert status == 1
    for outcome in ("exit code -9", "ZeroDivisionError", "a reward of nan", "none_seed=0 finished"):
        assert outcome in out


def test_a_setting_needs_to_matter_to_only_one_run(vrcpi):
    words = "env=CartPole", *SMALL, "algo.schedule=constant,local", "algo.warmup=10"
    assert vrcpi("train", "-m", *words).count("finished") == 2


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_sweep_saves_its_running_runs_and_leaves_no_process(stop):
    process = launch("-m", "env=CartPole", "seed=0,1", "steps=1e7", "jobs=1", "run_dir=sweep")
    wait_until(lambda: read_metrics(Path("sweep/env=CartPole_seed=0")))
    descendants = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(stop)
    wait_for_the_end_of(descendants)
    out, err = process.communicate()
    assert ("seed=0 stopped" in out, "Traceback" in err) == (stop == signal.SIGTERM, False)
    [run] = Path("sweep").iterdir()
    assert VRCPI.load(run).env_steps == read_metrics(run)[-1]["step"]


def test_runs_that_do_not_fit_in_memory_together_take_turns(vrcpi):
    capacity = int(0.7 * memory.free_bytes(0) / 100)  # a step of CartPole takes about 100 bytes
    words = "env=CartPole", *SMALL, f"algo.capacity={capacity},1e13", "jobs=2"
    out = vrcpi.attempt("train", "-m", *words).out
    assert f"{capacity}_seed=0 finished" in out
    assert "seed=0 failed: The stored steps would take" in out


def test_a_job_that_meets_its_time_limit_is_saved_and_continued(vrcpi):
    words, run = ("env=CartPole", *SMALL, "steps=6000"), Path("sweep/env=CartPole_seed=0")
    process = launch("-m", *words, "run_dir=sweep", "hydra/launcher=submitit_local")
    wait_until(lambda: read_metrics(run))
    *_, job = psutil.Process(process.pid).children(recursive=True)
    job.send_signal(signal.SIGUSR2)
    wait_for_the_end_of([job])
    assert 0 < VRCPI.load(run).env_steps < 6000
    assert "seed=0 finished" in process.communicate()[0]
    vrcpi("train", *words, "run_dir=alone")
    assert_same_run("alone", run)


def test_slurm_is_asked_to_requeue_and_its_refusal_is_told(vrcpi, monkeypatch):
    slurm = Mock()
    slurm.return_value.map_array.side_effect = RuntimeError("invalid\npartition")
    monkeypatch.setattr("submitit.AutoExecutor", slurm)
    words = "train", "-m", "env=CartPole", "hydra/launcher=submitit_slurm"
    assert "said: invalid partition." in vrcpi.attempt(*words).out
    assert slurm.call_args.kwargs["slurm_max_num_timeout"] == 20
    vrcpi.attempt(*words, "hydra.launcher.max_num_timeout=1")
    assert slurm.call_args.kwargs["slurm_max_num_timeout"] == 1
    assert "no effect" in vrcpi.error(*words, "jobs=2")
    assert "partiton" in vrcpi.error(*words, "hydra.launcher.partiton=cpu")


@contextmanager
def meanwhile(action):
    with ThreadPoolExecutor() as pool:
        done = pool.submit(action)
        yield
        done.result()


def ray_workers():
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if "".join(child.cmdline()[:1]) == "ray::_work":
                yield child


@pytest.mark.xdist_group("ray")
def test_ray_gives_the_same_weights_although_its_workers_are_killed(vrcpi, ray_cluster):
    assert [node["NodeManagerAddress"] for node in ray_cluster.nodes()] == ["127.0.0.1"] * 2
    words, killed = ("env=CartPole", *SMALL, "steps=6000", "checkpoint_every=512"), []
    runs = [Path(f"sweep/env=CartPole_seed={seed}") for seed in (0, 1)]

    def kill_a_worker():
        wait_until(lambda: any(map(read_metrics, runs)))
        for worker in ray_workers():
            worker.kill()
            killed.append(worker)

    with meanwhile(kill_a_worker):
        vrcpi("train", "-m", *words, "seed=0,1", *ON_RAY)
    assert killed
    for seed, run in enumerate(runs):
        vrcpi("train", *words, f"seed={seed}", f"run_dir={seed}")
        assert_same_run(str(seed), run)
        assert [row["step"] for row in read_metrics(run)] == list(range(256, 6145, 256))


@pytest.mark.xdist_group("ray")
def test_ray_gets_every_run_at_once_and_ctrl_c_brings_them_home(vrcpi, ray_cluster, monkeypatch):
    cancel = Mock(wraps=ray_cluster.cancel)
    monkeypatch.setattr(ray_cluster, "cancel", cancel)
    words = "env=CartPole", *SMALL, "steps=1e7", "max_seconds=600", "checkpoint_every=2048"

    def begun():
        return [run for run in Path("sweep").glob("*") if read_metrics(run)]

    def press_ctrl_c():
        try:
            wait_until(lambda: len(begun()) == 2)  # one on each node
        finally:
            os.kill(os.getpid(), signal.SIGINT)

    with meanwhile(press_ctrl_c):
        outcome = vrcpi.attempt("train", "-m", *words, "seed=0,1,2", *ON_RAY)
    assert (outcome.status, outcome.out.count(" stopped"), cancel.call_count) == (1, 2, 1)
    for run in begun():
        assert VRCPI.load(run).env_steps == read_metrics(run)[-1]["step"] > 2048


@pytest.mark.xdist_group("ray")
def test_a_run_that_ray_keeps_killing_fails_with_rays_reason(vrcpi, ray_cluster, monkeypatch):
    get, kills = ray_cluster.get, []

    def get_or_fail(task, **options):
        if isinstance(answer := get(task, **options), Result):
            kills.append(task)
            raise ray_cluster.exceptions.OutOfMemoryError("The node is\nlow on memory.")
        return answer

    monkeypatch.setattr(ray_cluster, "get", get_or_fail)
    out = vrcpi.attempt("train", "-m", "env=CartPole", "algo.capacity=1e13", "launcher=ray").out
    assert "failed: OutOfMemoryError: The node is low on memory." in out
    assert len(kills) == 6


def test_a_value_that_only_other_spaces_have_by_default_makes_another_sweep(vrcpi):
    words = "train", "-m", "env=Pendulum", "evaluation.episodes=0", "steps=1"
    assert "failed" not in vrcpi(*words) + vrcpi(*words, "algo.eta=0.2")
    assert sorted(read_config(run).algo.eta for run in Path("runs").glob("*/*")) == [0.2, 0.3]


def test_a_sweep_over_steps_leaves_a_begun_folder_to_a_run_that_is_long_enough(vrcpi):
    words = "train", "-m", "env=CartPole", "evaluation.episodes=0", "run_dir=sweep"
    vrcpi(*words, "steps=512")
    [begun] = Path("sweep").iterdir()
    assert "failed" not in vrcpi(*words, "steps=256,512")
    assert len(list(Path("sweep").iterdir())) == 2 and read_config(begun).steps == 512


def test_a_wider_sweep_keeps_its_runs_and_compare_names_methods_by_what_was_chosen(vrcpi):
    words = "env=cartpole-v1", "evaluation.episodes=1", "run_dir=sweep"
    vrcpi("train", "-m", *words, "steps=256")
    vrcpi("train", "-m", *words, "steps=256", "oracle=neural,tree")
    assert len(list(Path("sweep").iterdir())) == 2
    vrcpi("train", "env=CartPole", "steps=256", "run_dir=copy")
    vrcpi("train", "env=CartPole", "estimator=trajectory", "steps=9", "run_dir=other")
    curves = read_runs([Path("sweep"), Path("copy"), Path("other")])
    assert sorted((curve.task, curve.method) for curve in curves) == [
        ("CartPole-v1", "estimator=critic oracle=neural"),
        ("CartPole-v1", "estimator=critic oracle=tree"),
        ("CartPole-v1", "estimator=trajectory oracle=neural"),
    ]
