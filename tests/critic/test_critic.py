import numpy as np
import pytest
import torch

from tests import zoo
from tests.support import agent_for, block_of, environments
from vrcpi_torch import UsageError
from vrcpi_torch.config import CriticConfig
from vrcpi_torch.critic.loss import equations, squared_error
from vrcpi_torch.critic.replay import Replay, Windows
from vrcpi_torch.critic.scale import ValueScale
from vrcpi_torch.critic.targets import Reading, retrace, uncorrected
from vrcpi_torch.system.devices import HOST


def test_each_trace_gives_a_target():
    values = {"estimator.advantage_trace": 0, "estimator.curiosity": 0}
    agent, rng = agent_for("CartPole-v1", values), np.random.default_rng(0)
    critic, policy = agent.algorithm.estimator.critic, agent.algorithm.policy
    critic.remember(block_of(agent.envs, policy, 32, rng))
    returns, rewards = critic.examples(policy, 200).targets
    assert (rewards == 1).all()  # Q is still 0
    assert returns.max() > 10


@pytest.mark.parametrize("cuts", [True, False])
def test_only_retrace_cuts_a_trace_at_an_action_that_the_policy_shuns(cuts):
    values = {"estimator.retrace": cuts, "estimator.curiosity": 0}
    agent, rng = agent_for("CartPole-v1", values), np.random.default_rng(0)
    critic, policy = agent.algorithm.estimator.critic, agent.algorithm.policy
    steps = block_of(agent.envs, policy, 32, rng)
    critic.remember(steps._replace(chances=steps.chances * 1e9))  # as if π/μ were 0
    [targets] = critic.examples(policy, 200).targets
    assert targets.max() == pytest.approx(1) if cuts else targets.max() > 10  # Q is still 0


def test_the_loss_against_literal_numbers():
    scale = ValueScale(3, HOST)
    scale.mean, scale.spreads = 10.0, torch.tensor([4.0, 1.0, 1.0])
    outputs = torch.tensor([[0.5, 3.0, -1.0]])  # V = 12, and A(s, 0) − π·A = 1
    deviations, targets = torch.tensor([[0.25, -0.25]]), torch.tensor([[21.0], [17.0]])
    system = equations(deviations, targets, torch.tensor([12.0]), scale)
    errors = (13 - 21) ** 2 / 4**2, (1 - (17 - 12)) ** 2 / (4 * 1)
    assert squared_error(outputs, *system) == pytest.approx(np.mean(errors))


def test_a_change_of_scale_moves_q_by_its_mean_error_and_no_label():
    agent = agent_for("CartPole-v1", {"estimator.averaged_over": 10}).learn(1000)
    q, rows = agent.algorithm.estimator.critic.q, next(agent.algorithm.dataset.batches())
    pi = agent.policy.mixture.probabilities(rows.inputs)
    before, targets = q(rows.inputs, pi), torch.linspace(-500, 900, 50)
    q.rescale(*q.scale.follow(targets, targets / 9, torch.tensor(3.0), 0.5))
    torch.testing.assert_close(q.labels(rows.inputs), rows.gains)
    torch.testing.assert_close(q(rows.inputs, pi), before + 3, atol=1e-3, rtol=0)


def test_retrace_against_literal_numbers():
    def column(*values):
        return torch.tensor(values)[:, None]

    # A step, a step cut by a time limit, its last state, a terminating step, and its last state.
    windows = Windows(
        states=None,
        actions=column(0, 1, 0, 0, 0),
        chances=column(0.5, 0.8, 0.5, 0.5, 0.5),
        acted=column(True, True, False, True, False),
        rewards=column(1.0, 2.0, 99.0, 3.0, 99.0),
        terminated=column(False, False, True, True, False),
        halves=None,
    )
    reading = Reading(
        values=column(0.0, 14.0, 40.0, 7.0, 99.0),
        taken=column(0.0, 20.0, 30.0, 7.0, 99.0),
        chances=column(0.5, 0.4, 0.5, 0.5, 0.5),
        baselines=None,
    )
    targets = retrace(windows, reading, gamma=0.5, trace=0.9)[[0, 1, 3], 0]
    assert targets.tolist() == pytest.approx([1 + 0.5 * (14 + 0.9 * 0.5 * (22 - 20)), 22, 3])
    targets = retrace(windows, uncorrected(windows, reading), gamma=0.5, trace=0.9)[[0, 1, 3], 0]
    assert targets.tolist() == pytest.approx([1 + 0.5 * (0.1 * 14 + 0.9 * 22), 22, 3])


@pytest.mark.parametrize("length", [1, 3, 7])
@pytest.mark.parametrize("capacity", [12, 1000])
def test_replay_holds_true_transitions_and_the_datasets_states(length, capacity):
    rng, envs = np.random.default_rng(0), environments(lambda: zoo.Counter(length), 3)
    policy, replay, places, states = (
        agent_for(zoo.Counter).algorithm.policy,
        Replay(capacity, 3, envs.spaces.format),
        [],
        [],
    )
    for block in (1, 5, 2, 30, 3):
        steps = block_of(envs, policy, block, rng)
        places.append(replay.add(steps))
        states.append(steps.states)
        kept = replay.states(torch.cat(places)[-capacity:])
        assert np.array_equal(kept, np.concatenate(states)[-capacity:])
        windows = replay.sample(200, 4, 1.0, rng)
        counts, acted = windows.states.view(torch.float32)[..., 0], windows.acted[:-1]
        assert acted.any()
        assert torch.equal(counts[1:][acted], counts[:-1][acted] + 1)
        assert torch.equal(windows.terminated[:-1][acted], counts[1:][acted] == length)


def test_curiosity_lasts_only_while_rewards_say_nothing():
    def strength(env):
        return agent_for(env).learn(1000).algorithm.estimator.report["curiosity"]

    assert (
        strength(lambda: zoo.Echo(scale=0)) == strength("MountainCar-v0") == CriticConfig.curiosity
    )
    assert strength(zoo.Echo) == strength("CartPole-v1") == 0


def test_real_actions_have_no_advantages_for_a_second_trace():
    with pytest.raises(UsageError, match=r"advantage_trace.*real-valued"):
        agent_for("Pendulum-v1", {"estimator.advantage_trace": 0.3})
