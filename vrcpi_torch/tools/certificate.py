"""An estimate of the functional gap max <∇V(π), π′ − π>, from fresh episodes.

π′ is fitted on one half of the episodes and scored on the other. So the interval is for the
improvement that the oracle found, which is a lower bound on the gap.
"""

from contextlib import closing
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from vrcpi_torch.actions.table import as_table
from vrcpi_torch.arrays import Tensors
from vrcpi_torch.checkpoints.trust import Trust
from vrcpi_torch.config import NeuralConfig, TrajectoryConfig
from vrcpi_torch.critic.catalogue import build_critic
from vrcpi_torch.data.mixture import Mixture
from vrcpi_torch.envs.source import EnvLike, Restart
from vrcpi_torch.envs.vector import Environments
from vrcpi_torch.errors import UsageError
from vrcpi_torch.estimators.trajectory import TrajectoryEstimator
from vrcpi_torch.oracles.base import Oracle
from vrcpi_torch.policy import Policy
from vrcpi_torch.system.stopwatch import Stopwatch
from vrcpi_torch.system.threads import torch_threads
from vrcpi_torch.theory.intervals import mean_interval

ROUNDS = 25  # batches in each half; the critic and a warm-started oracle improve with each
STREAM = 2  # keeps these random numbers apart from training's and evaluation's


@dataclass(frozen=True)
class Certificate:
    """The challenger's improvement `gap`, which is a lower bound on what is left to gain."""

    gap: float
    ci95: tuple[float, float]
    episodes: int  # in each half
    truncated: int  # scored episodes that a time limit cut short; the critic stood in for the rest
    challenger: Mixture  # π′


def certify(
    policy: Policy,
    env: EnvLike | None = None,
    episodes: int = 400,
    seed: int = 0,
    restart: Restart | None = None,
    trust: Trust = False,
) -> Certificate:
    """Estimate how much the policy could still gain by a small change.

    Half of the `episodes` fit a challenger, and the other half measure its improvement. They start
    as in training, also where the policy's settings or `restart` give a restart distribution. `env`
    and `trust` are as for `evaluate`. The actions must be a table.
    """
    as_table(policy.format.kind, "A certificate")
    if episodes < 2 * ROUNDS:
        raise UsageError(f"A certificate needs {2 * ROUNDS} episodes or more, not {episodes}.")
    batch = episodes // (2 * ROUNDS)
    config, algo = policy.config, replace(policy.config.algo, hessian=False)
    searcher = config.oracle
    if isinstance(searcher, NeuralConfig):  # the gap is about the best answer, not a smooth one
        searcher = replace(searcher, tau=searcher.tau / 10)
    for_envs, for_estimator, for_oracle = np.random.default_rng([seed, STREAM]).spawn(3)
    source, mixture = policy.source(trust, env, restart, restarts=True), policy.on_host().mixture
    with (
        closing(Environments.up_to(batch, source, for_envs, policy.spaces)) as envs,
        envs.borrowed(),
        torch_threads(config.threads),
    ):
        format = mixture.format
        critic = build_critic(TrajectoryConfig(), algo, format, envs.count, for_estimator)
        estimator = TrajectoryEstimator(envs, format, critic, algo, batch, for_estimator)
        kind = cast(type[Oracle], type(mixture.policy_class))
        oracle = kind(format, searcher, for_oracle)
        dataset = estimator.empty_dataset()
        candidate: Tensors | None = None
        for t in range(1, ROUNDS + 1):
            dataset.decay(1 - 1 / t)
            dataset.add(estimator.rows(mixture, 1 / t, Stopwatch()))
            candidate = oracle.fit(dataset) if dataset.weight else None
        challenger = mixture.without_floor().mixed_with(candidate, 1.0, 0.0)

        scores, truncated = [], 0
        for _ in range(ROUNDS):
            played, gradient, _ = estimator.terms(mixture, np.zeros(batch))
            inputs = format.decode(played.states)
            change = (challenger.probabilities(inputs) - mixture.probabilities(inputs)).numpy()
            scores += np.bincount(played.numbers, (gradient * change).sum(1)).tolist()
            truncated += int(played.truncated.sum())
    interval = mean_interval(scores)
    if interval is None or not any(scores):
        raise UsageError(
            "These episodes show no difference between policies, so they certify nothing. Use more "
            "of them, or a restart distribution that reaches a reward."
        )
    return Certificate(float(np.mean(scores)), interval, len(scores), truncated, challenger)
