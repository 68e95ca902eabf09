import numpy as np
import pytest
import torch

from tests import zoo
from tests.support import (
    REFERENCES,
    agent_for,
    assert_unbiased,
    environments,
    finite_environments,
    per_state,
    reference,
    table_mixture,
)
from vrcpi_torch.config import AlgoConfig, CriticConfig
from vrcpi_torch.critic.replay import Replay, Windows
from vrcpi_torch.critic.targets import retrace
from vrcpi_torch.envs.finite import FiniteEnv
from vrcpi_torch.estimators.critic import CriticEstimator, roll_out
from vrcpi_torch.system.devices import HOST
from vrcpi_torch.system.stopwatch import Stopwatch
from vrcpi_torch.tools.truth import Truth


@pytest.mark.parametrize("name", REFERENCES)
def test_the_state_weights_give_the_visit_half_of_the_hessian(name):
    """With the exact Q as critic, b = 0, no clip, and γ^i kept."""
    mdp, exact = reference(name)
    count, length, estimates = 3000, 40, []
    for seed in range(20):
        envs = finite_environments(mdp, count, seed)
        format = envs.spaces.format
        policy = table_mixture(format, exact["pi"], exact["previous_pi"])
        steps, scores = roll_out(envs, policy, length, np.zeros(count), np.random.default_rng(seed))
        first_episode = steps.first.reshape(length, count).cumsum(0) == 1
        discounts = (mdp.gamma ** np.arange(length)[:, None] * first_episode).ravel()
        visits = per_state(format, steps.states, (discounts * scores)[:, None])
        estimates.append(visits * exact["Q"] / count)
    assert_unbiased(estimates, exact["hvp_visit_half"], 0.04)


def test_fresh_weights_are_lambda_plus_the_clipped_scores():
    mdp, exact = reference("terminating")
    algo, lam = AlgoConfig(gamma=mdp.gamma), 0.25
    estimator = CriticEstimator(
        finite_environments(mdp, 8), algo, CriticConfig(), np.random.default_rng(0)
    )
    policy = table_mixture(estimator.format, exact["pi"], exact["previous_pi"])
    weights = estimator.rows(policy, lam, Stopwatch()).weights.numpy() * 256 * (1 - mdp.gamma)

    rng = np.random.default_rng(0)
    twin = CriticEstimator(finite_environments(mdp, 8), algo, CriticConfig(), rng)
    b = rng.random(8)
    steps, scores = roll_out(twin.envs, policy, 32, b, rng)
    assert weights == pytest.approx(lam + np.clip((1 - lam * b[steps.slots]) * scores, -lam, lam))
    at_clip = np.isclose(np.abs(weights - lam), lam).mean()
    assert 0 < estimator.report["hessian_clipped"] == at_clip < 1


@pytest.mark.parametrize(("truncate", "value"), [(True, 10), (False, 1 / (1 - 0.9 * 0.8))])
@pytest.mark.parametrize("estimator", ["critic", "trajectory"])
def test_a_time_limit_is_not_the_end(estimator, truncate, value):
    values = {"estimator.name": estimator, "estimator.trace": 0, "algo.gamma": 0.9}
    agent = agent_for(lambda: zoo.OneState(truncate=truncate), values)
    inputs, seen = agent.envs.spaces.format.decode(agent.envs.states), []
    for _ in range(80):
        agent.algorithm.iterate()
        seen.append(agent.algorithm.estimator.q(inputs, agent.policy.mixture.probabilities(inputs)))
    assert np.mean(seen[40:], axis=0) == pytest.approx(value, rel=0.04)


@pytest.mark.parametrize(
    "values", [{}, {"estimator.advantage_trace": 0.3, "estimator.averaged_over": 20}]
)
def test_the_critic_follows_the_current_policy_and_relabels_old_rows(values):
    mdp, _ = reference("continuing")
    agent = agent_for(lambda: FiniteEnv(mdp), {"algo.floor": 0.3} | values, gamma=mdp.gamma)
    agent.learn(15_000)
    truth, (oldest, *_) = Truth.of(agent), agent.algorithm.dataset.batches()
    exact = mdp.Q(truth.tables(agent.algorithm.policy)[0])[oldest.inputs.codes[:, 0]]
    pi = agent.policy.mixture.probabilities(oldest.inputs)
    assert agent.algorithm.estimator.q(oldest.inputs, pi).numpy() == pytest.approx(exact, abs=0.06)
    assert oldest.gains.numpy() == pytest.approx(exact - exact.mean(1, keepdims=True), abs=0.04)


def test_the_advantages_follow_a_second_target():
    def trained(trace):
        return agent_for("CartPole-v1", {"estimator.advantage_trace": trace}).learn(1).algorithm

    one_step, traced = trained(0), trained(1)
    first, second = (next(each.dataset.batches()).gains for each in (one_step, traced))
    assert not torch.allclose(first, second, atol=0.01)

    unfitted = agent_for("CartPole-v1", {"estimator.advantage_trace": 0}).algorithm
    q, rng = unfitted.estimator.q, np.random.default_rng(0)
    q.remember(roll_out(unfitted.estimator.envs, unfitted.policy, 32, np.zeros(8), rng)[0])
    q.curiosity._initial = 0
    returns, rewards = q._examples(unfitted.policy, 200).targets
    assert (rewards == 1).all()  # Q is still 0
    assert returns.max() > 10


def test_a_change_of_scale_leaves_the_labels_as_they_are():
    agent = agent_for("CartPole-v1", {"estimator.averaged_over": 10}).learn(1000)
    q, rows = agent.algorithm.estimator.q, next(agent.algorithm.dataset.batches())
    examples = q._examples(agent.algorithm.policy, 100)
    q._rescale(examples._replace(targets=10 * examples.targets))
    torch.testing.assert_close(q.advantages(rows.inputs), rows.gains)


def test_retrace_against_literal_numbers():
    def column(*values):
        return torch.tensor(values)[:, None]

    # A step, a step cut by a time limit, its last state, a terminating step, and its last state.
    windows = Windows(
        states=None,
        actions=column(0, 1, 0, 0, 0),
        chances=column(0.5, 0.8, 0.0, 0.5, 0.0),
        rewards=column(1.0, 2.0, 99.0, 3.0, 99.0),
        terminated=column(False, False, True, True, False),
    )
    q = column([0.0, 0.0], [10.0, 20.0], [30.0, 50.0], [7.0, 7.0], [99.0, 99.0])
    pi = column([0.5, 0.5], [0.6, 0.4], [0.5, 0.5], [0.5, 0.5], [0.5, 0.5])
    targets = retrace(windows, q, pi, gamma=0.5, trace=0.9)[[0, 1, 3], 0]
    assert targets.tolist() == pytest.approx([1 + 0.5 * (14 + 0.9 * 0.5 * (22 - 20)), 22, 3])


@pytest.mark.parametrize("length", [1, 3, 7])
@pytest.mark.parametrize("capacity", [12, 1000])
def test_replay_holds_true_transitions_and_the_datasets_states(length, capacity):
    rng, envs = np.random.default_rng(0), environments(lambda: zoo.Counter(length), 3)
    policy, replay, places, states = (
        agent_for(zoo.Counter).algorithm.policy,
        Replay(capacity, 3, 4, HOST),
        [],
        [],
    )
    for block in (1, 5, 2, 30, 3):
        steps, _ = roll_out(envs, policy, block, np.zeros(3), rng)
        places.append(replay.add(steps))
        states.append(steps.states)
        kept = replay.states(torch.cat(places)[-capacity:])
        assert np.array_equal(kept, np.concatenate(states)[-capacity:])
        windows = replay.sample(200, 4, 1.0, rng)
        counts, acted = windows.states.view(torch.float32)[..., 0], windows.chances[:-1] > 0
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
