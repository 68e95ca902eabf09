import itertools

import gymnasium as gym
import numpy as np
import pytest

from tests.support import REFERENCES, reference
from vrcpi_torch import UsageError
from vrcpi_torch.theory import bounds, coefficients, families
from vrcpi_torch.theory.mdp import FiniteMDP

seeds = pytest.mark.parametrize("seed", range(20))


def random_case(seed):
    """An MDP that may terminate and may have states that look alike, and three policies in Π."""
    rng = np.random.default_rng(seed)
    states, actions = rng.integers(2, 7), rng.integers(2, 4)
    P = rng.dirichlet(np.full(states + seed % 2, 0.4), (states, actions))[..., :states]
    seen = np.arange(states) // (1 + (seed % 3 == 0))
    rho, mu = rng.dirichlet(np.ones(states), 2)
    mdp = FiniteMDP.of(
        P, rng.random((states, actions)), rho, rng.uniform(0.3, 0.95), mu=mu, observations=seen
    )
    return mdp, *rng.dirichlet(np.full(actions, 0.5), (3, states))[:, seen]


@pytest.mark.parametrize("name", REFERENCES)
def test_the_solver_matches_the_reference(name):
    mdp, exact = reference(name)
    pi, delta = exact["pi"], exact["pi"] - exact["previous_pi"]
    computed = {
        "V": mdp.V(pi),
        "Q": mdp.Q(pi),
        "d": mdp.d(pi),
        "gradient": mdp.gradient(pi),
        "previous_gradient": mdp.gradient(exact["previous_pi"]),
        "hvp": mdp.hvp(pi, delta),
        "hvp_value_half": mdp.hessian_halves(pi, delta)[0],
        "hvp_visit_half": mdp.hessian_halves(pi, delta)[1],
        "V_star": mdp.V_star(),
        "local_gap": mdp.local_gap(pi),
        "D_infinity": coefficients.d_infinity(mdp),
    }
    for key, value in computed.items():
        assert value == pytest.approx(exact[key], abs=1e-8), key


@seeds
def test_lemma_9_the_gradient(seed):
    mdp, pi, other, _ = random_case(seed)
    slope = mdp.mu @ (mdp.V(pi + 1e-6 * other) - mdp.V(pi - 1e-6 * other)) / 2e-6
    assert (mdp.gradient(pi) * other).sum() == pytest.approx(slope, rel=1e-6)


@seeds
def test_lemma_14_the_hessian(seed):
    mdp, pi, first, second = random_case(seed)
    change = (mdp.gradient(pi + 1e-6 * first) - mdp.gradient(pi - 1e-6 * first)) / 2e-6
    assert mdp.hvp(pi, first) == pytest.approx(change, rel=1e-5)
    both = mdp.future_advantage(pi, first) * second + mdp.future_advantage(pi, second) * first
    lemma = mdp.gamma / (1 - mdp.gamma) ** 2 * mdp.d(pi) @ both.sum(1)
    assert lemma == pytest.approx((change * second).sum(), rel=1e-5)


@seeds
def test_lemma_18_smoothness(seed):
    mdp, pi, other, third = random_case(seed)
    distance, smoothness = np.abs(other - pi).sum(1).max(), bounds.smoothness(mdp.gamma)
    remainder = mdp.mu @ (mdp.V(other) - mdp.V(pi)) - (mdp.gradient(pi) * (other - pi)).sum()
    assert abs(remainder) <= smoothness / 2 * distance**2
    assert ((mdp.gradient(other) - mdp.gradient(pi)) * third).sum() <= smoothness * distance


@seeds
def test_lemmas_4_and_7_local_to_global(seed):
    mdp, pi, *others = random_case(seed)
    floor = 0.2
    pi = (1 - floor) * pi + floor / pi.shape[1]
    for model, lemma, coefficient in (
        (mdp, bounds.lemma_4, coefficients.d_infinity(mdp)),
        (mdp.but(mu=mdp.rho), bounds.lemma_7, coefficients.c_infinity(mdp, floor)),
    ):
        here = coefficients.incompleteness(model, pi, floor)  # at most ε_Π, so this is sharper
        assert mdp.global_gap(pi) <= lemma(model.local_gap(pi, floor), mdp.gamma, coefficient, here)
        low, high = coefficients.epsilon_pi(model, [pi, *others], floor)
        assert here <= low <= high


def test_c_infinity_is_the_maximum_over_the_class():
    mdp = families.garnet(states=4, actions=2)
    best = mdp.d(mdp.optimal_policy())
    corners = [
        0.8 * np.eye(2)[list(actions)] + 0.1 for actions in itertools.product(range(2), repeat=4)
    ]
    assert coefficients.c_infinity(mdp, 0.2) == pytest.approx(
        max((best / mdp.d(pi)).max() for pi in corners)
    )
    assert coefficients.epsilon_pi(mdp, corners) == pytest.approx((0, 0))
    assert coefficients.d_infinity(families.combination_lock()) == np.inf


def test_the_corridor_has_a_stochastic_best_policy():
    mdp = families.aliased_corridor().but(gamma=0.99999)
    chances = np.linspace(0, 1, 101)
    values = [mdp.V(np.tile([1 - p, p], (3, 1)))[0] for p in chances]
    assert (values[0], values[-1], chances[np.argmax(values)]) == pytest.approx((0, 0, 0.59))


def test_toy_text_tables_give_the_known_optima():
    def optimum(name, steps):
        return families.from_toy_text(gym.make(name)).episode_return(None, steps)

    assert optimum("FrozenLake-v1", 100) == pytest.approx(0.744, abs=1e-3)
    assert optimum("Taxi-v4", 200) == pytest.approx(7.93)
    assert optimum("CliffWalking-v1", 100) == -13


@pytest.mark.parametrize(
    ("P", "rho", "message"),
    [([[[1.1]]], [1], "row of P"), ([[[1]]], [0.5], "start"), ([[1]], [1], "S, A, S")],
)
def test_arrays_are_checked(P, rho, message):
    with pytest.raises(UsageError, match=message):
        FiniteMDP.of(P, [[0]], rho)
