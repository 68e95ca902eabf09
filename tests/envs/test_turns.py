"""Episodes survive errors, and other users of the same simulator."""

from contextlib import closing
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from tests import zoo
from tests.support import agent_for, assert_identical, environments
from vrcpi_torch import UsageError
from vrcpi_torch.evaluation import evaluate
from vrcpi_torch.tools import video

ALONE = {"env.count": 1, "estimator.updates": 2, "oracle.updates": 2}


class Licensed(gym.Wrapper):
    """Only one can be open, in all processes, and a closed one is of no use."""

    def __init__(self):
        Path("licence").touch(exist_ok=False)
        super().__init__(gym.make("CartPole-v1"))

    def close(self):
        Path("licence").unlink()
        self.step = self.reset = None


def shared():
    env = Licensed()
    return lambda: env


@pytest.mark.parametrize("way", [shared, lambda: Licensed], ids=["one object", "one at a time"])
def test_a_single_simulator_is_evaluated_and_watched_without_changing_the_run(way):
    make, plain = way(), agent_for("CartPole-v1", ALONE)
    with pytest.raises(UsageError, match=r"env\.count=1"):
        agent_for(make)
    with closing(agent_for(make, ALONE)) as agent:
        for _ in range(3):
            agent.learn(1), plain.learn(1)
            assert evaluate(agent.policy, make, 2) == evaluate(plain.policy, episodes=2)
        video.require_renderer(agent.envs.source)
        assert_identical(agent.learn(1).record()["learner"], plain.learn(1).record()["learner"])
    assert not Path("licence").exists()


def test_the_user_may_play_with_a_single_simulator_between_two_iterations():
    env, plain = gym.make("CartPole-v1"), agent_for("CartPole-v1", ALONE).learn(64)
    agent = agent_for(lambda: env, ALONE).learn(32)
    env.reset()
    assert_identical(agent.learn(32).record()["learner"], plain.record()["learner"])


def test_a_policy_of_many_copies_is_evaluated_on_a_single_one():
    policy = agent_for("CartPole-v1").policy
    results = (evaluate(policy, env, 3).greedy.returns for env in (Licensed, None))
    assert sorted(next(results)) == sorted(next(results))


def play(envs, rounds):
    slots, seen = np.arange(envs.count), []
    for _ in range(rounds):
        envs.reset(np.flatnonzero(~envs.running))
        seen.append(envs.step(slots, envs.lengths // 4 % 2).states.tolist())
    return seen


def fail(result):
    raise ZeroDivisionError


def interrupt(result):
    raise KeyboardInterrupt


@pytest.mark.parametrize(
    ("backend", "fault", "error"),
    [
        ("local", fail, ZeroDivisionError),
        ("local", interrupt, KeyboardInterrupt),
        ("local", lambda result: result[:4], UsageError),
        ("subprocess", lambda result: zoo.os._exit(1), UsageError),
    ],
)
def test_going_on_after_an_error_gives_the_unbroken_episodes(backend, fault, error):
    def once(result):
        if Path("happened").exists():
            return result
        Path("happened").touch()
        return fault(result)

    def make():
        return zoo.Changed(gym.make("CartPole-v1"), once, at=40)

    settings = {"backend": backend, "workers": None if backend == "local" else 1}
    with closing(environments(make, 3, **settings)) as envs:
        plain = environments("CartPole-v1", 3)
        assert play(envs, 5) == play(plain, 5)
        with pytest.raises(error), envs.undone_on_error():
            play(envs, 50)
        assert_identical(envs.state_dict(), plain.state_dict())
        assert envs.backend.closed == (backend != "local")  # saving has not touched it
        assert play(envs, 50) == play(plain, 50)
        assert envs.take_finished() == plain.take_finished() != []


def test_episodes_that_cannot_be_replayed_are_over_before_anyone_steps_them():
    envs = environments(zoo.Device, 2)
    play(envs, 2)
    with pytest.raises(ZeroDivisionError), envs.undone_on_error():
        fail(play(envs, 1))
    with pytest.warns(UserWarning, match="Fresh episodes"):
        assert not envs.running.any()
