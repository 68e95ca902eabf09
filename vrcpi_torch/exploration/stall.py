"""Whether the policy has nothing more to learn from the rewards that it meets."""

import numpy as np
import torch

from vrcpi_torch.actions.base import ActionKind
from vrcpi_torch.checkpoints.resumable import Resumable
from vrcpi_torch.envs.collector import Steps

FEWEST_EPISODES, GROWTH = 8, 1.2  # a period has so many at least, and lengthens the run so much
WORTHWHILE = 0.05  # of the gain so far


class Stall(Resumable):
    """It has stalled once its returns have stood still for as long as they took to get there.

    It has from the start, where all rewards are costs of effort: it would only learn to rest.
    """

    saved = ("_returns", "_period_began", "_first", "best", "improved_at", "blind")

    def __init__(self, kind: ActionKind) -> None:
        self._kind = kind
        self._returns = np.zeros(3)  # of this period: their number, sum and sum of squares
        self._period_began = self.improved_at = 0  # steps
        self._first = self.best = 0.0  # of the periods' mean returns
        self.blind: bool | None = None

    def holds(self, grace: int) -> bool:
        """Only finished periods count: while episodes grow longer, few of them end."""
        return bool(self.blind or self._period_began >= 2 * self.improved_at + grace)

    def observe(self, steps: Steps, returns: list[float], won_prize: bool, now: int) -> None:
        if self.blind is None:
            self.blind = self._only_effort_counts(steps)
        if self.blind and won_prize:
            self.blind, self.improved_at = False, now
        self._returns += len(returns), sum(returns), np.square(returns).sum()
        count, total, squares = self._returns.tolist()
        if count < FEWEST_EPISODES or now < GROWTH * self._period_began:
            return
        mean = total / count
        error = (max(squares / count - mean**2, 0) / count) ** 0.5
        if not self._period_began:
            self._first = self.best = mean
            self.improved_at = now
        elif mean > self.best + error + WORTHWHILE * (self.best - self._first) + 1e-9 * abs(mean):
            self.best, self.improved_at = mean, now
        self._returns, self._period_began = np.zeros(3), now

    def _only_effort_counts(self, steps: Steps) -> bool:
        """Random actions often cost nothing, or else they alone decide the cost."""
        rewards = steps.rewards
        if not rewards.mean() / 2 < rewards.max() <= 0:  # where time costs too, ending is a gain
            return False
        if 0.25 < np.mean(rewards == 0) < 0.75:
            return True
        actions = self._kind.encode(torch.from_numpy(steps.actions)).double().numpy()
        terms = np.hstack([actions, actions**2, abs(actions), np.ones((len(actions), 1))])
        if len(terms) < terms.shape[1] * 4 / 3:  # so many terms would explain anything
            return False
        misses = rewards - terms @ np.linalg.lstsq(terms, rewards)[0]
        return bool(misses.std() < 1e-3 * rewards.std())
