import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector.utils import concatenate, create_empty_array
from sb3_contrib.common.maskable.evaluation import evaluate_policy as evaluate_masked
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor

from tests import zoo
from tests.support import agent_for
from vrcpi_torch import VRCPI, UsageError, load_policy

SPACES = {
    "matrix": (spaces.Box(-1, 1, (2, 3), np.float64), spaces.Discrete(2)),
    "scalar": (spaces.Box(-1, 1, ()), spaces.Box(-2, 2, (2,))),
    "lever": (spaces.Discrete(2), spaces.Box(-2, 2, ())),
    "image": (spaces.Box(0, 255, (9, 9, 3), np.uint8), spaces.MultiBinary(3)),
    "flags": (spaces.MultiBinary([2, 3]), spaces.MultiDiscrete([2, 3], start=[-1, 5])),
    "digits": (spaces.MultiDiscrete([[2, 3], [4, 5]]), spaces.Box(0, 2, (1,), np.int64)),
    "tuple": (spaces.Tuple([spaces.Discrete(4), spaces.Discrete(2, start=7)]), spaces.Discrete(2)),
    "nested": (
        spaces.Dict(
            a=spaces.Tuple([spaces.Box(0, 1, (3,), np.bool_), spaces.Discrete(3)]),
            b=spaces.Dict(c=spaces.Box(-9, 9, (2,), np.int64)),
        ),
        spaces.Discrete(3, start=4),
    ),
}


@pytest.mark.filterwarnings("ignore:.*lie on a grid")
@pytest.mark.parametrize(("observations", "actions"), SPACES.values(), ids=SPACES)
def test_a_loaded_policy_speaks_the_environments_own_spaces(observations, actions):
    agent = agent_for(lambda: zoo.AnySpaces(observations, actions), {"env.grid": 5}).learn(300)
    agent.policy.save("policy.pt")
    policy, samples = load_policy("policy.pt"), [observations.sample() for _ in range(5)]
    one_by_one = np.stack([policy.probabilities(sample) for sample in samples])
    vectorised = concatenate(observations, samples, create_empty_array(observations, 5))
    for batch in (samples, vectorised):
        assert policy.probabilities(batch) == pytest.approx(one_by_one, abs=1e-6)
        assert all(actions.contains(action) for action in policy.predict(batch)[0])
    assert actions.contains(policy.predict(samples[0], deterministic=True)[0])


def test_the_policy_reads_observations_as_the_learner_stored_them():
    agent = VRCPI("Blackjack-v1").learn(1000)
    states = agent.envs.states
    observations = np.hstack(agent.envs.spaces.format.unpack(states))
    inside = agent.policy.mixture.probabilities(agent.envs.spaces.format.decode(states))
    assert np.array_equal(agent.policy.probabilities(observations), inside)
    assert agent.policy.probabilities(observations[0].tolist()) == pytest.approx(inside[0].numpy())


@pytest.mark.parametrize(
    ("env", "observation", "masks", "message"),
    [
        ("CartPole-v1", np.zeros(5), None, r"shape \(5,\), but its space has \(4,\)"),
        ("CartPole-v1", [0, 0, np.nan, 0], None, "nan in entry 2"),
        ("CartPole-v1", np.zeros(4), [0, 0], "no legal action"),
        ("CartPole-v1", np.zeros(4), [1, 1, 1], "3 entries, but there are 2 actions"),
        ("CartPole-v1", np.zeros((3, 4)), [1, 1], "3 observations, but action_masks"),
        ("FrozenLake-v1", 16, None, "of 16, but its space has the whole numbers 0 to 15"),
        ("FrozenLake-v1", 0.5, None, "of 0.5, but its space has the whole numbers"),
        ("CartPole-v1", np.zeros(4), [0, -np.inf], "mask of -inf in entry 1"),
        ("CartPole-v1", (np.zeros(4), {}), None, "all that reset or step returned"),
        ("Blackjack-v1", ((9, 2, 0), {}), None, "all that reset or step returned"),
        ("Blackjack-v1", (9, 2, 0, 1), None, "4 parts, but its space is a Tuple of 3"),
        ("CartPole-v1", None, None, "of None, but it must be a number"),
        ("CartPole-v1", ["0"] * 4, None, "must be a number"),
        ("CartPole-v1", 1.0, None, r"shape \(\), but its space has \(4,\)"),
        ("Taxi-v4", 17, None, "action_masks=, or train with env.masks=false"),
        ("Blackjack-v1", (1, 2), None, r"of \(1, 2\), but its space has a part at \[2\]"),
    ],
)
def test_bad_input_is_named(env, observation, masks, message):
    with pytest.raises(UsageError, match=message):
        VRCPI(env).policy.predict(observation, action_masks=masks)


def test_stable_baselines3_evaluates_a_loaded_policy():
    agent_for(zoo.Echo).learn(2000).save("echo.pt")
    assert evaluate_policy(load_policy("echo.pt"), Monitor(zoo.Echo()), 4) == (5, 0)
    VRCPI("CartPole-v1").learn(2000).save("pole.pt")
    assert evaluate_policy(load_policy("pole.pt"), Monitor(gym.make("CartPole-v1")), 2)[0] > 30


def test_sb3_contrib_evaluates_a_loaded_policy_with_masks():
    agent_for(zoo.MaskedByMethod).learn(1000).save("masked.pt")
    assert evaluate_masked(load_policy("masked.pt"), Monitor(zoo.MaskedByMethod()), 4) == (3, 0)
