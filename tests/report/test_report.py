import csv
import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from scipy import stats

from tests import zoo
from tests.experiment.tiny import tiny
from vrcpi_torch.experiment.run import train
from vrcpi_torch.report import tables
from vrcpi_torch.report.curves import UNSOLVED, Curve, read_runs
from vrcpi_torch.report.statistics import bootstrap, improvement, interquartile_mean

RNG = np.random.default_rng(0)
STRATA = [RNG.normal(0, 1, 11), RNG.normal(5, 2, 14), RNG.exponential(3, 9)]


def curve(method, final, solved_at=UNSOLVED, task="task"):
    axis = np.array([1.0, 2.0])
    return Curve(task, method, 0, axis, axis, np.array([0, final]), 5.0, solved_at)


def test_the_interquartile_mean_and_its_stratified_interval_agree_with_scipy():
    def trimmed(*strata, axis=-1):
        return stats.trim_mean(np.concatenate(strata, axis), 0.25, axis)

    expected = stats.bootstrap(STRATA, trimmed, method="percentile", rng=1).confidence_interval
    value, *interval = bootstrap(interquartile_mean, STRATA)
    assert value == pytest.approx(trimmed(*STRATA))
    assert interval == pytest.approx(expected, abs=0.05)


def test_the_probability_of_improvement_is_mann_whitneys():
    x, y, z = (np.round(stratum) for stratum in STRATA)  # with ties
    expected = [stats.mannwhitneyu(a, b).statistic / (len(a) * len(b)) for a, b in ((x, z), (y, z))]
    assert improvement(x, z, y, z) == pytest.approx(np.mean(expected))


def test_unsolved_runs_count():
    runs = [
        curve("a", 9, (10, 1)),
        curve("a", 7, (30, 3)),
        curve("a", 2),
        curve("b", 6, (5, 1)),
        curve("b", 1),
    ]
    a, b = tables.by_task(runs).rows
    assert (a[4].value, a[6:], b[6:]) == (6, [2, 30, 3], [1, np.inf, np.inf])
    assert [row[2].value for row in tables.overall(runs).rows] == pytest.approx([6 / 9, 3.5 / 9])
    assert tables.improvements(runs).rows[0][2].value == pytest.approx(5 / 6)


def test_users_text_stays_text():
    table = tables.by_task([curve("a|<b>*c*", -3, task="=cmd()")])
    assert r"a\|\<b\>\*c\*" in table.markdown()
    assert table.csv().splitlines()[1].startswith("'=cmd(),a|<b>*c*,1,0,-3.0,,,")


def test_a_folder_without_runs_is_refused(vrcpi):
    assert "no run in" in vrcpi.error("compare", ".")


def run(folder, env="CartPole-v1", stop_at=None, **values):
    agent = tiny(env, {"steps": 32} | values)
    train(agent, lambda _, stats: stats.env_steps != stop_at, True, run_dir=f"runs/{folder}")


def test_runs_on_python_functions_have_their_tasks_names():
    run("a", lambda: gym.make("CartPole-v1"))
    run("b", lambda: gym.make("Acrobot-v1"), seed=1)
    run("c", lambda: zoo.Counter(2), seed=2)
    run("d", lambda: zoo.Counter(3), seed=3)
    curves = read_runs([Path("runs")])
    tasks = ["CartPole-v1", "Acrobot-v1", "Counter(length=2)", "Counter(length=3)"]
    assert [curve.task for curve in curves] == tasks
    assert [curve.threshold for curve in curves] == [475, -100, None, None]
    for name in "ab":  # as earlier releases left them
        Path("runs", name, "task.txt").unlink()
    a, b, *_ = read_runs([Path("runs")])
    assert "float32[4]" in a.task and "float32[6]" in b.task


def test_functions_that_only_their_logs_tell_apart_are_not_taken_for_copies():
    for name, scale in {"a": 1, "b": 2, "c": 2}.items():
        run(name, lambda s=scale: gym.wrappers.TransformReward(zoo.Counter(2), lambda r: s * r))
    a, b = read_runs([Path("runs")])
    assert (a.scores[-1], b.scores[-1]) == (2, 4) and a.task != b.task


def test_every_folder_is_used_or_named_and_only_finished_runs_are_final(vrcpi):
    run("a crashed", stop_at=16)
    run("b rerun")
    run("c stopped", seed=1, max_seconds=1e-9)
    for name in ("d copy", "e empty", "f no log"):
        shutil.copytree("runs/b rerun", f"runs/{name}")
    Path("runs/e empty/config.yaml").write_text("")
    Path("runs/f no log/metrics.jsonl").unlink()
    out = vrcpi("compare", "runs", "runs/b rerun", "threshold=1", "format=svg")
    named = [line.split(":")[0] for line in out.splitlines() if line.startswith("Left out")]
    left_out = ["a crashed", "d copy", "e empty", "f no log"]
    assert sorted(named) == [f"Left out runs/{name}" for name in left_out]
    assert "runs/e empty/config.yaml is" in Path("runs/comparison/report.md").read_text()
    [row] = csv.DictReader(Path("runs/comparison/by_task.csv").read_text().splitlines())
    [rerun] = read_runs([Path("runs/b rerun")])
    assert (row["runs"], row["unfinished"], row["solved"]) == ("2", "1", "1")
    assert float(row["final IQM"]) == rerun.scores[-1]


def test_each_target_return_is_the_threshold_of_its_own_runs():
    run("a", target_return=1)
    run("b", target_return=100, seed=1)
    rows = tables.by_task(read_runs([Path("runs")])).rows
    assert [(row[1], row[5], row[6]) for row in rows] == [
        ("target_return=1.0", 1, 1),
        ("target_return=100.0", 100, 0),
    ]


def test_a_grid_sets_runs_apart():
    run("a")
    run("c", "Pendulum-v1")
    with pytest.warns(UserWarning, match="grid of 5"):
        run("d", "Pendulum-v1", **{"env.grid": 5})
    # The defaults that the spaces chose for one of them are no part of its name.
    methods = [curve.method for curve in read_runs([Path("runs")])]
    assert methods == ["env.grid=None"] * 2 + ["env.grid=5"]


def test_settings_that_look_like_another_spaces_defaults_still_name_a_method():
    run("a")
    run("b", **{"algo.gamma": 0.99, "oracle.tau": 0.1, "oracle.width": 64, "estimator.window": 8})
    assert "algo.gamma=0.99 " in read_runs([Path("runs")])[1].method
