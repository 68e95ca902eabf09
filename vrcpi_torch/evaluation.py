"""A policy's undiscounted return from the environment's own start distribution."""

from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np

from vrcpi_torch.checkpoints.trust import Trust, require_trust
from vrcpi_torch.envs.source import EnvFactory, EnvSource
from vrcpi_torch.envs.vector import Environments, Quota
from vrcpi_torch.errors import UsageError
from vrcpi_torch.policy import Policy
from vrcpi_torch.system.threads import torch_threads
from vrcpi_torch.theory.intervals import mean_interval

STREAM = 1  # keeps an evaluation's random numbers apart from those of training with the same seed


@dataclass(frozen=True)
class Returns:
    returns: list[float]
    truncated: int  # episodes that met a time limit

    @property
    def mean(self) -> float:
        return float(np.mean(self.returns))

    @property
    def ci95(self) -> tuple[float, float] | None:
        return mean_interval(self.returns)

    def to_dict(self) -> dict[str, Any]:
        return {
            "mean": self.mean,
            "ci95": self.ci95,
            "returns": self.returns,
            "truncated": self.truncated,
        }


@dataclass(frozen=True)
class Evaluation:
    greedy: Returns
    stochastic: Returns
    time_limit: int

    @property
    def score(self) -> float:
        """The better of the two modes: some policies work only when they are stochastic."""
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
                line += f"; {returns.truncated} met a time limit (cap: {self.time_limit:,} steps)"
            lines.append(line)
        return "\n".join(lines)


class Evaluator:
    """Every call plays the same episode seeds, so that two policies differ by less chance."""

    def __init__(self, source: EnvSource, episodes: int, seed: int) -> None:
        if episodes < 1:
            raise UsageError(f"Cannot evaluate on {episodes} episodes. Ask for 1 or more.")
        self._episodes, self._seed = episodes, seed
        count = min(episodes, 4 * source.config.count)
        self._envs = Environments(source.without_restarts(), count, self._generators()[0])

    def __call__(self, policy: Policy) -> Evaluation:
        policy.spaces.require_same(self._envs.spaces)
        with torch_threads(policy.config.threads):
            greedy, stochastic = self._play(policy, True), self._play(policy, False)
        return Evaluation(greedy, stochastic, self._envs.time_limit)

    def close(self) -> None:
        self._envs.close()

    def _generators(self) -> list[np.random.Generator]:
        return np.random.default_rng([self._seed, STREAM]).spawn(2)

    def _play(self, policy: Policy, greedy: bool) -> Returns:
        envs, rng = self._envs, self._generators()[1]
        envs.rewind()
        quota = Quota(envs, self._episodes)
        while len(slots := quota.running()):
            inputs = policy.format.decode(envs.states[slots])
            envs.step(slots, policy.choose(inputs, greedy, rng))
        episodes = envs.take_finished()
        return Returns([e.total_reward for e in episodes], sum(e.truncated for e in episodes))


def evaluate(
    policy: Policy,
    env: str | EnvFactory | None = None,
    episodes: int = 100,
    seed: int = 0,
    trust: Trust = False,
) -> Evaluation:
    """Greedy and stochastic returns, on the policy's own environment unless `env` is given."""
    source = EnvSource.of(policy.config.env, env).without_restarts()
    require_trust(source.user_names(besides=env), trust)
    with closing(Evaluator(source, episodes, seed)) as evaluator:
        return evaluator(policy)
