"""The paper's bounds, and the parameters that its theorems ask for. Rewards are in [0, 1]."""

import math
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Parameters:
    eta: float
    lam: float
    iterations: int  # T; each takes two episodes
    erm_tolerance: float
    option: int


@dataclass(frozen=True)
class Problem:
    actions: int
    gamma: float
    epsilon: float
    delta: float
    log_policies: float  # ln |Π_ε|, of a cover at ε(1 − γ)²/(80A)

    def log_term(self, iterations: float) -> float:
        return math.log(2 * iterations / self.delta) + self.log_policies

    def lam(self, eta: float) -> float:
        """Theorem 19's λ."""
        return 4 * eta * self.actions * self.gamma / (1 - self.gamma)

    def largest_eta(self, c_infinity: float = 1.0) -> float:
        """The bound from smoothness, and the one that keeps λ at most 1."""
        smooth = self.epsilon * (1 - self.gamma) ** 3 / (40 * self.gamma * c_infinity)
        return min(smooth, 1 / self.lam(1.0), 1.0)


def lemma_4(gap: float, gamma: float, d_infinity: float, epsilon_pi: float = 0.0) -> float:
    """The most that V* − V^π can be, given the local gap from μ."""
    return d_infinity / (1 - gamma) * (gap + epsilon_pi / (1 - gamma))


def lemma_7(gap: float, gamma: float, c_infinity: float, epsilon_pi: float = 0.0) -> float:
    """The most that V* − V^π can be, given the local gap from ρ."""
    return c_infinity * (gap + epsilon_pi / (1 - gamma))


def smoothness(gamma: float) -> float:
    """Lemma 18's L."""
    return 2 * gamma / (1 - gamma) ** 3


def theorem_16(problem: Problem) -> Parameters:
    """The least T, with its η, that meets (A.1): a local gap of ε with probability 1 − δ."""
    actions, gamma, epsilon = problem.actions, problem.gamma, problem.epsilon
    burn_in = (1 - gamma) / (2 * gamma * actions) * math.log(20 / (epsilon * (1 - gamma) ** 2))

    def plan(iterations: float) -> tuple[float, float]:
        noise = (
            8 * actions**1.5 * math.sqrt(gamma * problem.log_term(iterations)) / (1 - gamma) ** 2.5
        )
        # η·(3ε/10 − 5C√η) is largest where the noise takes two thirds of the allowance.
        eta = min(problem.largest_eta(), (epsilon / (25 * noise)) ** 2)
        descent = 2 / ((1 - gamma) * (0.3 * epsilon - 5 * noise * math.sqrt(eta)))
        return eta, max(burn_in, descent) / eta

    eta, iterations = _fixed_point(plan)
    tolerance = epsilon * (1 - gamma) ** 2 / (60 * actions)
    return Parameters(eta, problem.lam(eta), iterations, tolerance, option=1)


def theorem_17(problem: Problem, c_infinity: float) -> Parameters:
    """The least T, with its η, that meets (A.2): V* − V ≤ ε + C∞·ε_Π/(1 − γ)."""
    actions, gamma, epsilon = problem.actions, problem.gamma, problem.epsilon

    def plan(iterations: float) -> tuple[float, float]:
        quiet = epsilon**2 * (1 - gamma) ** 5 / (6400 * actions**3 * c_infinity**2)
        eta = min(problem.largest_eta(c_infinity), quiet / problem.log_term(iterations))
        return eta, 2 * c_infinity * math.log(10 / (epsilon * (1 - gamma))) / eta

    eta, iterations = _fixed_point(plan)
    tolerance = epsilon * (1 - gamma) ** 2 / (20 * actions * c_infinity)
    return Parameters(eta, problem.lam(eta), iterations, tolerance, option=2)


def _fixed_point(plan: Callable[[float], tuple[float, float]]) -> tuple[float, int]:
    """T enters its own conditions only through a logarithm, so iteration settles at once."""
    iterations = 1.0
    for _ in range(50):
        eta, needed = plan(iterations)
        iterations = max(needed, 1.0)
    return eta, math.ceil(iterations)
