"""What a run says of its own failure."""

import numpy as np
import pytest

from tests import zoo
from tests.data.test_memory import Delayed
from tests.support import agent_for
from vrcpi_torch import Config
from vrcpi_torch.experiment.diagnosis import diagnose
from vrcpi_torch.experiment.run import train

STEPS = np.arange(1, 101) * 1000


def logged(corners, noise=2.0, error=0.02, advantage=(50, 20), scores=None, trained=True):
    """Rows whose returns run through the `corners`, with five evaluations."""
    true = np.interp(STEPS, np.linspace(1000, 100_000, len(corners)), corners)
    returns = true + noise * np.random.default_rng(0).normal(size=100)
    rows = [
        {"step": step, "critic_error": error, "advantage": advantage[i >= 10]}
        | ({"train_return": returns[i]} if trained else {})
        for i, step in enumerate(STEPS.tolist())
    ]
    for row, score in zip(rows[19::20], scores or true[19::20], strict=True):
        row["greedy_return"] = score
    return rows


STALLED = logged([30, 40, 40, 40], error=0.45)
CASES = {
    "healthy": (logged([0, 100, 100, 100]), {}, None),
    "noisy": (logged([0, 100, 100, 100], noise=30), {}, None),
    "no reward": (
        logged([-200] * 2, noise=0),
        {},
        "every return was -200. Try estimator.curiosity=2,",
    ),
    "perfect from the start": (logged([500] * 2, noise=0), {"start_from": "run"}, None),
    "improving": (logged([0, 100]), {"steps": 100_000}, "folder and steps=200000."),
    "at its target": (logged([0, 100]), {"target_return": 99}, None),
    "only lagging": (logged([0, 100], scores=[50, 100, 100, 100, 100]), {}, None),
    "fallen": (logged([0, 100, 100, 30]), {}, "start_from= this run's folder and algo.eta=0.05."),
    "a dip": (logged([0, 100, 100, 85]), {}, None),
    "hidden": (STALLED, {}, "misses 45% of its targets' variance. The observation may hide"),
    "stalled with memory": (STALLED, {"memory": True}, "The rewards may be noisy."),
    "settled in noise": (logged([30, 40, 40, 40], error=0.7, advantage=(50, 2)), {}, None),
    "learnt in noise": (logged([-50, -10, -10, -10], noise=6, error=0.9), {}, None),
    "learnt clearly": (logged([30, 40, 40, 40], noise=0.2, error=0.45), {}, None),
    "too short": (STALLED[:9], {}, None),
    "empty": ([], {}, None),
}


@pytest.mark.parametrize(("rows", "values", "words"), CASES.values(), ids=CASES)
def test_each_kind_of_curve(rows, values, words):
    advice = diagnose(rows, Config.from_dict(values))
    assert advice is None if words is None else words in advice


def test_evaluations_stand_in_for_training_returns():
    rows = [{"step": i, "greedy_return": min(i, 20 - i)} for i in range(20)]
    assert "has fallen" in diagnose(rows, Config())


@pytest.mark.parametrize(
    ("env", "words"), [(zoo.Counter, "No reward was found"), (Delayed, "memory=true")]
)
def test_a_real_run_ends_with_its_advice(env, words, capsys):
    agent = agent_for(env, {"estimator.block": 8, "estimator.updates": 9})
    assert words in train(agent, steps=1500).advice
    assert words in capsys.readouterr().out
