"""When a run evaluates, logs and saves. Each trigger is asked once after every iteration."""

import time

from vrcpi_torch.stats import Stats

SAVE_EVERY_SECONDS = 30.0
WORK_PER_SAVE = 40  # a slow disk stretches the interval, so that saving stays a small share
ROWS_PER_DOUBLING = 128  # of t: the logs grow only as the logarithm of a run's length


class EverySteps:
    """Due when an iteration has passed a multiple of `interval`."""

    def __init__(self, interval: int, start: int) -> None:
        self._interval, self._step = interval, start

    def __call__(self, stats: Stats) -> bool:
        before, self._step = self._step, stats.env_steps
        return before // self._interval < self._step // self._interval


class Timer:
    """Due once `seconds` have passed, and never if they are None."""

    def __init__(self, seconds: float | None) -> None:
        self._seconds, self._began = seconds, time.perf_counter()

    def __call__(self, stats: Stats) -> bool:
        return self._seconds is not None and time.perf_counter() - self._began >= self._seconds


def save_timer(last_save_seconds: float) -> Timer:
    return Timer(max(SAVE_EVERY_SECONDS, WORK_PER_SAVE * last_save_seconds))


def row_due(stats: Stats) -> bool:
    return stats.iteration % (1 << (stats.iteration // (2 * ROWS_PER_DOUBLING)).bit_length()) == 0
