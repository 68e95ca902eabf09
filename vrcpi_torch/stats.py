"""What one iteration reports, and the user's own numbers."""

import math
import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from vrcpi_torch.envs.gate import Misfit, numbers, shown
from vrcpi_torch.envs.vector import Episode
from vrcpi_torch.errors import UsageError

SUCCESS = "success_rate"


@dataclass(frozen=True)
class Stats:
    """What one iteration reports. The page on the dashboard explains these numbers."""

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
    recorded: dict[str, float] = field(default_factory=dict)  # by callbacks

    @property
    def mean_return(self) -> float | None:
        """The mean return of the episodes that ended in this iteration, or None if none did."""
        returns = [episode.total_reward for episode in self.episodes]
        return sum(returns) / len(returns) if returns else None

    def record(self, name: str, value: Any) -> None:
        """Have `train` log a number of your own, as `own_NAME`. None and NaN are left out."""
        number = math.nan if value is None else _number(value)
        if number is None:
            raise UsageError(f"Cannot record {shown(value)} as {name}. Give one number.")
        if math.isfinite(number):
            self.recorded[f"own_{name}"] = number


def is_own(name: str) -> bool:
    """Whether this entry of a log is from an `info` or a callback."""
    name = name.removeprefix("greedy_").removeprefix("stochastic_")
    return name == SUCCESS or name.startswith(("info_", "own_"))


class InfoMetrics:
    """Means over episodes of `is_success` and of the chosen keys, in each one's last `info`."""

    def __init__(self, keys: Sequence[str], succeeds: bool = False) -> None:
        keys = [keys] if isinstance(keys, str) else keys
        self._names = {key: f"info_{key}" for key in keys}
        self._unseen, self._succeeds = set(keys), succeeds

    def read(self, episodes: Iterable[Episode]) -> list[dict[str, float]]:
        """Each one's numbers, for `means`."""
        pairs, readings = [("is_success", SUCCESS), *self._names.items()], []
        for episode in episodes:
            reading = {}
            for key, name in pairs:
                number = _number(episode.info[key]) if key in episode.info else None
                if number is not None and math.isfinite(number):
                    reading[name] = number
                    self._unseen.discard(key)
            self._succeeds |= SUCCESS in reading
            readings.append(reading)
        return readings

    def means(self, readings: Sequence[dict[str, float]]) -> dict[str, float]:
        """Once any episode has told of its success, one that does not has failed."""
        while readings and self._unseen:
            warnings.warn(
                f"No episode has yet ended with a number in info[{self._unseen.pop()!r}], which "
                "env.info_keys asks for.",
                stacklevel=2,
            )
        columns = {SUCCESS: [each.get(SUCCESS, 0.0) for each in readings if self._succeeds]}
        for name in self._names.values():
            columns[name] = [each[name] for each in readings if name in each]
        return {name: fmean(values) for name, values in columns.items() if values}


def _number(value: Any) -> float | None:
    with suppress(Misfit, ValueError):
        return float(numbers(value, "").item())
    return None
