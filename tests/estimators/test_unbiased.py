"""The `paper` and `trajectory` estimators against exact gradients and Hessians."""

import numpy as np
import pytest

from tests import zoo
from tests.support import (
    REFERENCES,
    agent_for,
    assert_unbiased,
    centre,
    finite_environments,
    per_state,
    reference,
    table_mixture,
)
from vrcpi_torch.config import AlgoConfig, PaperConfig, TrajectoryConfig
from vrcpi_torch.envs.finite import FiniteEnv
from vrcpi_torch.estimators.catalogue import build_estimator
from vrcpi_torch.estimators.paper import PaperEstimator
from vrcpi_torch.estimators.samplers import h_sampler, q_sampler
from vrcpi_torch.system.stopwatch import Stopwatch
from vrcpi_torch.theory.bounds import Problem

BATCHES, SAMPLES, EPISODES = 30, 25_000, 4000
each_mdp = pytest.mark.parametrize("name", REFERENCES)
each_estimator = pytest.mark.parametrize("kind", ["paper", "trajectory", "with critic"])
# The terminating MDP's Hessian is small, and it has an action of probability 0.02.
HESSIAN_EFFORT = {"continuing": 1, "terminating": 8}


def build(name, kind, effort=1):
    mdp, exact = reference(name)
    config = PaperConfig(samples=effort * SAMPLES)
    if kind != "paper":
        config = TrajectoryConfig(
            episodes=effort * EPISODES,
            critic=kind == "with critic",
            width=8 if kind == "with critic" else 64,
        )
    envs = finite_environments(mdp, 20_000)
    built = build_estimator(
        config,
        AlgoConfig(gamma=mdp.gamma, shrink=False),
        envs,
        envs.spaces.format,
        None,
        np.random.default_rng(0),
    )
    return mdp, exact, built, table_mixture(built.format, exact["pi"], exact["previous_pi"])


def total(estimator, policy, lam):
    weights, fields = estimator.rows(policy, lam, Stopwatch())
    summed = per_state(estimator.format, fields["states"], weights[:, None] * fields["gains"])
    return summed if isinstance(estimator, PaperEstimator) else centre(summed)


def comparable(kind, exact):
    return exact if kind == "paper" else centre(exact)


@each_mdp
@each_estimator
def test_the_gradient(name, kind):
    _, exact, estimator, policy = build(name, kind)
    estimates = [total(estimator, policy, 1.0) for _ in range(BATCHES)]
    assert_unbiased(estimates, comparable(kind, exact["gradient"]), 0.03)


@each_mdp
@each_estimator
def test_with_a_random_b_the_hessian_term_is_the_change_of_the_gradient(name, kind):
    _, exact, estimator, policy = build(name, kind, HESSIAN_EFFORT[name])
    estimates = [total(estimator, policy, 0.0) for _ in range(BATCHES)]
    change = exact["gradient"] - exact["previous_gradient"]
    assert_unbiased(estimates, comparable(kind, change), 0.08)


@each_mdp
def test_lemma_11_the_h_samplers_product(name):
    mdp, exact, estimator, policy = build(name, "paper")
    delta, estimates = exact["pi"] - exact["previous_pi"], []
    count = SAMPLES * HESSIAN_EFFORT[name]
    for _ in range(BATCHES):
        h = h_sampler(estimator.envs, policy, mdp.gamma, np.zeros(count), estimator.rng)
        first, second = zip((s.view(np.int32)[:, 0] for s in h.states), h.actions, strict=True)
        product = np.zeros_like(delta)
        np.add.at(product, first, h.values * delta[second])
        np.add.at(product, second, h.values * delta[first])
        estimates.append(product * mdp.gamma / (1 - mdp.gamma) ** 2 / count)
    assert_unbiased(estimates, exact["hvp"], 0.08)


@each_mdp
@pytest.mark.parametrize("kind", ["trajectory", "with critic"])
def test_the_trajectorys_product(name, kind):
    _, exact, estimator, policy = build(name, kind)
    total(estimator, policy, 1.0)  # leaves the control variate wrong, but not zero
    count, estimates = EPISODES * HESSIAN_EFFORT[name], []
    for _ in range(BATCHES):
        episodes, _, product = estimator.terms(policy, np.zeros(count))
        estimates.append(centre(per_state(estimator.format, episodes.states, product)) / count)
    assert_unbiased(estimates, centre(exact["hvp"]), 0.08)


@each_mdp
@pytest.mark.parametrize("kind", ["paper", "trajectory"])
def test_lemma_12_v_stays_unbiased_while_the_policy_moves(name, kind):
    mdp, exact, estimator, _ = build(name, kind)
    path = [(1 - x) * exact["previous_pi"] + x * exact["pi"] for x in (0, 0, 0.4, 1)]
    estimates = []
    for _ in range(BATCHES // 2):
        dataset = estimator.empty_dataset()
        for t in range(1, len(path)):
            policy = table_mixture(estimator.format, path[t], path[t - 1])
            dataset.decay(1 - 1 / t)
            dataset.add(estimator.rows(policy, 1 / t, Stopwatch()))
        [(inputs, gains, weights)] = dataset.batches()
        v = np.zeros_like(mdp.r)
        np.add.at(v, inputs.codes[:, 0], (gains * weights[:, None]).numpy())
        estimates.append(comparable(kind, v))
    assert_unbiased(estimates, comparable(kind, exact["gradient"]), 0.03)


def test_lemmas_10_and_11_the_sizes_and_lengths_of_samples():
    mdp, _, estimator, policy = build("continuing", "paper")
    envs, horizon, count = estimator.envs, 1 / (1 - mdp.gamma), 50_000
    q = q_sampler(envs, policy, mdp.gamma, count, estimator.rng)
    q_length = envs.steps / count
    h = h_sampler(envs, policy, mdp.gamma, np.zeros(count), estimator.rng)
    h_length = envs.steps / count - q_length
    assert (q_length, h_length) == pytest.approx((2 * horizon - 1, 3 * horizon - 1), rel=0.01)
    assert q_length <= 3 * horizon and h_length <= 5 * horizon
    assert q.values.max() <= 2 * horizon and h.values.max() <= 4 * horizon


def test_theorem_19_the_datasets_norm_with_a_batch_of_one():
    mdp, _ = reference("continuing")
    eta = 0.01
    values = {"estimator.name": "paper", "estimator.samples": 1, "oracle.name": "tabular"}
    lam = Problem(2, mdp.gamma, 0.1, 0.1, 0).lam(eta)
    agent = agent_for(lambda: FiniteEnv(mdp), values, gamma=mdp.gamma, eta=eta, lam=lam)
    for t in range(1, 300):
        agent.algorithm.iterate()
        assert agent.envs.episodes == 2 * t - 1  # there is no Δ at first
        assert len(agent.algorithm.dataset) <= 3 * t
        assert agent.algorithm.dataset.weight <= 2 * 2 / (1 - mdp.gamma) ** 2


def test_without_a_critic_time_limits_end_the_sum_and_are_counted():
    values = {
        "estimator.name": "paper",
        "estimator.samples": 3000,
        "algo.gamma": 0.9,
        "env.count": 64,
    }
    agent = agent_for(lambda: zoo.OneState(truncate=True), values)
    stats = agent.algorithm.iterate()
    reached = sum((k + 1) * 0.01 * 0.9**k for k in range(5))  # two geometric waits fit in 5 steps
    assert stats.estimator["truncated_share"] == pytest.approx(1 - reached, abs=0.02)


def test_with_a_critic_the_trajectory_looks_past_a_time_limit():
    def terms(critic):
        values = {"estimator.name": "trajectory", "estimator.critic": critic, "algo.gamma": 0.9}
        agent = agent_for(lambda: zoo.OneState(truncate=True), values).learn(2500)
        return agent.algorithm.estimator.terms(agent.algorithm.policy, np.zeros(8)).gradient

    assert np.abs(terms(True)).max() < 0.1 < 1 < np.abs(terms(False)).max()
