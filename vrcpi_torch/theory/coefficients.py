"""The coefficients that turn a local guarantee into a global one, for a finite MDP."""

from collections.abc import Iterable

import numpy as np

from vrcpi_torch.arrays import Array
from vrcpi_torch.theory.mdp import FiniteMDP


def d_infinity(mdp: FiniteMDP) -> float:
    """D∞ = ‖d^{π*} / μ‖∞: Definition 3."""
    return _largest_ratio(mdp.d(mdp.optimal_policy(), mdp.rho), mdp.mu)


def c_infinity(mdp: FiniteMDP, floor: float) -> float:
    """C∞ = max over π of ‖d^{π*} / d^π‖∞, for the class with this floor: Definition 6.

    Visiting a state as little as possible is itself an MDP. So the value is exact, unless states
    look alike: then it is an upper bound, because that policy may lie outside Π.
    """
    least = np.empty(len(mdp.r))
    for state in range(len(least)):
        penalty = np.zeros_like(mdp.r)
        penalty[state] = -1
        least[state] = mdp.d(mdp.but(r=penalty).optimal_policy(floor), mdp.rho)[state]
    return _largest_ratio(mdp.d(mdp.optimal_policy(), mdp.rho), least)


def incompleteness(mdp: FiniteMDP, pi: Array, floor: float = 0.0) -> float:
    """What ε_Π maximises over π: how far Π's best answer to Q^π falls short of the greedy one."""
    weighted = mdp.d(pi)[:, None] * mdp.Q(pi)
    return float(weighted.max(1).sum() - (weighted * mdp.greedy(weighted, floor)).sum())


def epsilon_pi(
    mdp: FiniteMDP, policies: Iterable[Array], floor: float = 0.0
) -> tuple[float, float]:
    """A lower and an upper bound on ε_Π (Definition 3), whose maximum over π is not concave.

    The lower is the largest value at `policies`. The upper uses that every Q^π lies between the
    worst and the best. Both are 0 when all states look different and there is no floor.
    """
    best = mdp.Q(mdp.optimal_policy())
    worst = mdp.Q(mdp.but(r=-mdp.r).optimal_policy())
    aliased = np.bincount(mdp.observations)[mdp.observations] > 1
    upper = (np.where(aliased, 1, floor) * (best.max(1) - worst.min(1))).max()
    return max((incompleteness(mdp, pi, floor) for pi in policies), default=0.0), float(upper)


def _largest_ratio(top: Array, bottom: Array) -> float:
    visited = top > 1e-14
    return (
        float((top[visited] / bottom[visited]).max()) if bottom[visited].min() > 1e-14 else np.inf
    )
