"""What one iteration reports."""

from dataclasses import dataclass

from vrcpi_torch.envs.vector import Episode


@dataclass(frozen=True)
class Stats:
    iteration: int  # t
    env_steps: int  # so far, in all environments
    episodes: list[Episode]  # that ended in this iteration; none if the estimator abandons any
    eta: float
    lam: float
    advantage: float  # Â_t
    shortfall: float  # of the oracle against the best action of each row, in Definition 1's units
    entropy: float
    mixture_size: int
    pruned_weight: float
    dataset_rows: int
    effective_rows: float
    evicted_weight: float
    estimator: dict[str, float]  # the estimator's own diagnostics
    seconds: dict[str, float]  # by phase

    @property
    def mean_return(self) -> float | None:
        returns = [episode.total_reward for episode in self.episodes]
        return sum(returns) / len(returns) if returns else None
