from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from tests import zoo
from tests.support import agent_for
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


def test_runs_on_two_python_functions_are_not_taken_for_copies():
    for length in (2, 3):
        values = {"steps": 1, "run_dir": f"runs/{length}"}
        train(agent_for(lambda length=length: zoo.Counter(length), values), quiet=True)
    assert [run.scores[-1] for run in read_runs([Path("runs")])] == [2, 3]
