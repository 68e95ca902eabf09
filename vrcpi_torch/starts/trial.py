"""Before a run with a head start learns, its first policy plays beside the uniform one."""

import warnings
from dataclasses import replace

import numpy as np

from vrcpi_torch.algorithm import Algorithm
from vrcpi_torch.arrays import Array
from vrcpi_torch.data.anchor import Anchor
from vrcpi_torch.data.mixture import Mixture
from vrcpi_torch.envs.collector import Collector, Steps
from vrcpi_torch.estimators.base import Estimator, following
from vrcpi_torch.system.stopwatch import Stopwatch

EPISODES = 3  # of each policy, in one round
LEAST_STEPS = 200  # more rounds follow while there are fewer
CHANCES = 3  # rounds, at least, before a policy that is behind is dropped
LONGEST = 500  # steps of an episode, which is also cut at three times the horizon 1/(1 − γ)
FARTHEST = 120  # steps, of the horizon that decides how long a good policy is protected


def try_out(algorithm: Algorithm) -> None:
    """A policy that beats chance anchors the run, and one that loses is dropped."""
    estimator, anchor = algorithm.estimator, algorithm.anchor
    assert anchor is not None
    uniform = Mixture.uniform(algorithm.oracle, anchor.policy.floor)
    with estimator.playing(Stopwatch()):
        steps, own, chance, length = _contest(estimator, anchor, uniform)
    if own < chance:
        warnings.warn(
            "The first policy did worse than random actions, with a discounted return of "
            f"{own:.4g} against {chance:.4g}. The run starts afresh.",
            stacklevel=2,
        )
        algorithm.begin_with(uniform)
    else:
        # The further a critic must look ahead, the longer it takes to be right.
        horizon = min(length, 1 / (1 - algorithm.config.gamma), FARTHEST) if own > chance else 0
        _protect(algorithm, anchor, horizon)
    if estimator.critic is not None:
        estimator.critic.catch_up(steps, algorithm.policy)


def _protect(algorithm: Algorithm, anchor: Anchor, horizon: float) -> None:
    """Networks that were trained before go on at the pace of older ones."""
    age, critic = 0 if anchor.from_logs else int(2.5 * horizon), algorithm.estimator.critic
    algorithm.oracle.adopt(anchor.policy.components[-1], age)
    if critic is not None and anchor.critic is not None:
        critic.adopt(anchor.critic, age)
    algorithm.anchor = replace(anchor, halved_after=horizon / 2, critic=None) if horizon else None


def _contest(
    estimator: Estimator, anchor: Anchor, uniform: Mixture
) -> tuple[Steps, float, float, float]:
    """The steps, both mean discounted returns, and the policy's steps for each episode's end."""
    envs, played, by_chance = estimator.envs, list[Steps](), list[Steps]()
    own, chance = list[float](), list[float]()
    while envs.steps < LEAST_STEPS or (sum(own) < sum(chance) and len(own) < CHANCES * EPISODES):
        steps, returns = _play(estimator, uniform)
        by_chance.append(steps)
        chance += returns.tolist()
        goal = float(np.mean(chance)) if anchor.critic else np.inf  # a new critic needs them whole
        steps, returns = _play(estimator, anchor.policy, steps.times.max(), goal)
        played.append(steps)
        own += returns.tolist()
    envs.forget()  # the run's own logs begin after these episodes
    steps = Steps.joined(played)
    ends = int(np.count_nonzero(steps.terminated | steps.truncated))
    length = len(steps.times) / ends if ends else np.inf
    return Steps.joined([*by_chance, steps]), float(np.mean(own)), float(np.mean(chance)), length


def _play(
    estimator: Estimator, policy: Mixture, time: int = 0, goal: float = np.inf
) -> tuple[Steps, Array]:
    """With the discounted returns. From `time` on, an episode stops once it has passed `goal`."""
    envs, gamma = estimator.envs, estimator.algo.gamma
    parts, returns = [], np.zeros(EPISODES)
    actor = following(policy, np.zeros(EPISODES), estimator.rng)
    for steps in Collector(envs, actor).episodes(EPISODES):
        parts.append(steps)
        returns[steps.numbers] += steps.rewards * gamma**steps.times
        won = (steps.times >= time) & (returns[steps.numbers] > goal)
        envs.abandon(steps.slots[won | (steps.times + 1 >= min(3 / (1 - gamma), LONGEST))])
    return Steps.joined(parts), returns
