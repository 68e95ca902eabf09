import importlib.util

import pytest

from vrcpi_torch import UsageError
from vrcpi_torch.envs.names import means, plain_id, registered_id, suite_of


@pytest.mark.parametrize(
    ("typed", "found", "suite"),
    [
        ("cartpole", "CartPole-v1", None),
        ("Breakout-v4", "Breakout-v4", "Atari"),
        ("PongNoFrameskip-v4", "PongNoFrameskip-v4", "Atari"),
        ("ale/breakout", "ALE/Breakout-v5", "Atari"),
        ("ale_py:ALE/Pong-v5", "ALE/Pong-v5", "Atari"),
        ("minatar/asterix", "MinAtar/Asterix-v1", "MinAtar"),
        ("minigrid-empty-5x5", "MiniGrid-Empty-5x5-v0", None),
        ("popgym-RepeatFirstEasy-v0", "popgym-RepeatFirstEasy-v0", None),
    ],
)
def test_ids_are_found_as_they_are_typed(typed, found, suite):
    assert (registered_id(typed), plain_id(typed), suite_of(typed)) == (found, found, suite)


@pytest.mark.parametrize("name", ["Taxi-v0", "no_such_module:Pong-v4"])
def test_an_unknown_name_stays_as_it_is(name):
    assert (plain_id(name), suite_of(name)) == (name, None)


def test_a_name_means_a_saved_id_without_importing_it():
    assert means("mine:myenv", "mine:MyEnv-v3")
    assert not means("CartPole-v0", "CartPole-v1")


def test_a_suite_that_is_not_installed_is_named(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(UsageError, match="pip install highway-env"):
        registered_id("highway-fast-v99")
