"""The summary of an episode, in training, in `predict` and in exported programs."""

import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium import spaces

from tests import zoo
from tests.support import PARTS, agent_for, assert_identical
from vrcpi_torch import VRCPI, UsageError, load_policy
from vrcpi_torch.actions.table import Table
from vrcpi_torch.data.memory import Memory, Parts
from vrcpi_torch.envs.collector import Collector
from vrcpi_torch.evaluation import evaluate
from vrcpi_torch.tools.export import export

SMALL = {"memory": True, "estimator.block": 7, "estimator.updates": 3, "oracle.updates": 2}
IMAGE = spaces.Box(0, 255, (12, 12, 3), np.uint8)
MIXED = spaces.Dict(image=IMAGE, k=spaces.Discrete(3, start=2**40), x=spaces.Box(-1, 1, (3,)))
NESTED = spaces.Dict(move=spaces.Box(-1, 1, (2,)), tool=spaces.Discrete(3))
TASKS = {
    "numbers": lambda: zoo.AnySpaces(spaces.Box(-1, 1, (2,)), spaces.Discrete(3), masked=True),
    "categories": lambda: zoo.AnySpaces(spaces.Discrete(500), spaces.Discrete(100)),
    "mixed": lambda: zoo.AnySpaces(MIXED, NESTED),
}


class Delayed(zoo.Counter):
    """Pays for repeating the bit that was shown one step earlier: 5 at best, and 2.5 by chance."""

    observation_space = spaces.Discrete(2)

    def __init__(self):
        super().__init__(length=6)

    def observe(self):
        self.shown = [*(self.shown if self.t else []), int(self.np_random.integers(2))]
        return self.shown[-1]

    def reward(self, action):
        return float(self.t > 0 and action == self.shown[-2])


def test_the_summary_against_literal_numbers():
    memory = Memory([1], [2], Table.numbered(2))
    summary = torch.zeros(1, memory.size)
    for action, seen in [(1, [8.0, 1, 0]), (1, [16, 0, 1]), (0, [15, 0, 1])]:
        summary = memory(summary, torch.tensor([action]), torch.tensor([seen]).float())
    parts = Parts(*(part.tolist() for part in summary[0].split([159, 2, 8, 10, 5, 12, 3, 1])))
    assert parts.window == [15, 0, 1, 16, 0, 1, 8, 1, 0, *[8, 0, 0] * 50]
    assert parts.velocities == [-1, 8]
    assert parts.actions == [1, 0, 0, 1, 0, 0, 0, 0]  # no action led to the first observation
    assert parts.averages[:5] == [9.75, 49 / 512, 15 / 64, 1 / 8, 7 / 64]
    assert (parts.sums, parts.first, parts.time) == ([39, 1, 2, 1, 1], [8, 1, 0], [3])
    assert parts.dials[:2] + parts.dials[6:8] == pytest.approx([0, -1, 1, 0], abs=1e-6)


def test_the_projection_never_changes_and_keeps_a_screen_small():
    memory = Memory([84 * 84 * 4], [], Table.numbered(6))
    pixel = torch.eye(1, 84 * 84 * 4)
    summary = memory(torch.zeros(1, memory.size), torch.tensor([0]), pixel)
    assert summary[0, :2].tolist() == pytest.approx([0.09762701, 0.43037873])
    assert memory.size < 400


def test_a_smooth_numbers_past_starts_faint():
    def gain(env):
        q = agent_for(env, SMALL).learn(1).algorithm.estimator.critic.q
        first = -1 - q.format.memory._seen
        return float((q.moments.scaling["scale"] * q.moments._variance.sqrt())[0, first])

    assert gain("CartPole-v1") < 0.05 < 0.3 < gain(TASKS["numbers"])


@pytest.mark.parametrize("part", PARTS)
def test_every_estimator_and_oracle_learns_to_remember(part):
    values = PARTS[part] | {"memory": True, "algo.gamma": 0.5, "algo.eta": 0.3}
    noisy = {"estimator.samples": 512, "algo.eta": 0.1} if part == "paper" else {}
    agent = agent_for(Delayed, values | noisy).learn(30_000 if noisy else 700)
    assert evaluate(agent.policy, Delayed, 20).greedy.mean == 5


def played(policy, env, seed):
    """Each step's observation, mask, action and state, for one greedy episode."""
    (observation, info), state, over = env.reset(seed=seed), None, False
    while not over:
        mask = info.get("action_mask")
        action, state = policy.predict(observation, state, state is None, True, mask)
        yield observation, mask, action, state
        observation, _, over, _, info = env.step(action)


@pytest.mark.parametrize("env", TASKS.values(), ids=TASKS)
def test_resuming_and_predicting_agree_with_training(env):
    agent = agent_for(env, SMALL).learn(50)  # in the middle of episodes
    agent.save("agent.pt")
    policy, resumed = load_policy("agent.pt"), VRCPI.load("agent.pt", env)
    assert_identical(resumed.learn(100).record()["learner"], agent.learn(100).record()["learner"])

    actor = policy.actor(True, np.random.default_rng(0))
    trained = [steps.states for steps in Collector(agent.envs, actor).episodes(1)]
    states = [state for *_, state in played(policy, env(), int(agent.envs._seeds[0]))]
    summaries = policy.format.summaries(np.concatenate(trained))
    assert np.array_equal(np.concatenate(states)[:, : summaries.shape[1]], summaries)


@pytest.mark.parametrize(("task", "suffix"), [("numbers", "onnx"), ("mixed", "pt2")])
def test_an_exported_program_carries_the_state(task, suffix):
    policy = agent_for(TASKS[task], SMALL).learn(50).policy
    examples = export(policy, f"policy.{suffix}")
    if suffix == "onnx":
        session = onnxruntime.InferenceSession("policy.onnx")
    else:
        program = torch.export.load("policy.pt2").module()
    carried, previous = np.zeros_like(examples["state"][:1]), 2
    for observation, mask, action, state in played(policy, TASKS[task](), 0):
        feed = {"observation": observation, "action_mask": mask, "previous_action": previous}
        if task == "mixed":
            feed |= {f"observation.{key}": part for key, part in observation.items()}
        feed = {name: np.asarray(each)[None] for name, each in feed.items()} | {"state": carried}
        if suffix == "onnx":
            first, *_, carried = session.run(None, {name: feed[name] for name in examples})
        else:
            first, *_, carried = (
                x.numpy() for x in program(*(torch.tensor(feed[n]) for n in examples))
            )
        np.testing.assert_allclose(carried, state[:, : carried.shape[1]], rtol=1e-4, atol=0.02)
        if task == "mixed":
            assert first[0] == pytest.approx(action["move"], abs=1e-4)
        else:
            assert first.argmax() == action
        previous = action


def test_each_episode_of_a_batch_starts_on_its_own():
    policy = agent_for(Delayed, SMALL).learn(50).policy
    _, first = policy.predict([0, 1], deterministic=True)
    _, second = policy.predict([0, 1], first, [False, True], deterministic=True)
    assert np.array_equal(second[1], first[1])
    assert np.array_equal(second[:1], policy.predict(0, first[0], deterministic=True)[1])
    assert not np.array_equal(second[0], first[0])
    fresh = policy.probabilities([0, 1], episode_start=True)
    assert (policy.probabilities([0, 1], state=first) != fresh).all()


def test_a_state_that_is_lost_or_does_not_fit_is_refused():
    policy = agent_for(Delayed, SMALL).policy
    _, state = policy.predict(0)
    for lost in (policy.predict, policy.probabilities, lambda x: policy.predict(x, None, False)):
        with pytest.raises(UsageError, match="not given its state back"):
            lost(0)
    with pytest.raises(UsageError, match=r"shape \(1, \d+\), and these observations need \(2,"):
        policy.predict([0, 1], state)
    with pytest.raises(UsageError, match="3 flags for 2 observations"):
        policy.predict([0, 1], None, [True] * 3)
    policy.predict(0, state)
    policy.predict(0)  # the next episode


def test_stable_baselines_evaluates_it():
    evaluation = pytest.importorskip("stable_baselines3.common.evaluation")
    from stable_baselines3.common.env_util import make_vec_env

    values = PARTS["tabular"] | {"memory": True, "algo.gamma": 0.5}
    policy = agent_for(Delayed, values).learn(700).policy
    assert evaluation.evaluate_policy(policy, make_vec_env(Delayed, 3, seed=0), 12) == (5, 0)
