import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from tests import zoo
from tests.support import agent_for, assert_identical, block_of, box_format
from vrcpi_torch import VRCPI
from vrcpi_torch.evaluation import evaluate
from vrcpi_torch.exploration.stall import Stall
from vrcpi_torch.exploration.untried import Untried


class Corridor(gym.Env):
    """Turning back pays 0.01 and ends the episode. Going on costs, and the far end pays 1."""

    length = 8
    observation_space, action_space = spaces.Discrete(length + 1), spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = 0
        return self.place, {}

    def step(self, action):
        if action != self.place % 3:
            return self.place, 0.01, True, False, {}
        self.place += 1
        there = self.place == self.length
        return self.place, 1.0 if there else -0.001, there, False, {}


class Effort(zoo.Counter):
    """Every reward is the action's cost, so exploring begins at once."""

    def __init__(self, space):
        super().__init__(length=7, truncate=True)
        self.action_space = space

    def reward(self, action):
        return -float(np.square(action).sum())


SMALL = {"estimator.updates": 4, "estimator.block": 16, "oracle.updates": 2, "env.count": 8}
SPACES = [spaces.Discrete(3), spaces.Box(-1, 1, (2,)), spaces.MultiDiscrete([3] * 4)]


def test_a_small_reward_does_not_end_the_search():
    agent, returns = agent_for(Corridor, {"estimator.updates": 12, "oracle.updates": 4}), []

    def go_on(_, stats):
        returns.append(stats.mean_return)
        return (stats.mean_return or 0) < 0.5

    agent.learn(60_000, go_on)
    assert returns[15] == pytest.approx(0.01, abs=1e-3)  # it had settled for the small one
    assert evaluate(agent.policy, Corridor, 1).greedy.mean == pytest.approx(0.993)


@pytest.mark.parametrize("space", SPACES, ids=str)
def test_a_run_resumes_exactly_while_it_explores(space, tmp_path):
    unbroken = agent_for(lambda: Effort(space), SMALL).learn(4 * 128)
    assert unbroken.algorithm.estimator.scout.explorer
    unbroken.save(tmp_path / "a.pt")
    resumed = VRCPI.load(tmp_path / "a.pt", lambda: Effort(space))
    assert_identical(*(each.learn(3 * 128).record()["learner"] for each in (unbroken, resumed)))


def test_the_explorers_episodes_are_not_reported_as_the_policys():
    agent, reported = agent_for(lambda: Effort(SPACES[0]), SMALL), []
    agent.learn(8 * 7 * 32, lambda _, stats: reported.extend(stats.episodes))
    assert 0.4 < len(reported) / agent.envs.episodes < 0.7


class Brief(Effort):
    """Episodes are long only for a policy that rests."""

    def step(self, action):
        observation, reward, _, _, info = super().step(action)
        return observation, reward, bool(action), False, info


def test_the_explorer_gets_half_of_the_steps_although_its_episodes_are_short():
    settings = SMALL | {"env.max_steps": 100}
    agent, led = agent_for(lambda: Brief(spaces.Discrete(2)), settings).learn(2000), []
    agent.learn(1000, lambda *_: led.append(agent.algorithm.estimator.scout.until > 0))
    assert np.mean(led, 0).tolist() == [1, 0] * 4


def test_a_task_that_is_being_learnt_has_no_explorer():
    assert agent_for("CartPole-v1").learn(3000).algorithm.estimator.scout.explorer is None


def test_a_stall_lasts_as_long_as_the_progress_took_and_ends_with_more():
    agent = agent_for(zoo.Echo)
    steps = block_of(agent.envs, agent.algorithm.policy, 8, np.random.default_rng(0))
    stall = Stall(agent.envs.spaces.actions)
    end = 2 * 2000 + 5000
    periods = (1000, 0), (2000, 10), (3000, 10.2), (end - 1, 10.4), (2 * end, 10), (3 * end, 11)
    for now, level in periods:
        stall.observe(steps, [level] * 8, False, now)
        assert stall.holds(5000) == (now == 2 * end)


@pytest.mark.parametrize(
    ("scale", "patience", "comes"), [(1, 500, True), (1, 10**6, False), (0, 10**6, True)]
)
def test_patience_holds_the_explorer_back_unless_rewards_are_rare(
    scale, patience, comes, monkeypatch
):
    monkeypatch.setattr("vrcpi_torch.exploration.scout.GRACE", 500)
    undecided = {"oracle.tau": 1e4, "estimator.updates": 3, "estimator.patience": patience}
    agent = agent_for(lambda: zoo.Echo(scale=scale), undecided).learn(6000)
    assert bool(agent.algorithm.estimator.scout.explorer) == comes


def test_untried_actions_are_the_legal_ones_of_states_that_recur():
    format = box_format(1, 3, masked=True)
    masks = np.array([[1, 1, 1], [1, 1, 0], [1, 1, 1]], bool)
    states, untried = format.pack([np.arange(3.0), masks]), Untried(format)
    untried.add(states[[0, 0, 1]], np.array([0, 2, 1]))
    assert untried(states).tolist() == [[False, True, False], [True, False, False], [False] * 3]
