"""The statistics of Agarwal et al., "Deep RL at the Edge of the Statistical Precipice" (2021).

A stratum holds one task's scores, one for each seed, on its last axis.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from vrcpi_torch.arrays import Array

RESAMPLES = 2000


class Estimate(NamedTuple):
    """With a 95% interval, which is NaN where one seed gives none."""

    value: Array
    low: Array
    high: Array


def interquartile_mean(*strata: Array) -> Array:
    """The mean of the middle half of all scores."""
    scores = np.sort(np.concatenate(strata, axis=-1), axis=-1)
    cut = scores.shape[-1] // 4
    return np.asarray(scores[..., cut : scores.shape[-1] - cut].mean(-1))


def improvement(*strata: Array) -> Array:
    """P(X > Y), with ties as halves, averaged over tasks. The strata alternate: X, Y, X, Y, ..."""
    pairs = zip(strata[::2], strata[1::2], strict=True)
    wins = [(np.sign(x[..., :, None] - y[..., None, :]).mean((-1, -2)) + 1) / 2 for x, y in pairs]
    return np.asarray(np.mean(wins, axis=0))


def bootstrap(statistic: Callable[..., Array], strata: Sequence[Array]) -> Estimate:
    """The percentile interval, with seeds drawn again within each stratum."""
    value = statistic(*strata)
    if min(stratum.shape[-1] for stratum in strata) < 2:
        return Estimate(value, np.full_like(value, np.nan), np.full_like(value, np.nan))
    rng = np.random.default_rng(0)  # the same runs give the same report
    drawn = [s[..., rng.integers(s.shape[-1], size=(RESAMPLES, s.shape[-1]))] for s in strata]
    return Estimate(value, *np.percentile(statistic(*drawn), [2.5, 97.5], axis=-1))
