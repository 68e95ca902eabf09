import gymnasium as gym
import numpy as np
import pytest
from gymnasium.wrappers import TimeLimit
from scipy import stats

from tests import zoo
from tests.support import agent_for
from vrcpi_torch import VRCPI
from vrcpi_torch.envs import vector
from vrcpi_torch.evaluation import evaluate
from vrcpi_torch.theory.intervals import mean_interval


@pytest.mark.parametrize("count", [2, 3, 10, 100, 5000])
def test_the_interval_is_students(count):
    values = np.random.default_rng(count).normal(size=count)
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert mean_interval(values) == pytest.approx(expected, rel=1e-5)


def test_short_episodes_get_no_favour():
    policy = VRCPI(zoo.ShortOrLong).policy
    results = [evaluate(policy, zoo.ShortOrLong, 40, seed).greedy for seed in range(15)]
    assert {len(result.returns) for result in results} == {40}
    assert np.mean([result.mean for result in results]) == pytest.approx(50.5, abs=6)


def test_an_endless_episode_stops_at_a_stated_cap():
    result = evaluate(VRCPI("CliffWalking-v1").policy, episodes=1)  # greedy walks into the top wall
    assert result.greedy.returns == [-10_000]
    assert "1 met a time limit (cap: 10,000 steps)" in str(result)


class SkipsFrames(gym.Wrapper):
    def step(self, action):
        for _ in range(4):
            observation, _, terminated, truncated, info = super().step(action)
            if terminated or truncated:
                break
        return observation, 1, terminated, truncated, info


@pytest.mark.parametrize(
    ("env", "values", "length", "cap"),
    [
        ("MountainCar-v0", {"env.max_steps": 50}, 50, 50),
        ("MountainCar-v0", {"env.max_steps": 300}, 300, 300),
        (lambda: gym.make("MountainCar-v0"), {"env.max_steps": 300}, 300, 300),
        ("MountainCar-v0", {"env.max_steps": 8, "env.wrappers": [f"{__name__}:SkipsFrames"]}, 8, 8),
        ("MountainCar-v0", {}, 200, None),
        (lambda: zoo.Counter(7, truncate=True), {}, 7, None),
        (lambda: TimeLimit(zoo.Counter(10**9), 500), {}, 500, 500),
        ("CliffWalking-v1", {"env.backend": "envpool"}, 400, 400),
        ("MountainCar-v0", {"env.backend": "envpool"}, 200, None),
    ],
)
def test_the_users_time_limit_wins_and_ours_is_named_only_when_it_cuts(
    env, values, length, cap, monkeypatch
):
    monkeypatch.setattr(vector, "DEFAULT_TIME_LIMIT", 400)
    result = evaluate(agent_for(env, values).policy, env, episodes=1, trust=True)
    assert (abs(result.greedy.mean), result.greedy.cap) == (length, cap)
    assert "1 met a time limit" in str(result)
    assert ("cap" in str(result)) == bool(cap)
