"""Finite MDPs to experiment on."""

from typing import Any

import numpy as np

from vrcpi_torch.errors import UsageError
from vrcpi_torch.theory.mdp import FiniteMDP


def garnet(states: int = 12, actions: int = 3, branching: int = 3, seed: int = 0) -> FiniteMDP:
    """A random MDP in which each action leads to `branching` states. Rewards are in [0, 1]."""
    rng = np.random.default_rng(seed)
    chances, branching = np.zeros((states, actions, states)), min(branching, states)
    chances[..., :branching] = rng.dirichlet(np.ones(branching), (states, actions))
    rewards = rng.random((states, actions))
    return FiniteMDP.of(rng.permuted(chances, axis=2), rewards, np.full(states, 1 / states))


def combination_lock(length: int = 30, actions: int = 4, seed: int = 0) -> FiniteMDP:
    """A chain with one right action in each state. A wrong one ends the episode; the last pays 1.

    A uniform policy opens it once in actions^length episodes.
    """
    code = np.random.default_rng(seed).integers(actions, size=length)
    P, r = np.zeros((length, actions, length)), np.zeros((length, actions))
    P[np.arange(length - 1), code[:-1], np.arange(1, length)] = 1
    r[-1, code[-1]] = 1
    return FiniteMDP.of(P, r, np.eye(length)[0])


def aliased_corridor(length: int = 3) -> FiniteMDP:
    """Cells that look alike, the second with its two actions swapped. Leaving on the right pays 1.

    No deterministic policy ever leaves (Sutton and Barto, 2018, Example 13.1).
    """
    P, r = np.zeros((length, 2, length)), np.zeros((length, 2))
    for cell in range(length):
        for action, move in enumerate((1, -1) if cell == 1 else (-1, 1)):
            if cell + move == length:
                r[cell, action] = 1
            else:
                P[cell, action, max(cell + move, 0)] = 1
    return FiniteMDP.of(P, r, np.eye(length)[0], observations=np.zeros(length))


def aliased_garnet(states: int = 12, looks: int = 3, actions: int = 3, seed: int = 0) -> FiniteMDP:
    """A Garnet with certain moves and few large rewards, whose states have only a few `looks`.

    Its best policy is often stochastic.
    """
    mdp = garnet(states, actions, 1, seed)
    return mdp.but(r=mdp.r**6, observations=np.arange(states) % looks)


def from_toy_text(env: Any, gamma: float = 0.9) -> FiniteMDP:
    """From the table of FrozenLake, Taxi or CliffWalking. Rewards become their means."""
    core = env.unwrapped
    if not (hasattr(core, "P") and hasattr(core, "initial_state_distrib")):
        raise UsageError(f"{core} has no transition table P and initial_state_distrib.")
    states, actions = len(core.P), len(core.P[0])
    P, r = np.zeros((states, actions, states)), np.zeros((states, actions))
    for state, action in np.ndindex(states, actions):
        for chance, successor, reward, terminated in core.P[state][action]:
            r[state, action] += chance * reward
            P[state, action, successor] += chance * (not terminated)
    return FiniteMDP.of(P, r, core.initial_state_distrib, gamma)
