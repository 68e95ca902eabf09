from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from vrcpi_torch import Config, UsageError
from vrcpi_torch.config import AlgoConfig, EnvConfig, NeuralConfig, TrajectoryConfig


@pytest.mark.parametrize(
    ("key", "value", "read"),
    [
        ("algo.lam", "0.03", 0.03),
        ("algo.lam", 1, 1.0),
        ("algo.lam", np.float32(0.5), 0.5),
        ("steps", "1e5", 100_000),
        ("steps", "100_000", 100_000),
        ("steps", np.int64(7), 7),
        ("seed", 2**70 + 1, 2**70 + 1),
        ("seed", str(2**60 + 1), 2**60 + 1),
        ("target_return", "-1e2", -100.0),
        ("env.masks", "false", False),
        ("env.wrappers", ("A",), ["A"]),
        ("run_dir", Path("a"), "a"),
    ],
)
def test_a_value_with_one_meaning_is_read(key, value, read):
    assert repr(Config().with_values({key: value}).flat()[key]) == repr(read)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("steps", True, "steps must be a whole number, not True."),
        ("steps", 1.5, "steps must be a whole number, not 1.5."),
        ("steps", float("inf"), "steps must be a whole number, not inf."),
        ("steps", None, "steps must be a whole number, not None."),
        ("steps", 0, "steps=0 is out of range. Choose a value in (0, inf)."),
        ("algo.gamma", 1, "algo.gamma=1.0 is out of range. Choose a value in [0, 1)."),
        ("algo.lam", "0,03", "algo.lam must be a number, not '0,03'."),
        ("algo.option", 3, "algo.option=3 is out of range. Choose a value in [1, 2]."),
        ("oracle.width", 0, "oracle.width=0 is out of range. Choose a value in (0, inf)."),
        ("env.masks", 2, "env.masks must be true or false, not 2."),
        ("env.wrappers", "A", "env.wrappers must be a list, not 'A'."),
        ("env.kwargs", [1], "env.kwargs must be a mapping, not [1]."),
        ("device", "cude", "device=cude is unknown. Did you mean cuda?"),
        ("seed.x", 1, "seed must be a whole number, not {'x': 1}."),
        ("given", 1, "There is no setting given."),
        ("estimator", "papr", "There is no estimator 'papr'. Did you mean paper?"),
    ],
)
def test_any_other_gets_one_line(key, value, message):
    with pytest.raises(UsageError) as error:
        Config().with_values({key: value})
    assert str(error.value).startswith(message)


@pytest.mark.parametrize(
    ("idle", "beside", "remedy"),
    [
        ({"env.workers": 2}, {}, {"env.backend": "subprocess"}),
        ({"algo.warmup": 9}, {}, {"algo.schedule": "local"}),
        ({"algo.horizon": 9}, {}, {"algo.option": 1}),
        ({"estimator.clip": 0.5}, {"algo.hessian": False}, {"algo.hessian": True}),
        ({"evaluation.every": 9}, {"evaluation.episodes": 0}, {"evaluation.episodes": 1}),
        ({"estimator.averaged_over": 9}, {"estimator": "trajectory"}, {"estimator": "critic"}),
        (
            {"estimator.width": 9},
            {"estimator": "trajectory", "estimator.critic": False},
            {"estimator.critic": True},
        ),
    ],
)
def test_a_change_without_effect_is_refused_unless_it_was_stored(idle, beside, remedy):
    [(key, value)] = idle.items()
    with pytest.raises(UsageError, match=f"{key} has no effect"):
        Config().with_values(beside | idle)
    assert Config().with_values(beside | idle | remedy).flat()[key] == value
    stored = Config().with_values(beside | idle, allow_idle=True).to_dict()
    assert Config.from_dict(stored).with_values({"steps": 5}).flat()[key] == value


def test_sections_are_checked_when_made_directly_too():
    with pytest.raises(UsageError, match="no effect"):
        TrajectoryConfig(critic=False, width=8)
    with pytest.raises(UsageError, match=r"oracle\.lr=-1"):
        replace(NeuralConfig(), lr=-1)
    assert AlgoConfig(warmup=1) == AlgoConfig()
    assert replace(EnvConfig(backend="ray", workers=2), backend="local").workers == 2
