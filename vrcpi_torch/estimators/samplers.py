"""The Q-sampler (Algorithm 2) and the H-sampler (Algorithm 3), corrected, many samples at once.

Both follow the policy for a geometric number of steps and then probe with a uniform action, once
or twice. A last geometric wait, which may be 0, picks the one reward that is recorded.
"""

from typing import NamedTuple

import numpy as np

from vrcpi_torch.actions.base import Choice, sample_rows
from vrcpi_torch.arrays import Array
from vrcpi_torch.data.mixture import Mixture
from vrcpi_torch.envs.collector import Collector, Turn
from vrcpi_torch.envs.vector import Environments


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

    def act(turn: Turn) -> Choice:
        choice = policy.draw(turn.states, b[turn.numbers], rng)
        probe, at = np.nonzero(probe_times[:, turn.numbers] == turn.times)
        if len(at):
            which, legal = turn.numbers[at], format.legal(turn.states[at])
            samples.actions[probe, which] = choice.actions[at] = sample_rows(legal, rng)
            samples.states[probe, which] = turn.states[at]
            scales[which] *= legal.sum(1)
        return choice

    for steps in Collector(envs, act).episodes(count):
        which = steps.numbers
        paid = reward_times[which] == steps.times
        samples.values[which[paid]] = steps.rewards[paid] * scales[which[paid]]
        samples.truncated[which] = steps.truncated & ~paid
        envs.abandon(steps.slots[paid])
    return samples
