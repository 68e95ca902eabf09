import numpy as np
import pytest
from scipy import stats

from tests import zoo
from tests.support import agent_for
from vrcpi_torch import VRCPI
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


def test_max_steps_replaces_the_environments_own_limit():
    for limit in (50, 300):
        policy = agent_for("MountainCar-v0", {"env.max_steps": limit}).policy
        assert evaluate(policy, episodes=1).greedy.returns == [-limit]
