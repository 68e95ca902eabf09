"""A run's progress: a bar on a terminal or in a notebook, and otherwise a line now and then."""

import sys
import time

from tqdm import tqdm

LONGEST_SILENCE = 60.0  # seconds


class Progress:
    def __init__(self, start: int, total: int) -> None:
        self._start, self._total, self._tenth = start, total, 10 * start // total
        self._began = self._printed = time.monotonic()
        self._bar = None
        if sys.stderr.isatty() or "ipykernel" in sys.modules:
            self._bar = tqdm(total=total, initial=start, unit="step", unit_scale=True)

    def update(self, step: int, mean_return: float | None) -> None:
        score = "no return yet" if mean_return is None else f"return {mean_return:.4g}"
        if self._bar is not None:
            self._bar.set_postfix_str(score, refresh=False)
            self._bar.update(min(step, self._total) - self._bar.n)
            return
        now, tenth = time.monotonic(), 10 * step // self._total
        if tenth > self._tenth or now - self._printed > LONGEST_SILENCE:
            self._tenth, self._printed = tenth, now
            left = (now - self._began) * max(self._total - step, 0) / (step - self._start)
            print(
                f"step {step:,} of {self._total:,}, {score}, {tqdm.format_interval(left)} left",
                flush=True,
            )

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
