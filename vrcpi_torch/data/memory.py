"""A fixed summary of an episode's observations and actions so far.

Nothing in it is learnt, so it can be part of the state: all of a mixture's components share it, and
a replayed one is never stale. Stored policies depend on its layout, which must not change.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from vrcpi_torch.actions.base import ActionKind

WIDEST = 64  # a part of the observation, or an action, with more entries is projected
PROJECTED = 32  # onto this many random directions
RECENT = 4  # steps that are always kept
WINDOW_ENTRIES, LONGEST_WINDOW = 160, 64  # narrow observations are kept for more steps
RATES = 1 / 8, 1 / 64  # of the running averages
PERIODS = 4, 8, 16  # of the dials
LARGEST = 1e30  # so that sums stay finite
FAINTEST = 0.02  # of its full emphasis, which every entry has reached
GROWN_AFTER = 400  # after this many batches


class Parts[T](NamedTuple):
    """What is seen is the observation's numbers, then its categories one-hot. Latest first."""

    window: T  # what is seen now, and was in each of the last steps
    velocities: T  # the numbers' last two changes
    actions: T  # the recent ones
    averages: T  # of what was seen and done, at each rate
    sums: T  # of the same, so categories and choices are counted
    dials: T  # cosines and sines of the categories' counts, which tell 17 from 18
    first: T  # what was seen first
    time: T  # the number of observations


class Memory:
    """A summary is a row of `size` numbers. All zeros stand for an episode that has not begun."""

    def __init__(self, numbers: Sequence[int], code_sizes: Sequence[int], kind: ActionKind) -> None:
        """`numbers` has the entries of each array of numbers in the observation."""
        self._kind, self._code_sizes, categories = kind, code_sizes, sum(code_sizes)
        self._widths, self._numbers = [*numbers, categories], sum(map(_kept, numbers))
        seen, done = self._seen, self._done = sum(map(_kept, self._widths)), _kept(kind.encoded)
        self._steps = min(max(RECENT, WINDOW_ENTRIES // seen), LONGEST_WINDOW)
        self._counted = categories if categories <= PROJECTED else 0
        self._sizes = Parts(
            window=seen * self._steps,
            velocities=2 * self._numbers,
            actions=done * RECENT,
            averages=(seen + done) * len(RATES),
            sums=seen + done,
            dials=2 * self._counted * len(PERIODS),
            first=seen,
            time=1,
        )
        self.size = sum(self._sizes)
        self.carried = self.size + math.prod(kind.shape)  # by users: a summary, then its action

    def parted(self, carried: Tensor) -> tuple[Tensor, Tensor]:
        """The summaries and the actions in what users carry from one step to the next."""
        actions = carried[:, self.size :]
        return carried[:, : self.size], actions if self._kind.shape else actions[:, 0]

    def __call__(self, summaries: Tensor, actions: Tensor, features: Tensor) -> Tensor:
        """The next summaries, after these actions have led to observations with these features."""
        old, numbers = Parts(*summaries.split(list(self._sizes), 1)), self._numbers
        begun, pieces = old.time > 0, features.clamp(-LARGEST, LARGEST).split(self._widths, 1)
        seen = torch.cat([self._projected(piece) for piece in pieces], 1)
        done = self._projected(self._kind.encode(actions)) * begun
        step = torch.cat([seen, done], 1)
        # Before an episode, its numbers have always been as they are, and nothing else happened.
        before = F.pad(seen[:, :numbers], (0, step.shape[1] - numbers))
        window = old.window.where(begun, before[:, : self._seen].repeat(1, self._steps))
        averages = old.averages.where(begun, before.repeat(1, len(RATES))).chunk(len(RATES), 1)
        sums = old.sums + step
        counts = sums[:, numbers : numbers + self._counted]
        angles = torch.cat([counts * (math.tau / period) for period in PERIODS], 1)
        new = Parts(
            window=_pushed(window, seen),
            velocities=_pushed(old.velocities, seen[:, :numbers] - window[:, :numbers]),
            actions=_pushed(old.actions, done),
            averages=torch.cat([x.lerp(step, r) for x, r in zip(averages, RATES, strict=True)], 1),
            sums=sums,
            dials=torch.cat([angles.cos(), angles.sin()], 1),
            first=old.first.where(begun, seen),
            time=old.time + 1,
        )
        return torch.cat(list(new), 1)

    def emphasis(self, variances: Tensor, batches: int) -> Tensor:
        """How strongly a network should read each standardised entry, beside the observation's 1.

        With all at full strength it would fit noise. So the past of a number that moves smoothly,
        which says little more than its velocity, starts faint and grows as the data do.
        """
        parts, numbers = Parts(*variances.split(list(self._sizes))), self._numbers
        news = parts.velocities[:numbers] / (2 * parts.window[:numbers])  # 1 for independent draws
        categories = self._seen - numbers  # the many values of one entry share its emphasis
        seen = F.pad(news, (0, categories), value=4 * len(self._code_sizes) / max(categories, 1))
        seen, least = seen.clamp(max=1), min(1, FAINTEST + (batches / GROWN_AFTER) ** 2)
        step = torch.cat([seen, seen.nanmean().repeat(self._done)]).nan_to_num(1).clamp(min=least)
        seen, done = step.split([self._seen, self._done])
        emphases = Parts(
            window=_times(seen, 0, *[0.5] * (RECENT - 1), *[0.1] * (self._steps - RECENT)),
            velocities=torch.cat([torch.ones_like(news), 0.3 * seen[:numbers]]),
            actions=_times(done, 0.3, *[0.1] * (RECENT - 1)),
            averages=0.1 * step.repeat(len(RATES)),
            sums=torch.cat([0.3 * seen, 0.1 * done]),
            dials=0.3 * seen[numbers : numbers + self._counted].repeat(2 * len(PERIODS)),
            first=0.5 * seen,
            time=0.1 * done[:1],
        )
        return torch.cat(list(emphases))

    def histories(self, most: int) -> tuple[int, Tensor]:
        """For a table: a number of histories up to `most`, and a vector whose product with a
        summary says which it is. They are the latest categories and actions that are one-hot."""
        starts, count, places = Parts(*np.cumsum([0, *self._sizes[:-1]])), 1, torch.zeros(self.size)
        codes = list(zip(np.cumsum([0, *self._code_sizes]), self._code_sizes, strict=False))
        codes = codes if self._widths[-1] <= WIDEST else []  # projected ones are not one-hot
        for step in range(RECENT - 1):
            seen = [((step + 1) * self._seen + start, size) for start, size in codes]
            done = [(starts.actions + step * self._done, self._done)]
            for start, size in seen + done * (len(self._kind) <= WIDEST):
                if count * (size + 1) > most:
                    return count, places
                places[start : start + size] = count * torch.arange(1, size + 1)  # 0: not yet
                count *= size + 1
        return count, places

    def _projected(self, piece: Tensor) -> Tensor:
        return piece @ self._directions[: piece.shape[1]] if piece.shape[1] > WIDEST else piece

    @cached_property
    def _directions(self) -> Tensor:
        """From the one generator whose numbers NumPy promises never to change."""
        shape = max(*self._widths, self._kind.encoded), PROJECTED
        return torch.from_numpy(np.random.RandomState(0).uniform(-1, 1, shape)).float()


def _kept(entries: int) -> int:
    return PROJECTED if entries > WIDEST else entries


def _pushed(queue: Tensor, newest: Tensor) -> Tensor:
    return torch.cat([newest, queue], 1)[:, : queue.shape[1]]


def _times(entries: Tensor, *factors: float) -> Tensor:
    return torch.cat([factor * entries for factor in factors])
