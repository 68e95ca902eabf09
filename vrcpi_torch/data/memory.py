"""A fixed summary of an episode's observations and actions so far.

Nothing in it is learnt, so it can be part of the state: all of a mixture's components share it, and
a replayed one is never stale. Stored policies depend on every constant here.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from vrcpi_torch.actions.base import ActionKind
from vrcpi_torch.actions.factored import Factored

WIDEST = 64  # a part of the observation, or an action, with more entries is projected
PROJECTED = 32  # onto this many random directions
WINDOW_ENTRIES = 160  # narrow observations are kept for more steps,
WINDOW_STEPS = 4, 64  # within these bounds
ACTION_STEPS = 4
RATES = 1 / 8, 1 / 64  # of the running averages
LARGEST = 1e30  # so that sums stay finite
E = dict(
    velocity=(1.0, 0.3),
    window=0.1,
    recent=0.5,
    acted=(0.5, 0.2, 0.1, 0.1),
    averages=0.1,
    sums=0.1,
    first=0.3,
    counts=0.3,
    time=0.1,
    firstn=0.1,
    long=0.15,
)


class Memory:
    """A summary is a row of `size` numbers. All zeros stand for an episode that has not begun."""

    def __init__(self, numbers: Sequence[int], code_sizes: Sequence[int], kind: ActionKind) -> None:
        """`numbers` has the entries of each array of numbers in the observation."""
        self._kind, self._code_sizes, self._parts = kind, code_sizes, [*numbers, sum(code_sizes)]
        self._numbers = sum(map(_kept, numbers))
        self._seen, self._done = sum(map(_kept, self._parts)), _kept(kind.encoded)
        self._steps = int(np.clip(WINDOW_ENTRIES // self._seen, *WINDOW_STEPS))
        self._sizes = [len(part) for part in self._emphases()]
        self.size = sum(self._sizes)

    def __call__(self, summaries: Tensor, actions: Tensor, features: Tensor) -> Tensor:
        """The next summaries, after these actions have led to observations with these features."""
        window, velocities, acted, averages, sums, first, time = summaries.split(self._sizes, 1)
        parts = features.clamp(-LARGEST, LARGEST).split(self._parts, 1)
        seen = torch.cat([self._projected(part) for part in parts], 1)
        begun, numbers = time > 0, self._numbers
        done = self._projected(self._encoded(actions)) * begun
        step = torch.cat([seen, done], 1)
        # Before an episode, numbers have always been as they are now, and nothing else happened.
        past = F.pad(seen[:, :numbers], (0, self._seen - numbers))
        window = torch.where(begun, window, past.repeat(1, self._steps))
        averages = torch.where(begun, averages, F.pad(past, (0, self._done)).repeat(1, len(RATES)))
        pairs = zip(averages.chunk(len(RATES), 1), RATES, strict=True)
        return torch.cat(
            [
                *(seen, window[:, : -self._seen]),
                *(seen[:, :numbers] - window[:, :numbers], velocities[:, :numbers]),
                *(done, acted[:, : -self._done]),
                *(average.lerp(step, rate) for average, rate in pairs),
                sums + step,
                torch.where(begun, first, seen),
                time + 1,
            ],
            1,
        )

    @property
    def emphasis(self) -> Tensor:
        """For each entry, how strongly a network should read it, beside the observation's 1."""
        return torch.tensor([each for part in self._emphases() for each in part])

    def histories(self, most: int) -> tuple[int, Tensor]:
        """For a table: how many histories it tells apart, up to `most`, and a vector whose product
        with a summary numbers them. They are the last steps' categories, latest first."""
        seen, done, places = self._seen, self._done, torch.zeros(self.size)
        starts = np.cumsum([0, *self._sizes])
        codes = list(zip(np.cumsum([0, *self._code_sizes]), self._code_sizes, strict=False))
        count = 1
        for step in range(min(self._steps - 1, ACTION_STEPS)):
            one_hots = [((step + 1) * seen + start, size) for start, size in codes]
            one_hots *= self._parts[-1] <= WIDEST
            one_hots += [(starts[2] + step * done, done)] * (self._kind.encoded <= WIDEST)
            for start, size in one_hots:
                if count * (size + 1) > most:
                    return count, places
                places[start : start + size] = count * torch.arange(1, size + 1)  # 0: not yet
                count *= size + 1
        return count, places

    def _emphases(self) -> list[list[float]]:
        def seen(number: float, category: float) -> list[float]:
            return [number] * self._numbers + [category] * (self._seen - self._numbers)

        done = self._done
        return [
            seen(0, 0)
            + seen(E["window"], E["recent"]) * 3
            + seen(E["window"] / 2, E["long"]) * (self._steps - 4),
            [each for each in E["velocity"] for _ in range(self._numbers)],
            [each for each in E["acted"] for _ in range(done)],
            [E["averages"]] * (self._seen + done) * len(RATES),
            seen(E["sums"], E["counts"]) + [E["sums"]] * done,
            seen(E["firstn"], E["first"]),
            [E["time"]],
        ]

    def _encoded(self, actions: Tensor) -> Tensor:
        if isinstance(self._kind, Factored):
            return self._kind.encode(actions)
        return (actions[:, None] == torch.arange(len(self._kind))).float()

    def _projected(self, part: Tensor) -> Tensor:
        return part @ self._directions[: part.shape[1]] if part.shape[1] > WIDEST else part

    @cached_property
    def _directions(self) -> Tensor:
        """From the one generator whose numbers NumPy promises never to change."""
        shape = max(*self._parts, self._kind.encoded), PROJECTED
        return torch.from_numpy(np.random.RandomState(0).uniform(-1, 1, shape)).float()


def _kept(entries: int) -> int:
    return PROJECTED if entries > WIDEST else entries
