from math import log, sqrt

import pytest

from vrcpi_torch.theory.bounds import Problem, theorem_16, theorem_17

PROBLEMS = [Problem(2, 0.9, 0.1, 0.05, 10), Problem(5, 0.5, 0.01, 0.001, 300)]


@pytest.mark.parametrize("problem", PROBLEMS)
def test_theorem_16_meets_its_conditions_with_nothing_to_spare(problem):
    A, gamma, epsilon, delta, log_policies = vars(problem).values()
    plan = theorem_16(problem)
    eta, T = plan.eta, plan.iterations
    C = 8 * A**1.5 * sqrt(gamma * (log(2 * T / delta) + log_policies)) / (1 - gamma) ** 2.5
    assert eta <= epsilon * (1 - gamma) ** 3 / (40 * gamma)
    assert eta * T >= (1 - gamma) / (2 * gamma * A) * log(20 / (epsilon * (1 - gamma) ** 2))
    assert 2 / ((1 - gamma) * eta * T) + 5 * C * sqrt(eta) == pytest.approx(0.3 * epsilon)
    assert plan.lam / eta == pytest.approx(4 * A * gamma / (1 - gamma))
    assert plan.erm_tolerance == pytest.approx(epsilon * (1 - gamma) ** 2 / (60 * A))


@pytest.mark.parametrize("problem", PROBLEMS)
def test_theorem_17_meets_its_conditions(problem):
    A, gamma, epsilon, delta, log_policies = vars(problem).values()
    plan, C = theorem_17(problem, 3.0), 3.0
    eta, T = plan.eta, plan.iterations
    assert eta * T == pytest.approx(2 * C * log(10 / (epsilon * (1 - gamma))))
    allowed = epsilon**2 * (1 - gamma) ** 5 / (6400 * A**3 * C**2)
    assert eta * (log(2 * T / delta) + log_policies) / allowed == pytest.approx(1)
    assert eta <= epsilon * (1 - gamma) ** 3 / (40 * gamma * C)


def test_the_command_prints_the_unusable_horizon(vrcpi):
    assert "3.11e+17" in vrcpi("theory", "actions=2", "gamma=0.9", "epsilon=0.1")
