import numpy as np
import pytest
import torch
from gymnasium import spaces

from tests import zoo
from tests.support import agent_for, block_of
from vrcpi_torch.evaluation import evaluate


class Noisy(zoo.Counter):
    """An action pays 0.5 after `delay` steps, which nothing shows, under noise of size 1."""

    observation_space = spaces.Box(-1, 1, (12,))

    def __init__(self, delay):
        super().__init__(length=50, truncate=True)
        self.owed = [0] * delay

    def observe(self):
        return self.np_random.uniform(-1, 1, 12).astype(np.float32)

    def reward(self, action):
        self.owed.append(action)
        return 0.5 * self.owed.pop(0) + self.np_random.normal()


class NowOrLater(zoo.Counter):
    """The first action chooses between 1 at once and 1.1 at the last of 40 steps."""

    observation_space = spaces.Box(0, 40, (2,))

    def __init__(self):
        super().__init__(length=40)
        self.choice = 0

    def observe(self):
        return np.array([self.t, self.t and 1 + self.choice], np.float32)

    def reward(self, action):
        if self.t == 0:
            self.choice = action
            return float(action == 0)
        return 1.1 * (self.choice == 1 and self.t == 39)


def critic_of(agent):
    return agent.algorithm.estimator.critic


def test_the_trace_is_short_where_errors_are_noise_but_late_effects_still_count():
    undecided = {"oracle.tau": 100, "estimator.updates": 12, "estimator.curiosity": 0}
    now, late, plain = (
        critic_of(agent_for(env, undecided).learn(6000))
        for env in (lambda: Noisy(0), lambda: Noisy(5), "CartPole-v1")
    )
    assert now.trace < 0.4 and plain.trace > 0.9
    assert now.noise.late_signal < 0.3 and late.noise.late_signal > 0.5


def test_episodes_of_one_length_are_not_discounted():
    agent = agent_for(NowOrLater).learn(6000)
    assert evaluate(agent.policy, NowOrLater, 1).greedy.mean == pytest.approx(1.1)


@pytest.mark.parametrize(
    ("env", "values", "gamma"),
    [
        (zoo.Counter, {}, 1),
        (zoo.Counter, {"algo.gamma": 0.9}, 0.9),
        (lambda: zoo.Counter(truncate=True), {}, 0.995),
        (lambda: zoo.Counter(201), {"estimator.block": 403}, 0.995),
        (zoo.ShortOrLong, {"estimator.block": 200}, 0.995),
    ],
)
def test_any_other_episodes_and_a_given_gamma_keep_the_discount(env, values, gamma):
    assert critic_of(agent_for(env, values).learn(1)).horizon.gamma == gamma


def test_rarity_follows_all_visits_so_far():
    agent = agent_for(lambda: zoo.Counter(4), {"estimator.curiosity": 0})
    critic, envs, rng = critic_of(agent), agent.envs, np.random.default_rng(0)
    for length in (4, 1, 1, 1):  # each first state is counted four times, and the others once
        envs.abandon(np.arange(envs.count))
        critic.remember(block_of(envs, agent.algorithm.policy, length, rng), counted=True)
    format = envs.spaces.format
    inputs = format.decode(format.pack([np.array([0.0, 3.0, 4.0])]))
    rarities = critic.counts.rarity(inputs, torch.tensor([True, True, False]))
    torch.testing.assert_close(rarities, torch.tensor([2 / 3, 4 / 3, 1]))
