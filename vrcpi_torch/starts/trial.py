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

EPISODES = 4  # of each policy, in one round
LEAST_STEPS = 200  # more rounds follow while there are fewer
LONGEST = 500  # steps of an episode, which is also cut at three times the horizon 1/(1 − γ)
SURE = 2.0  # standard errors
FARTHEST = 200  # steps, of the horizon that decides how long a good policy is protected


def try_out(algorithm: Algorithm) -> None:
    """Only a policy that beats chance anchors the run, and one that clearly loses is dropped."""
    policy, estimator = algorithm.policy, algorithm.estimator
    with estimator.playing(Stopwatch()):
        steps, (own, chance) = _play(estimator, policy)
    lead = own.mean() - chance.mean()
    if lead < -SURE * np.sqrt((own.var(ddof=1) + chance.var(ddof=1)) / len(own)):
        warnings.warn(
            "The first policy did worse than random actions, with a discounted return of "
            f"{own.mean():.4g} against {chance.mean():.4g}. The run starts afresh.",
            stacklevel=2,
        )
        algorithm.begin_with(Mixture.uniform(algorithm.oracle, policy.floor))
        return
    # The further a critic must look ahead, the longer it takes to be right.
    length = np.count_nonzero(steps.numbers < EPISODES) / len(own)
    horizon = min(length, 1 / (1 - algorithm.config.gamma), FARTHEST) if lead > 0 else 0
    algorithm.anchor = Anchor(policy, float(horizon) / 3) if horizon else None
    algorithm.oracle.adopt(policy.components[-1], age=int(2 * horizon))
    if estimator.critic is not None:
        estimator.critic.catch_up(steps, policy)


def _play(estimator: Estimator, policy: Mixture) -> tuple[Steps, Array]:
    """The steps, and the discounted returns of the policy and of the uniform one: (2, episodes)."""
    envs, gamma = estimator.envs, estimator.algo.gamma
    pair = replace(policy, weights=policy.weights * [[1], [0]])  # uniform in the place of π_{t−1}
    actor = following(pair, np.repeat([0.0, 1.0], EPISODES), estimator.rng)
    parts, returns = list[Steps](), list[Array]()
    while envs.steps < LEAST_STEPS:
        returns.append(np.zeros(2 * EPISODES))
        for steps in Collector(envs, actor).episodes(2 * EPISODES):
            parts.append(steps)
            returns[-1][steps.numbers] += steps.rewards * gamma**steps.times
            envs.abandon(steps.slots[steps.times + 1 >= min(3 / (1 - gamma), LONGEST)])
    envs.take_finished()  # the run's own logs begin after these episodes
    envs.censored = False
    return Steps.joined(parts), np.hstack([each.reshape(2, -1) for each in returns])
