"""A policy's undiscounted return from the environment's own start distribution."""

from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from vrcpi_torch.checkpoints.trust import Trust
from vrcpi_torch.envs.collector import Collector
from vrcpi_torch.envs.source import EnvLike, EnvSource
from vrcpi_torch.envs.vector import Environments, Episode
from vrcpi_torch.errors import UsageError
from vrcpi_torch.policy import Policy
from vrcpi_torch.stats import InfoMetrics
from vrcpi_torch.system.threads import torch_threads
from vrcpi_torch.theory.intervals import mean_interval

STREAM = 1  # keeps an evaluation's random numbers apart from those of training with the same seed


@dataclass(frozen=True)
class Returns:
    """The undiscounted returns of some episodes."""

    returns: list[float]
    truncated: int  # episodes that met a time limit
    cap: int | None = None  # our limit, if it cut an episode
    metrics: dict[str, float] = field(default_factory=dict)  # from the episodes' last `info`

    @classmethod
    def of(cls, episodes: list[Episode], limit: int, metrics: dict[str, float]) -> Returns:
        cut = [episode.length for episode in episodes if episode.truncated]
        cap = limit if limit in cut else None
        return cls([episode.total_reward for episode in episodes], len(cut), cap, metrics)

    @property
    def mean(self) -> float:
        """The mean of the returns."""
        return float(np.mean(self.returns))

    @property
    def ci95(self) -> tuple[float, float] | None:
        """Student's 95% interval for the mean, or None for a single episode."""
        return mean_interval(self.returns)

    def to_dict(self) -> dict[str, Any]:
        return {
            "mean": self.mean,
            "ci95": self.ci95,
            "returns": self.returns,
            "truncated": self.truncated,
            **self.metrics,
        }


@dataclass(frozen=True)
class Evaluation:
    """What `evaluate` returns. Printing it gives a summary."""

    greedy: Returns
    stochastic: Returns

    @property
    def score(self) -> float:
        """The better of the two means, since some policies work only when they are stochastic."""
        return max(self.greedy.mean, self.stochastic.mean)

    @property
    def greedy_is_better(self) -> bool:
        return self.greedy.mean == self.score

    @property
    def modes(self) -> dict[str, Returns]:
        return {"greedy": self.greedy, "stochastic": self.stochastic}

    def to_dict(self) -> dict[str, Any]:
        return {mode: returns.to_dict() for mode, returns in self.modes.items()}

    def __str__(self) -> str:
        lines = []
        for mode, returns in self.modes.items():
            interval = " (95%: {:.5g} to {:.5g})".format(*returns.ci95) if returns.ci95 else ""
            line = f"{mode:10} {returns.mean:.5g}{interval} over {len(returns.returns)} episodes"
            if returns.truncated:
                line += f"; {returns.truncated} met a time limit"
                line += f" (cap: {returns.cap:,} steps)" if returns.cap else ""
            line += "".join(f"; {name} {value:.4g}" for name, value in returns.metrics.items())
            lines.append(line)
        return "\n".join(lines)


class Evaluator:
    """Every call plays the same episode seeds, so that two policies differ by less chance."""

    def __init__(self, source: EnvSource, episodes: int, seed: int) -> None:
        if episodes < 1:
            raise UsageError(f"Cannot evaluate on {episodes} episodes. Ask for 1 or more.")
        self._source, self._episodes, self._seed = source.without_restarts(), episodes, seed
        self._envs: Environments | None = None
        self._metrics = InfoMetrics(source.config.info_keys)

    def __call__(self, policy: Policy) -> Evaluation:
        if self._envs is None or self._envs.spaces is not policy.spaces:
            self.close()
            rng = self._generators()[0]
            self._envs = Environments.up_to(self._episodes, self._source, rng, policy.spaces)
        with torch_threads(policy.config.threads):
            played = [self._play(self._envs, policy, greedy) for greedy in (True, False)]
        readings, limit = list(map(self._metrics.read, played)), self._envs.time_limit
        pairs = zip(played, map(self._metrics.means, readings), strict=True)
        return Evaluation(*(Returns.of(episodes, limit, metrics) for episodes, metrics in pairs))

    def close(self) -> None:
        if self._envs is not None:
            self._envs.close()

    def _generators(self) -> list[np.random.Generator]:
        return np.random.default_rng([self._seed, STREAM]).spawn(2)

    def _play(self, envs: Environments, policy: Policy, greedy: bool) -> list[Episode]:
        envs.rewind()
        return Collector(envs, policy.actor(greedy, self._generators()[1])).play(self._episodes)


def evaluate(
    policy: Policy,
    env: EnvLike | None = None,
    episodes: int = 100,
    seed: int = 0,
    trust: Trust = False,
    info_keys: list[str] | None = None,
) -> Evaluation:
    """Play `episodes` episodes with greedy actions, and as many with drawn ones.

    The policy plays in `env`, or else in the environment that its settings name. If those name a
    module of yours, `trust=True` lets it be imported. The `seed` decides the episodes. The means of
    `info_keys`, from each episode's last `info`, are reported as `metrics`.
    """
    source = policy.source(trust, env)
    if info_keys is not None:
        source = replace(source, config=replace(source.config, info_keys=info_keys))
    with closing(Evaluator(source, episodes, seed)) as evaluator:
        return evaluator(policy)
