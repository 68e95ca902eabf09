import numpy as np
import pytest

from tests import zoo
from tests.support import (
    REFERENCES,
    agent_for,
    assert_unbiased,
    block_of,
    finite_environments,
    per_state,
    reference,
    table_mixture,
)
from vrcpi_torch import UsageError
from vrcpi_torch.config import AlgoConfig, CriticConfig
from vrcpi_torch.envs.finite import FiniteEnv
from vrcpi_torch.estimators.catalogue import build_estimator
from vrcpi_torch.estimators.critic import path_scores
from vrcpi_torch.system.stopwatch import Stopwatch
from vrcpi_torch.theory.mdp import FiniteMDP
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
        steps = block_of(envs, policy, length, np.random.default_rng(seed))
        scores = path_scores(steps, count)
        first_episode = (steps.times == 0).reshape(length, count).cumsum(0) == 1
        discounts = (mdp.gamma ** np.arange(length)[:, None] * first_episode).ravel()
        visits = per_state(format, steps.states, (discounts * scores)[:, None])
        estimates.append(visits * exact["Q"] / count)
    assert_unbiased(estimates, exact["hvp_visit_half"], 0.04)


def test_without_shrinkage_fresh_weights_are_lambda_plus_the_clipped_scores():
    mdp, exact = reference("terminating")
    algo, lam = AlgoConfig(gamma=mdp.gamma, shrink=False), 0.25

    def built(rng):
        envs = finite_environments(mdp, 8)
        return build_estimator(CriticConfig(), algo, envs, envs.spaces.format, None, rng)

    estimator = built(np.random.default_rng(0))
    policy = table_mixture(estimator.format, exact["pi"], exact["previous_pi"])
    weights = estimator.rows(policy, lam, Stopwatch()).weights.numpy() * 256 * (1 - mdp.gamma)

    rng = np.random.default_rng(0)
    twin = built(rng)
    b = rng.random(8)
    steps = block_of(twin.envs, policy, 32, rng, b)
    scores = path_scores(steps, 8)
    assert weights == pytest.approx(lam + np.clip((1 - lam * b[steps.slots]) * scores, -lam, lam))
    at_clip = np.isclose(np.abs(weights - lam), lam).mean()
    assert 0 < estimator.report["hessian_clipped"] == at_clip < 1


def test_shrinkage_takes_the_lag_out_of_the_states_weights():
    """Action a leads to state a, and action 1 pays. So the policy is the visit distribution."""
    mdp = FiniteMDP.of([np.eye(2)] * 2, [[0, 1]] * 2, [0.5, 0.5])

    def lag(values):
        small = {"oracle.name": "tabular", "estimator.updates": 6, "algo.gamma": 0.5}
        agent = agent_for(lambda: FiniteEnv(mdp), small | values, num_envs=128).learn(8 * 4096)
        sampled = agent.algorithm.dataset.sample(10_000, np.random.default_rng(0))
        pi = Truth.of(agent).tables(agent.algorithm.policy)[1]
        return pi[1, 1] - float(sampled.inputs.codes.float().mean())

    assert abs(lag({})) < 0.05 < 0.12 < lag({"algo.hessian": False})


def test_rows_can_keep_their_first_labels():
    values = {"estimator.relabel": False, "estimator.block": 4, "estimator.updates": 3}
    agent = agent_for("CartPole-v1", values).learn(1)
    [first], q = agent.algorithm.dataset.batches(), agent.algorithm.estimator.critic.q
    assert first.gains.equal(q.labels(first.inputs))
    [later] = agent.learn(1).algorithm.dataset.batches()
    assert first.gains.equal(later.gains[:32]) and not first.gains.equal(q.labels(first.inputs))
    with pytest.raises(UsageError, match="relabel=false needs a table"):
        agent_for("Pendulum-v1", values)


@pytest.mark.parametrize(("truncate", "value"), [(True, 10), (False, 1 / (1 - 0.9 * 0.8))])
@pytest.mark.parametrize("estimator", ["critic", "trajectory"])
def test_a_time_limit_is_not_the_end(estimator, truncate, value):
    values = {"estimator.name": estimator, "estimator.trace": 0, "algo.gamma": 0.9}
    agent = agent_for(lambda: zoo.OneState(truncate=truncate), values)
    inputs, seen = agent.envs.spaces.format.decode(agent.envs.states), []
    for _ in range(80):
        agent.algorithm.iterate()
        seen.append(
            agent.algorithm.estimator.critic.q(inputs, agent.policy.mixture.probabilities(inputs))
        )
    assert np.mean(seen[40:], axis=0) == pytest.approx(value, rel=0.04)


@pytest.mark.parametrize(
    "values", [{}, {"estimator.advantage_trace": 0.3, "estimator.averaged_over": 20}]
)
def test_the_critic_follows_the_current_policy_and_relabels_old_rows(values):
    mdp, _ = reference("continuing")
    agent = agent_for(lambda: FiniteEnv(mdp), {"algo.floor": 0.3} | values, gamma=mdp.gamma)
    agent.learn(15_000)
    truth, (oldest, *_) = Truth.of(agent), agent.algorithm.dataset.batches()
    valued = agent.algorithm.policy.without_floor()
    exact = mdp.Q(truth.tables(valued)[0])[oldest.inputs.codes[:, 0]]
    pi = valued.probabilities(oldest.inputs)
    assert agent.algorithm.estimator.critic.q(oldest.inputs, pi).numpy() == pytest.approx(
        exact, abs=0.06
    )
    assert oldest.gains.numpy() == pytest.approx(exact - exact.mean(1, keepdims=True), abs=0.04)


@pytest.mark.parametrize(("values", "first"), [({}, 1), ({"estimator.counts_floor": True}, 0)])
def test_the_floors_accidents_make_the_policy_timid_only_if_they_count(values, first):
    """Action 1 leads to a ledge that pays, where action 0 is a fall."""
    mdp = FiniteMDP.of([np.eye(2)] * 2, [[0.5, 0], [-10, 1]], [1, 0], gamma=0.8)
    assert [mdp.optimal_policy(floor)[0].argmax() for floor in (0, 0.3)] == [1, 0]
    agent = agent_for(lambda: FiniteEnv(mdp), {"algo.floor": 0.3} | values, gamma=mdp.gamma)
    actions, _ = agent.learn(6000).policy.predict([0, 1], deterministic=True)
    assert actions.tolist() == [first, 1]
