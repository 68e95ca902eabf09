"""A finite MDP, and every quantity of the paper for it, exactly. Policies are (S, A) arrays."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from vrcpi_torch.arrays import Array
from vrcpi_torch.errors import UsageError


@dataclass(frozen=True, eq=False)
class FiniteMDP:
    """What a row of P lacks of 1 is the chance of termination, after which all rewards are 0."""

    P: Array  # (S, A, S)
    r: Array  # (S, A)
    rho: Array  # (S,): the start distribution that counts
    mu: Array  # (S,): the one that the learner draws from, in d and in all derivatives
    gamma: float
    observations: Array  # (S,): what a policy sees. States that look alike restrict the class Π.

    @classmethod
    def of(
        cls,
        P: ArrayLike,
        r: ArrayLike,
        rho: ArrayLike,
        gamma: float = 0.9,
        *,
        mu: ArrayLike | None = None,
        observations: ArrayLike | None = None,
    ) -> FiniteMDP:
        P, r, rho = (np.asarray(array, float) for array in (P, r, rho))
        mu = rho if mu is None else np.asarray(mu, float)
        seen = np.arange(len(rho)) if observations is None else np.asarray(observations, int)
        return cls(P, r, rho, mu, gamma, seen)

    def __post_init__(self) -> None:
        vectors = {self.rho.shape, self.mu.shape, self.observations.shape, self.r.shape[:1]}
        if self.r.ndim != 2 or self.P.shape != (*self.r.shape, len(self.r)) or len(vectors) > 1:
            raise UsageError("P must be (S, A, S), r (S, A), and rho, mu and observations (S,).")
        if not (self.P.min() >= 0 and self.P.sum(2).max() <= 1 + 1e-6):
            raise UsageError("Each row of P must be probabilities that sum to 1 or less.")
        if not all(p.min() >= 0 and abs(p.sum() - 1) < 1e-6 for p in (self.rho, self.mu)):
            raise UsageError("A start distribution must be probabilities that sum to 1.")
        if not np.isfinite(self.r).all():
            raise UsageError("The rewards must be finite.")
        if not 0 <= self.gamma < 1:
            raise UsageError(f"gamma={self.gamma} is out of range. Choose a value in [0, 1).")

    def but(self, **changes: Any) -> FiniteMDP:
        return replace(self, **changes)

    def V(self, pi: Array) -> Array:
        return self._accumulated(pi, (pi * self.r).sum(1))

    def Q(self, pi: Array) -> Array:
        return np.asarray(self.r + self.gamma * self.P @ self.V(pi))

    def d(self, pi: Array, start: Array | None = None) -> Array:
        """The discounted visit distribution from μ, or from `start`. Termination leaks from it."""
        return (1 - self.gamma) * self._visits(pi, self.mu if start is None else start)

    def gradient(self, pi: Array) -> Array:
        """∇V_μ(π) = d(s)·Q(s, a) / (1 − γ): Lemma 9."""
        return np.asarray(self._visits(pi, self.mu)[:, None] * self.Q(pi))

    def future_advantage(self, pi: Array, other: Array) -> Array:
        """F^π(s, a | π′): Definition 13."""
        later = self._accumulated(pi, (self.Q(pi) * other).sum(1))
        return np.asarray((1 - self.gamma) * self.P @ later)

    def hessian_halves(self, pi: Array, direction: Array) -> tuple[Array, Array]:
        """Lemma 14's two terms of ∇²V_μ(π)·direction: from the change of Q, and from that of d."""
        visits, gamma = self._visits(pi, self.mu), self.gamma
        values = gamma / (1 - gamma) * visits[:, None] * self.future_advantage(pi, direction)
        arrivals = gamma * np.einsum("s,sa,sat->t", visits, direction, self.P)
        return values, self._visits(pi, arrivals)[:, None] * self.Q(pi)

    def hvp(self, pi: Array, direction: Array) -> Array:
        """∇²V_μ(π)·direction."""
        values, visits = self.hessian_halves(pi, direction)
        return np.asarray(values + visits)

    def greedy(self, gains: Array, floor: float = 0.0) -> Array:
        """The policy in Π that maximises <gains, π>, with a share `floor` of it uniform."""
        actions = self.r.shape[1]
        best = self.by_observation(gains).argmax(1)[self.observations]
        return np.asarray((1 - floor) * np.eye(actions)[best] + floor / actions)

    def by_observation(self, rows: Array) -> Array:
        """(S, A) summed over the states that look alike: all that a policy in Π can tell of it."""
        totals = np.zeros((self.observations.max() + 1, rows.shape[1]))
        np.add.at(totals, self.observations, rows)
        return totals

    def local_gap(self, pi: Array, floor: float = 0.0) -> float:
        """max over π′ in Π of <∇V_μ(π), π′ − π>: Theorem 2's measure."""
        gradient = self.gradient(pi)
        return float((gradient * (self.greedy(gradient, floor) - pi)).sum())

    def optimal_policy(self, floor: float = 0.0) -> Array:
        """π*, which sees the true state, by policy iteration."""
        full = self.but(observations=np.arange(len(self.r)))
        pi = full.greedy(self.r, floor)
        while True:
            q = self.Q(pi)
            better = full.greedy(q, floor)
            if (q * (better - pi)).sum(1).max() <= 1e-12 * np.abs(q).max():
                return pi
            pi = better

    def V_star(self, floor: float = 0.0) -> Array:
        return self.V(self.optimal_policy(floor))

    def global_gap(self, pi: Array, floor: float = 0.0) -> float:
        """V* − V^π, from ρ."""
        return float(self.rho @ (self.V_star(floor) - self.V(pi)))

    def episode_return(self, pi: Array | None, steps: int) -> float:
        """The undiscounted return of `steps` steps from ρ. With no policy, the best possible."""
        values = np.zeros(len(self.r))
        for _ in range(steps):
            q = self.r + self.P @ values
            values = q.max(1) if pi is None else (pi * q).sum(1)
        return float(self.rho @ values)

    def _flow(self, pi: Array) -> Array:
        return np.asarray(np.eye(len(pi)) - self.gamma * np.einsum("sa,sat->st", pi, self.P))

    def _accumulated(self, pi: Array, per_state: Array) -> Array:
        return np.linalg.solve(self._flow(pi), per_state)

    def _visits(self, pi: Array, start: Array) -> Array:
        return np.linalg.solve(self._flow(pi).T, start)
