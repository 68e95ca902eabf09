import gc
import random
import weakref
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.wrappers import TransformObservation, TransformReward

from benchmarks.own_tasks import SparseReward
from benchmarks.presets import exact_return
from tests import zoo
from tests.support import PARTS, agent_for, assert_identical
from vrcpi_torch import VRCPI, UsageError, load_policy, make_agent
from vrcpi_torch.evaluation import evaluate

each_part = pytest.mark.parametrize("values", PARTS.values(), ids=PARTS)


def learner(agent):
    return agent.record()["learner"]


def test_learn_rounds_up_calls_back_and_stops():
    agent, steps = VRCPI("CartPole-v1"), []
    agent.learn(300, callback=lambda agent, stats: steps.append(stats.env_steps))
    assert steps == [256, 512]
    agent.learn(10_000, callback=lambda agent, stats: np.float64(stats.iteration) < 4)
    assert agent.env_steps == 1024


@each_part
def test_learn_leaves_no_trace(values, capfd):
    torch.set_num_threads(2)
    before = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
    with torch.no_grad():
        agent_for(zoo.Echo, values).learn(300)
    after = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    assert (threads, after, tuple(capfd.readouterr())) == (2, before, ("", ""))
    assert not list(Path().iterdir())


def test_make_agent_and_the_constructor_build_the_same_learner():
    words = make_agent("env=CartPole", "seed=3", "algo.gamma=0.9").learn(600)
    assert_identical(learner(words), learner(VRCPI("CartPole-v1", seed=3, gamma=0.9).learn(600)))


def test_neighbouring_seeds_share_no_episode_seed():
    def seeds_of(seed):
        seen = set()

        class Spy(zoo.Counter):
            def reset(self, *, seed=None, options=None):
                seen.add(seed)
                return super().reset(seed=seed)

        agent = VRCPI(Spy, seed=seed).learn(1000)
        training = set(seen)
        seen.clear()
        evaluate(agent.policy, Spy, seed=seed)
        return [training, seen]

    groups = [group for seed in range(3) for group in seeds_of(seed)]
    assert min(map(len, groups)) >= 100
    assert len(set().union(*groups)) == sum(map(len, groups))


@each_part
def test_spaces_that_do_not_start_at_zero_are_learnt_and_loaded(values):
    agent_for(zoo.Echo, values, gamma=0.5).learn(3000).save("agent.pt")
    actions, _ = load_policy("agent.pt").predict(np.array([-1, 0, 1]), deterministic=True)
    assert actions.tolist() == [-1, 0, 1]


@each_part
@pytest.mark.parametrize("scale", [2.0**20, 2.0**-20])
def test_the_scale_of_rewards_changes_nothing(values, scale):
    plain, scaled = (
        agent_for(lambda s=s: zoo.Echo(scale=s), values).learn(600) for s in (1, scale)
    )
    observations = np.array([-1, 0, 1])
    expected = plain.policy.probabilities(observations)
    assert scaled.policy.probabilities(observations) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("scale", [1e6, 1e-6])
def test_cartpole_is_learnt_with_scaled_rewards_and_shifted_observations(scale):
    def make():
        env = TransformReward(gym.make("CartPole-v1"), lambda reward: reward * scale)
        return TransformObservation(env, lambda observation: observation + 1000, None)

    agent = VRCPI(make).learn(8000)
    assert evaluate(agent.policy, make, episodes=5).score > 300 * scale
    agent.save("agent.pt")
    observations = 1000 + np.random.default_rng(0).normal(size=(50, 4)) / 10
    loaded = load_policy("agent.pt").probabilities(observations)
    assert np.array_equal(loaded, agent.policy.probabilities(observations))


DEGENERATE = {
    "no reward": (lambda: zoo.Echo(scale=0), {}),
    "one-step episodes": (lambda: zoo.Echo(length=1), {}),
    "one action": (
        lambda: zoo.AnySpaces(gym.spaces.Discrete(3, start=-1), gym.spaces.Discrete(1)),
        {},
    ),
    "one environment": (zoo.Echo, {"env.count": 1}),
    "one row": (zoo.Echo, {"algo.capacity": 1}),
    "no future": (zoo.Echo, {"algo.gamma": 0, "algo.eta": 1}),
}


@each_part
@pytest.mark.parametrize(("make", "changes"), DEGENERATE.values(), ids=DEGENERATE)
def test_degenerate_tasks_give_probabilities(values, make, changes):
    probabilities = agent_for(make, values | changes).learn(200).policy.probabilities([-1, 0, 1])
    assert probabilities.min() >= 0
    assert probabilities.sum(1) == pytest.approx(1)


@pytest.mark.parametrize(
    "values",
    [
        {"estimator.block": 1, "estimator.batch": 1, "estimator.updates": 1, "estimator.window": 1},
        {"estimator.name": "trajectory", "estimator.episodes": 1},
        {"estimator.name": "paper", "estimator.samples": 1, "algo.gamma": 0.5},
    ],
)
def test_a_batch_of_one_with_a_constant_feature(values):
    agent = agent_for(zoo.OneState, values | {"env.count": 1, "oracle.batch": 1}).learn(60)
    assert agent.policy.probabilities([[0.0], [1e9]]).sum(1) == pytest.approx(1)


def test_an_environment_that_reuses_its_array_gives_the_same_run():
    shared = np.zeros(4, np.float32)

    def overwrite(observation):
        shared[:] = observation
        return shared

    reusing = VRCPI(lambda: TransformObservation(gym.make("CartPole-v1"), overwrite, None))
    assert_identical(learner(reusing.learn(600)), learner(VRCPI("CartPole-v1").learn(600)))


@each_part
@pytest.mark.parametrize("make", [zoo.Masked, zoo.MaskedByMethod])
def test_masks_never_leak(values, make):
    agent = agent_for(make, values).learn(1500)  # the environment refuses illegal actions
    env = make()
    env.reset()
    probabilities = agent.policy.probabilities(0, action_masks=env.mask())
    assert np.flatnonzero(probabilities).tolist() == [0, 500, 990]
    assert evaluate(agent.policy, make, episodes=3).greedy.mean == 3


@each_part
def test_an_empty_mask_is_refused(values):
    with pytest.raises(UsageError, match="no legal action at step"):
        agent_for(lambda: zoo.Masked(empty_at=2), values).learn(1000)


@each_part
@pytest.mark.parametrize("env", ["FrozenLake-v1", "Taxi-v4"])
def test_save_and_load_go_on_bit_for_bit(values, env):
    values = values | {"algo.capacity": 300}  # both rings wrap around
    unbroken = agent_for(env, values).learn(700)
    unbroken.save("half.pt")
    resumed = VRCPI.load("half.pt")
    assert_identical(learner(resumed.learn(700)), learner(unbroken.learn(700)))


@pytest.mark.parametrize(
    "env", ["LunarLander-v3", "Blackjack-v1", "Pendulum-v1", "vrcpi/Garnet-v0"]
)
def test_running_episodes_are_restored(env):
    unbroken = agent_for(env, {"algo.option": 1, "algo.horizon": 6}).learn(1000)
    unbroken.save("half.pt")
    assert_identical(learner(VRCPI.load("half.pt").learn(1000)), learner(unbroken.learn(1000)))


@pytest.mark.filterwarnings("error:.*Fresh episodes")
def test_sticky_actions_do_not_cross_episodes():
    small = {"env.count": 64, "estimator.block": 12, "estimator.updates": 2, "oracle.updates": 1}
    unbroken = agent_for("MinAtar/Breakout-v1", small | {"env.kwargs.sticky_action_prob": 0.5})
    unbroken.learn(1).save("half.pt")
    assert_identical(learner(VRCPI.load("half.pt").learn(1)), learner(unbroken.learn(1)))


def test_an_environment_that_cannot_be_restored_starts_fresh_episodes():
    VRCPI(zoo.Device).learn(1).save("agent.pt")
    with pytest.warns(UserWarning, match="Fresh episodes"):
        agent = VRCPI.load("agent.pt", zoo.Device)
    assert agent.learn(1).envs.lengths.tolist() == [32 % 5] * 8


def test_a_restart_distribution_opens_a_lock_that_is_out_of_reach_without_it():
    def opened(restart):
        values = {"estimator.name": "trajectory", "oracle.name": "tabular"}
        values |= {"estimator.episodes": 64, "estimator.updates": 6, "env.count": 64}
        agent = agent_for("vrcpi/CombinationLock-v0", values, restart=restart).learn(60_000)
        return evaluate(agent.policy, episodes=20).greedy.mean

    assert (opened(None), opened({"start": "uniform"})) == (0, 1)


def test_a_restart_function_acts_in_training_only_and_is_needed_again():
    def late(env, rng):
        env.unwrapped.t = 3
        return env.unwrapped.observe(), {}

    agent = VRCPI(zoo.Counter, restart=late)
    assert {episode.length for episode in agent.algorithm.iterate().episodes} == {2}
    assert evaluate(agent.policy, zoo.Counter, episodes=2).score == 5
    agent.save("agent.pt")
    with pytest.raises(UsageError, match="restart="):
        VRCPI.load("agent.pt", zoo.Counter)
    resumed = VRCPI.load("agent.pt", zoo.Counter, restart=late)
    assert_identical(learner(resumed.learn(1)), learner(agent.learn(1)))


def test_one_object_cannot_stand_for_several_copies():
    env = gym.make("CartPole-v1")
    with pytest.raises(UsageError, match=r"same CartPole-v1 twice.*num_envs=1"):
        VRCPI(lambda: env)


def test_rewards_that_grow_by_a_hundred_orders_of_magnitude():
    class Growing(zoo.Echo):
        total = 0

        def reward(self, action):
            self.total += 1
            return super().reward(action) * (1e-100 if self.total < 100 else 1)

    policy = VRCPI(Growing, gamma=0.5).learn(4000).policy
    assert policy.predict([-1, 0, 1], deterministic=True)[0].tolist() == [-1, 0, 1]


@pytest.mark.parametrize("estimator", ["paper", "trajectory"])
def test_no_training_return_is_reported_where_long_episodes_are_abandoned(estimator):
    agent = VRCPI(zoo.ShortOrLong, estimator=estimator, gamma=0.5)
    assert agent.algorithm.iterate().mean_return is None


@each_part
def test_the_previous_policy_is_the_one_that_acted(values):
    agent = agent_for("Taxi-v4", values).learn(1)
    inputs = agent.envs.spaces.format.decode(agent.envs.states[:8].copy())
    for _ in range(3):
        before = agent.policy.mixture.probabilities(inputs)
        torch.testing.assert_close(agent.learn(1).policy.mixture.last_two(inputs)[1], before)


def test_two_threads_are_repeatable_too():
    space = gym.spaces.MultiDiscrete([3] * 12)
    agents = (
        agent_for(lambda: zoo.AnySpaces(space, gym.spaces.Discrete(2)), {"threads": 2})
        for _ in range(2)
    )
    assert_identical(*(learner(agent.learn(1)) for agent in agents))


def test_the_defaults_come_within_3_percent_of_taxis_optimum():
    policy = VRCPI("Taxi-v4").learn(70_000).policy
    assert exact_return("Taxi-v4", policy) >= 0.97 * exact_return("Taxi-v4", None)


def test_the_defaults_find_a_sparse_reward():
    policy = VRCPI(SparseReward).learn(50_000).policy
    assert evaluate(policy, SparseReward, episodes=1).greedy.mean == 1


def test_a_dropped_agent_frees_its_memory_at_once():
    gc.disable()
    try:
        agent = VRCPI("CartPole-v1").learn(1)
        replay = weakref.ref(agent.algorithm.estimator.critic.replay)
        del agent
        assert replay() is None
    finally:
        gc.enable()
