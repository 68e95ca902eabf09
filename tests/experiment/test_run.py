import os
import signal
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tests.support import agent_for, assert_same_run, launch
from vrcpi_torch import VRCPI, Config, UsageError, load_policy
from vrcpi_torch.checkpoints import archive
from vrcpi_torch.experiment import folder as run_folder
from vrcpi_torch.experiment.dashboard import LAYOUT, Dashboard, tag
from vrcpi_torch.experiment.folder import read_metrics
from vrcpi_torch.experiment.run import train

QUICK = "env=Acrobot", "evaluation.episodes=1", "env.max_steps=60"


def events(folder):
    return EventAccumulator(str(folder), {"scalars": 0}).Reload()


def logged_steps(folder):
    steps = [row["step"] for row in read_metrics(Path(folder))]
    assert steps == [event.step for event in events(folder).Scalars(tag("advantage"))]
    return steps


def wait_for_step(process, folder, step):
    while not any(row["step"] >= step for row in read_metrics(Path(folder))):
        assert process.poll() is None, process.communicate()
        time.sleep(0.01)


def test_the_folder_and_the_dashboard(vrcpi):
    vrcpi("train", "env=CartPole", "steps=1024", "run_dir=run", "evaluation.video=true")
    assert {path.name for path in Path("run/checkpoints").iterdir()} == {"last.pt", "best.pt"}
    assert run_folder.read_config(Path("run")).steps == 1024
    board = events("run")
    charted = {name for charts in LAYOUT.values() for name in charts.values()}
    assert set(map(tag, charted)) <= set(board.Tags()["scalars"])
    assert board.Images("1-learning/policy")[0].encoded_image_string.startswith(b"GIF")
    assert board.PluginTagToContent("hparams") and board.PluginTagToContent("custom_scalars")
    shares = [
        value for name, value in read_metrics(Path("run"))[-1].items() if name.startswith("time_")
    ]
    assert min(shares) > 0 and sum(shares) == pytest.approx(1)


def test_a_finite_mdp_logs_its_true_gaps(vrcpi):
    words = "estimator=trajectory", "oracle=tabular", "algo.gamma=0.8", "estimator.episodes=200"
    vrcpi(
        "train",
        "env=vrcpi/Garnet-v0",
        *words,
        "env.count=200",
        "algo.eta=0.2",
        "env.max_steps=80",
        "steps=60000",
        "run_dir=run",
    )
    first, *_, last = read_metrics(Path("run"))
    for gap in ("local_gap", "global_gap"):
        assert -1e-6 < last[gap] < first[gap] / 4
    assert 0 < last["gradient_error"] < first["gradient_error"]


def test_an_extended_run_equals_an_unbroken_one_without_evaluation(vrcpi):
    vrcpi("train", *QUICK, "steps=2048", "run_dir=whole", "evaluation.episodes=0")
    vrcpi("train", *QUICK, "steps=1024", "run_dir=parts")
    assert "Finished at step 1,024" in vrcpi("train", "resume=parts")
    vrcpi("train", "resume=parts", "steps=2048")
    assert_same_run("whole", "parts")
    assert logged_steps("parts") == logged_steps("whole") == list(range(256, 2049, 256))
    assert "algo.eta differs" in vrcpi.error("train", "resume=parts", "algo.eta=0.11")


def test_a_run_resumed_at_once_or_by_a_slower_clock_keeps_its_curves(tmp_path, monkeypatch):
    for step, clock in enumerate([2e9, 2e9, 1.9e9]):
        monkeypatch.setattr("time.time", lambda clock=clock: clock)
        Dashboard(tmp_path, Config(), step, exact=False).log({"step": step + 1, "advantage": 0.0})
    assert logged_steps(tmp_path) == [1, 2, 3]


def test_kills_at_random_moments_change_nothing(vrcpi):
    kills, rng = int(os.environ.get("VRCPI_KILLS", 3)), np.random.default_rng(0)
    words = *QUICK, f"steps={8192 + 1024 * kills}", "checkpoint_every=512", "evaluation.every=2048"
    vrcpi("train", *words, "run_dir=whole")
    process = launch(*words, "run_dir=killed")
    for kill in range(kills):
        wait_for_step(process, "killed", 1024 * (kill + 1))
        time.sleep(rng.uniform(0, 0.04))
        process.kill()
        process.communicate()
        assert read_metrics(Path("killed"))[-1]["step"] - VRCPI.load("killed").env_steps <= 512
        process = launch("resume=killed")
    process.communicate()
    assert_same_run("whole", "killed")
    assert logged_steps("killed") == logged_steps("whole")
    assert not list(Path("killed").rglob("*.draft"))


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_and_a_second_writer_is_refused(vrcpi, stop):
    process = launch(*QUICK, "steps=1e7", "run_dir=run")
    wait_for_step(process, "run", 512)
    assert "Another process" in vrcpi.error("train", "resume=run")
    process.send_signal(stop)
    out, err = process.communicate()
    assert (process.returncode, err, "resume=run" in out) == (128 + stop, "", True)
    assert VRCPI.load("run").env_steps == logged_steps("run")[-1]


def test_two_runs_never_share_a_folder(vrcpi):
    assert len({run_folder.create(Config()) for _ in range(3)}) == 3
    vrcpi("train", *QUICK, "steps=1", "run_dir=run")
    assert "resume=run" in vrcpi.error("train", *QUICK, "run_dir=run")
    Path("mine").mkdir()
    Path("mine/config.yaml").write_text("precious")
    assert "of its own" in vrcpi.error("train", *QUICK, "run_dir=mine")


def test_after_a_nan_the_last_checkpoint_loads(vrcpi):
    words = "env=tests.zoo:Faulty-v0", "env.kwargs={fault:reward,at:375}", "checkpoint_every=1000"
    assert "nan at step 3000" in vrcpi.error("train", *words, "run_dir=run")
    assert VRCPI.load("run", trust=True).env_steps == 2816


def test_the_best_checkpoint_is_chosen_by_the_mode_that_works(vrcpi):
    words = "env=vrcpi/AliasedCorridor-v0", "env.max_steps=12", "evaluation.episodes=200"
    vrcpi("train", *words, "estimator=trajectory", "algo.gamma=0.9", "steps=4000", "run_dir=run")
    rows = [row for row in read_metrics(Path("run")) if "greedy_return" in row]
    best = archive.read(f"run/{archive.BEST}")
    assert {row["greedy_return"] for row in rows} == {0}
    assert best["score"] == max(row["stochastic_return"] for row in rows) > 0.6
    assert load_policy("run").probabilities(0).min() > 0.2


def test_hooks_stop_a_run(vrcpi):
    vrcpi(
        "train", *QUICK, "steps=1e6", "evaluation.every=512", "target_return=-60", "run_dir=target"
    )
    assert logged_steps("target") == [256, 512]
    assert "Stopped and saved at step 256" in vrcpi("train", *QUICK, "max_seconds=1e-9")
    agent = agent_for("CartPole-v1", {"run_dir": "hook"})
    summary = train(agent, lambda agent, stats: stats.iteration < 3, quiet=True)
    assert (summary.complete, VRCPI.load("hook").env_steps) == (False, 768)


def test_a_run_uses_one_thread():
    seen = []
    torch.set_num_threads(2)
    train(
        agent_for("CartPole-v1", {"steps": 1}),
        lambda *_: seen.append(torch.get_num_threads()),
        True,
    )
    torch.set_num_threads(1)
    assert seen == [1]


def test_saving_from_python_cannot_spoil_a_run(vrcpi):
    vrcpi("train", *QUICK, "steps=256", "run_dir=run")
    with pytest.raises(UsageError, match="can be resumed"):
        load_policy("run").save("run/checkpoints/last.pt")
    with pytest.raises(UsageError, match="another run"):
        VRCPI("CartPole-v1").save("run")
    VRCPI.load("run").learn(1).save("run")
    assert VRCPI.load("run").env_steps == 512


def test_a_new_total_is_saved_at_once(vrcpi):
    words = "env=tests.zoo:Faulty-v0", "env.kwargs={fault:reward,at:60}", "evaluation.episodes=0"
    vrcpi("train", *words, "steps=256", "run_dir=run")
    assert "nan" in vrcpi.error("train", "resume=run", "steps=9999", "trust=true")
    assert archive.read("run")["config"]["steps"] == 9999
    assert "total" in vrcpi.error("train", "resume=run", "steps=10", "trust=true")


def test_a_damaged_run_goes_on_from_its_best_checkpoint(vrcpi):
    vrcpi("train", *QUICK, "steps=1024", "run_dir=whole")
    vrcpi("train", *QUICK, "steps=512", "run_dir=run")
    assert "if last.pt is damaged" in vrcpi.error("train", "resume=run/checkpoints/best.pt")
    Path("run/checkpoints/last.pt").write_bytes(bytes(100))
    with Path("run/metrics.jsonl").open("ab") as file:
        file.write(bytes(20) + b"\n")
    assert "best.pt" in vrcpi.error("train", "resume=run")
    vrcpi("train", "resume=run/checkpoints/best.pt", "steps=1024")
    assert_same_run("whole", "run")
