"""The Q-sampler (Algorithm 2) and the H-sampler (Algorithm 3), corrected, many samples at once.

Both follow the policy for a geometric number of steps and then probe with a uniform action, once
or twice. A last geometric wait, which may be 0, picks the one reward that is recorded.
"""

from typing import NamedTuple

import numpy as np

from vrcpi_torch.arrays import Array
from vrcpi_torch.data.mixture import Mixture, sample_actions
from vrcpi_torch.envs.vector import Environments, Quota
from vrcpi_torch.estimators.base import choose


class Samples(NamedTuple):
    """Q̂ = value·e_a at s for one probe (s, a); Ĥ = value·e_a·e_a′ᵀ at (s, s′) for two.

    A sample whose episode ended before its reward has value 0, and still counts. The probes that
    it did not reach mean nothing.
    """

    states: Array  # (probes, N, bytes)
    actions: Array  # (probes, N)
    values: Array  # (N,): r / (1 − γ), times the number of legal actions at each probe
    truncated: Array  # (N,): cut short by a time limit


def q_sampler(
    envs: Environments, policy: Mixture, gamma: float, count: int, rng: np.random.Generator
) -> Samples:
    """Lemma 10: <∇V(π), π′> = E[Q̂·π′(s)] / (1 − γ)."""
    return _sample(envs, policy, gamma, 1, np.zeros(count), rng)


def h_sampler(
    envs: Environments, policy: Mixture, gamma: float, b: Array, rng: np.random.Generator
) -> Samples:
    """Lemma 11, at π̄_b = π_t − bΔ with one b for each sample:

    <π″, ∇²V π′> = γ/(1 − γ)²·E[π″(s)ᵀĤπ′(s′) + π′(s)ᵀĤπ″(s′)].
    """
    return _sample(envs, policy, gamma, 2, b, rng)


def _sample(
    envs: Environments,
    policy: Mixture,
    gamma: float,
    probes: int,
    b: Array,
    rng: np.random.Generator,
) -> Samples:
    count, format = len(b), envs.spaces.format
    waits = rng.geometric(1 - gamma, (probes + 1, count)) - 1
    probe_times = waits[:-1].cumsum(0) + np.arange(probes)[:, None]
    reward_times = probe_times[-1] + waits[-1]
    samples = Samples(
        np.zeros((probes, count, format.row_bytes), np.uint8),
        np.zeros((probes, count), np.int64),
        np.zeros(count),
        np.zeros(count, bool),
    )
    scales = np.full(count, 1 / (1 - gamma))
    quota = Quota(envs, count)
    while len(slots := quota.running()):
        which, now, states = quota.numbers[slots], envs.lengths[slots], envs.states[slots]
        actions = choose(policy, states, b[which], rng).actions
        probe, at = np.nonzero(probe_times[:, which] == now)
        if len(at):
            legal = format.legal(states[at])
            actions[at] = sample_actions(legal, rng)
            scales[which[at]] *= legal.sum(1)
            samples.states[probe, which[at]] = states[at]
            samples.actions[probe, which[at]] = actions[at]
        outcome = envs.step(slots, actions)
        paid = reward_times[which] == now
        samples.values[which[paid]] = outcome.rewards[paid] * scales[which[paid]]
        samples.truncated[which] = outcome.truncated & ~paid
        envs.abandon(slots[paid])
    return samples
