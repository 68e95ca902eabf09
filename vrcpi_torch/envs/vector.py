"""Episodes in many environments on any back end: true transitions, checked and restorable."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from vrcpi_torch.arrays import Array
from vrcpi_torch.checkpoints.resumable import Resumable
from vrcpi_torch.envs.backends.base import Outcome
from vrcpi_torch.envs.backends.catalogue import open_backend
from vrcpi_torch.envs.source import EnvSource
from vrcpi_torch.envs.spaces import Spaces
from vrcpi_torch.errors import UsageError

DEFAULT_TIME_LIMIT = 10_000
SEEDS = 2**31  # some simulators take nothing larger


class Episode(NamedTuple):
    total_reward: float
    length: int
    truncated: bool


class Environments(Resumable):
    """Each episode has a seed of its own, so its seed and its actions are enough to restore it."""

    saved = (
        *("steps", "episodes", "states", "lengths", "running", "censored"),
        *("_returns", "_seeds", "_first_states", "_actions"),
    )

    def __init__(
        self, source: EnvSource, count: int, rng: np.random.Generator, spaces: Spaces | None = None
    ) -> None:
        """`spaces` are those of a policy that is to act here. The environment must fit them."""
        self.source, self.count = source, count
        self._first_seed = int(rng.integers(SEEDS))
        self.backend = open_backend(source, count, self._first_seed)
        self.spaces = self.backend.spaces
        try:
            (spaces or self.spaces).require_same(self.spaces)
        except UsageError:
            self.close()
            raise
        self.time_limit = source.config.max_steps or self.backend.time_limit or DEFAULT_TIME_LIMIT
        self.steps = self.episodes = 0  # taken and begun, in all environments
        self.states = np.zeros((count, self.spaces.format.row_bytes), np.uint8)
        self.lengths = np.zeros(count, np.int64)
        self.running = np.zeros(count, bool)
        self.censored = False
        self._returns = np.zeros(count)
        self._seeds = np.zeros(count, np.int64)
        self._first_states = self.states.copy()
        self._actions = np.zeros((count, 16), np.int16)
        self._finished: list[Episode] = []

    def reset(self, slots: Array) -> None:
        """Begin a new episode in each of these environments."""
        if len(slots):
            self._seeds[slots] = (self._first_seed + self.episodes + np.arange(len(slots))) % SEEDS
            self.episodes += len(slots)
            states = self.backend.reset(slots, self._seeds[slots])
            self._check(slots, states)
            self.states[slots] = self._first_states[slots] = states
            self.lengths[slots], self._returns[slots], self.running[slots] = 0, 0, True

    def step(self, slots: Array, actions: Array) -> Outcome:
        """One step in each of these running environments. An episode that ends is not reset."""
        states, rewards, terminated, truncated = self.backend.step(slots, actions)
        self.steps += len(slots)
        self._check(slots, states, rewards)
        lengths = self.lengths[slots]
        if lengths.max() >= self._actions.shape[1]:
            self._actions = np.hstack([self._actions, np.zeros_like(self._actions)])
        self._actions[slots, lengths] = actions
        self.states[slots], self.lengths[slots] = states, lengths + 1
        self._returns[slots] += rewards
        truncated = (truncated | (lengths + 1 >= self.time_limit)) & ~terminated
        ended = terminated | truncated
        if ended.any():
            over = slots[ended]
            self.running[over] = False
            records = self._returns[over], self.lengths[over], truncated[ended]
            self._finished += map(Episode, *(column.tolist() for column in records))
        return Outcome(states, rewards, terminated, truncated)

    @contextmanager
    def undone_on_error(self) -> Iterator[None]:
        """If the block raises, the episodes stand as they did before it."""
        before = self.state_dict()
        try:
            yield
        except BaseException:
            super().load_state_dict(before)
            raise

    def rewind(self) -> None:
        """Let the next episodes have the seeds of the first ones."""
        self.episodes = 0

    def abandon(self, slots: Array) -> None:
        self.censored |= bool(self.running[slots].any())
        self.running[slots] = False

    def take_finished(self) -> list[Episode]:
        """The episodes that have ended since the last call.

        None once episodes are being abandoned, because only the short ones would be left.
        """
        finished, self._finished = self._finished, []
        return [] if self.censored else finished

    def close(self) -> None:
        self.backend.close()

    def _check(self, slots: Array, states: Array, rewards: Array | None = None) -> None:
        arrays = self.spaces.format.unpack(states)
        if self.spaces.format.masked and not (legal := arrays.pop().any(1)).all():
            raise self._fault("an action mask with no legal action", slots[legal.argmin()])
        for what, values in [*(("an observation", a) for a in arrays), ("a reward", rewards)]:
            if values is not None and values.dtype.kind == "f" and not np.isfinite(values).all():
                place = tuple(np.argwhere(~np.isfinite(values))[0])
                raise self._fault(f"{what} of {values[place]}", slots[place[0]])

    def _fault(self, what: str, slot: int) -> UsageError:
        return UsageError(
            f"{self.source.name} gave {what} at step {self.steps} (environment {slot}, reset with "
            f"seed {self._seeds[slot]}). Fix the environment; saved checkpoints are unharmed."
        )

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        if self.running.any() and not self._replay(np.flatnonzero(self.running)):
            self.running[:] = False
            warnings.warn(
                f"{self.source.name} did not repeat its episodes from their seeds and actions. "
                "Fresh episodes start, so the run will differ from an unbroken one.",
                stacklevel=2,
            )

    def _replay(self, slots: Array) -> bool:
        """Repeat the running episodes, and say whether they came out the same."""
        states, returns = np.zeros_like(self.states), np.zeros(self.count)
        states[slots] = self.backend.reset(slots, self._seeds[slots])
        if not np.array_equal(states[slots], self._first_states[slots]):
            return False
        for step in range(self.lengths[slots].max()):
            behind = slots[self.lengths[slots] > step]
            actions = self._actions[behind, step].astype(np.int64)
            if not self.spaces.format.legal(states)[behind, actions].all():
                return False
            outcome = self.backend.step(behind, actions)
            if (outcome.terminated | outcome.truncated).any():
                return False
            states[behind] = outcome.states
            returns[behind] += outcome.rewards
        same_states = np.array_equal(states[slots], self.states[slots])
        return same_states and np.array_equal(returns[slots], self._returns[slots])


class Quota:
    """Runs exactly `total` episodes and waits for each, so that short ones get no favour."""

    def __init__(self, envs: Environments, total: int) -> None:
        self._envs, self._total, self._begun = envs, total, 0
        self.numbers = np.zeros(envs.count, np.int64)  # which episode each environment is running
        envs.abandon(np.arange(envs.count))

    def running(self) -> Array:
        """Fill the idle environments while episodes remain, and return those that are running."""
        if self._begun < self._total:
            idle = np.flatnonzero(~self._envs.running)[: self._total - self._begun]
            self._envs.reset(idle)
            self.numbers[idle] = self._begun + np.arange(len(idle))
            self._begun += len(idle)
        return np.flatnonzero(self._envs.running)
