"""Why a run seems to have failed, from its logged rows."""

from collections.abc import Sequence

import numpy as np

from vrcpi_torch.arrays import Array
from vrcpi_torch.config import Config
from vrcpi_torch.experiment.folder import Metrics, score

FEWEST_ROWS = 10  # from which anything can be told
SURE = 3  # standard errors
RISE, FALL = 0.1, 0.3  # shares of what the run has gained, from which a change matters
MUCH, CLEAR = 0.6, 10  # a gain that shows learning: in the returns' size, or in their noise
UNEXPLAINED = 0.3  # of the critic's targets. With a visible state and no noise it is below 0.1.
UNSETTLED = 0.1  # of the first advantages


class Curve:
    """Returns over a run, whose steps from one to the next show their noise."""

    def __init__(self, returns: Array) -> None:
        self._noise = np.abs(np.diff(returns)).mean()
        self.start = returns[: min(3, len(returns) // 3)].mean()
        _, self.middle, self.late = np.array_split(returns, 3)
        stretches = np.array_split(returns, min(8, len(returns)))
        self.peak, self.end = max(stretches, key=lambda each: each.mean()), stretches[-1]

    def above(self, higher: Array, lower: Array, share: float) -> bool:
        error = self._noise * np.sqrt(1 / len(higher) + 1 / len(lower))
        gained = max(higher.mean() - self.start, abs(higher.mean()) / 3)  # it may have begun well
        return bool(higher.mean() - lower.mean() > max(SURE * error, share * gained))

    def has_learnt(self) -> bool:
        size = max(abs(self.start), abs(self.late.mean()))
        return bool(self.late.mean() - self.start > min(MUCH * size, CLEAR * self._noise))


def diagnose(rows: Sequence[Metrics], config: Config) -> str | None:
    """What was measured and what to try, or None if the run looks healthy."""
    scores = [each for each in map(score, rows) if each is not None]
    late = [row for row in rows if 3 * row["step"] > 2 * rows[-1]["step"]]
    trained = len(_column(late, "train_return")) > 0  # some estimators stop logging it
    returns = _column(rows, "train_return") if trained else np.array(scores)
    reached = scores and config.target_return is not None and scores[-1] >= config.target_return
    if reached or len(rows) < FEWEST_ROWS or len(returns) < 3:
        return None
    if np.allclose([*returns, *scores], returns[0], rtol=1e-9, atol=0):
        return None if config.start_from else _no_reward(returns[0], config)

    # Training returns lag behind the policy, so the evaluations have to agree.
    curve, earlier = Curve(returns), scores[: 2 * len(scores) // 3]
    if curve.above(curve.peak, curve.end, FALL) and (not earlier or scores[-1] < max(scores)):
        return (
            f"The return has fallen from its best, {curve.peak.mean():.4g}, to "
            f"{curve.end.mean():.4g}. Try a new run with start_from= this run's folder and "
            f"algo.eta={config.algo.eta / 4:g}."
        )
    before, now = curve.middle.mean(), curve.late.mean()
    rising = curve.above(curve.late, curve.middle, RISE)
    if rising and (not earlier or scores[-1] > max(earlier)):
        return (
            f"The return was still improving at the end, from {before:.4g} to {now:.4g}. Try "
            f"resume= with this run's folder and steps={2 * config.steps}."
        )
    return None if rising or curve.has_learnt() else _hidden(rows[:FEWEST_ROWS], late, config)


def _no_reward(constant: float, config: Config) -> str:
    bonus = getattr(config.estimator, "curiosity", None)
    remedy = "estimator=critic" if bonus is None else f"estimator.curiosity={4 * bonus or 0.5:g}"
    return (
        f"No reward was found that tells policies apart: every return was {constant:.4g}. Try "
        f"{remedy}, or start episodes nearer to a reward with env.restart."
    )


def _hidden(early: Sequence[Metrics], late: Sequence[Metrics], config: Config) -> str | None:
    """The critic cannot predict the returns, and keeps promising gains that do not come."""
    errors = _column(late, "critic_error")
    if not len(errors) or errors.mean() < UNEXPLAINED:
        return None
    if _column(late, "advantage").mean() <= UNSETTLED * _column(early, "advantage").mean():
        return None
    missed = min(errors.mean(), 1)
    found = f"The return has stalled, and the critic misses {missed:.0%} of its targets' variance."
    if config.memory:
        return f"{found} The rewards may be noisy. Try a larger estimator.batch, and more steps."
    return f"{found} The observation may hide part of the state. Try memory=true."


def _column(rows: Sequence[Metrics], name: str) -> Array:
    return np.array([row[name] for row in rows if name in row])
