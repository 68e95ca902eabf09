"""Episodes in many environments on any back end: true transitions, checked and restorable."""

import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from copy import deepcopy
from typing import Any, NamedTuple, NoReturn

import numpy as np

from vrcpi_torch.arrays import Array
from vrcpi_torch.checkpoints.resumable import Resumable
from vrcpi_torch.envs.backends.base import Backend, OneCopyOnly, Outcome
from vrcpi_torch.envs.backends.batch import BatchBackend
from vrcpi_torch.envs.carried import Carried
from vrcpi_torch.envs.findings import report_findings
from vrcpi_torch.envs.gate import Misfit
from vrcpi_torch.envs.simulators import Simulators
from vrcpi_torch.envs.source import SEEDS, EnvSource
from vrcpi_torch.envs.spaces import Spaces
from vrcpi_torch.errors import UsageError

DEFAULT_TIME_LIMIT = 10_000


class Episode(NamedTuple):
    """An episode that has ended. It was `truncated` if a time limit ended it."""

    total_reward: float
    length: int
    truncated: bool
    info: dict[str, Any]  # of its last step


class Environments(Resumable):
    """Each episode has a seed of its own, so its seed and its actions are enough to restore it."""

    saved = (
        *("steps", "episodes", "states", "lengths", "_running", "censored"),
        *("_returns", "_seeds", "_first_states", "_actions"),
    )

    def __init__(
        self,
        source: EnvSource,
        count: int,
        rng: np.random.Generator,
        spaces: Spaces | None = None,
        memory: bool = False,
    ) -> None:
        """`spaces` are those of a policy that is to act here. The environment must fit them.

        Without them, `memory` says whether states hold a summary of their episode.
        """
        self.source, self._first_seed = source, int(rng.integers(SEEDS))
        self._simulators = Simulators(source, count, self._first_seed, spaces, memory)
        self.count = count = self.backend.count  # a vector environment has its own
        self.spaces, self.task = self._simulators.spaces, self.backend.found.task
        with ExitStack() as on_error:
            on_error.callback(self.close)
            if not source.render_mode:
                report_findings(self.backend, source, new_run=spaces is None)
            on_error.pop_all()
        own_limit = self.backend.found.time_limit  # the environment keeps that itself
        self.time_limit = source.config.max_steps or max(own_limit, DEFAULT_TIME_LIMIT)
        self.steps = self.episodes = 0  # taken and begun, in all environments
        self.states = np.zeros((count, self.spaces.format.row_bytes), np.uint8)
        self.lengths = np.zeros(count, np.int64)
        self._running = np.zeros(count, bool)
        self.censored = False
        self._returns = np.zeros(count)
        self._seeds = np.zeros(count, np.int64)
        self._first_states = self.states.copy()
        self._actions = np.zeros((count, 16, *self.spaces.actions.shape), self.spaces.actions.dtype)
        self._finished: list[Episode] = []

    @classmethod
    def up_to(
        cls, most: int, source: EnvSource, rng: np.random.Generator, spaces: Spaces
    ) -> Environments:
        """A run on one environment may have no second, and then takes turns with these."""
        if (trained_on := source.config.count) > 1:
            with suppress(OneCopyOnly):
                return cls(source, min(most, 4 * trained_on), deepcopy(rng), spaces)
        return cls(source, 1, rng, spaces)

    @property
    def backend(self) -> Backend:
        return self._simulators.backend

    @property
    def running(self) -> Array:
        """Which environments are in an episode. Those that cannot be restored are not."""
        self._restore()
        return self._running

    def free(self) -> Array:
        """The environments in which an episode can begin now."""
        running = self.running
        return self.backend.free(running).nonzero()[0]

    def reset(self, slots: Array) -> None:
        """Begin a new episode in each of these free environments."""
        if len(slots):
            if not self.running.any():
                self.backend.start_over()
            seeds = (self._first_seed + self.episodes + np.arange(len(slots))) % SEEDS
            try:
                states = self.backend.reset(slots, seeds)
            except BaseException as error:
                self._fail(error, slots, seeds, stepping=False)
            self.episodes += len(slots)
            self._seeds[slots] = seeds
            self._first_states[slots] = states
            self.states[slots] = self.spaces.format.remember(states)
            self.lengths[slots], self._returns[slots], self._running[slots] = 0, 0, True

    def step(self, slots: Array, actions: Array) -> Outcome:
        """One step in each of these running environments. An episode that ends is not reset.

        A vector environment cannot wait, so there it must be all that are running.
        """
        self._restore()
        try:
            states, rewards, terminated, truncated = self.backend.step(slots, actions)
        except BaseException as error:
            self._fail(error, slots, self._seeds[slots], stepping=True)
        if self.spaces.format.memory:
            states = self.spaces.format.remember(states, self.states[slots], actions)
        self.steps += len(slots)
        lengths = self.lengths[slots]
        longest = lengths.max()
        if longest >= self._actions.shape[1]:
            self._actions = np.hstack([self._actions, np.zeros_like(self._actions)])
        self._actions[slots, lengths] = actions
        self.states[slots], self.lengths[slots] = states, lengths + 1
        self._returns[slots] += rewards
        if longest + 1 >= self.time_limit:
            truncated = truncated | (lengths + 1 >= self.time_limit)
        ended = terminated | truncated
        if np.count_nonzero(ended):
            truncated = ended & ~terminated
            over = slots[ended]
            self._running[over] = False
            records = self._returns[over], self.lengths[over], truncated[ended]
            infos = self.backend.infos(over)
            self._finished += map(
                Episode, *(column.tolist() for column in records), infos, strict=True
            )
        return Outcome(states, rewards, terminated, truncated)

    @contextmanager
    def undone_on_error(self) -> Iterator[None]:
        """If the block raises, the episodes stand as before it. Their next use replays them."""
        before, finished = self.state_dict(), list(self._finished)
        try:
            with self._simulators.in_use():
                yield
        except BaseException:
            self._put_back(before)
            self._finished = finished
            raise

    def borrowed(self) -> AbstractContextManager[None]:
        """Around episodes that are not to change what the environments carry."""
        return self._simulators.borrowed()

    def rewind(self) -> None:
        """Let the next episodes have the seeds of the first ones."""
        self.episodes = 0

    def abandon(self, slots: Array) -> None:
        self.censored |= bool(self._running[slots].any())
        self._running[slots] = False

    def take_finished(self) -> list[Episode]:
        """The episodes that have ended since the last call.

        None once episodes are being abandoned, because only the short ones would be left.
        """
        finished, self._finished = self._finished, []
        return [] if self.censored else finished

    def forget(self) -> None:
        """Drop all episodes so far, so that those to come are all reported."""
        self._running[:], self._finished, self.censored = False, [], False

    def close(self) -> None:
        """A later use opens them again."""
        self._simulators.close()

    def state_dict(self) -> dict[str, Any]:
        carried = self._simulators.carried()
        return super().state_dict() | ({"carried": carried} if carried else {})

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if (count := len(state["lengths"])) != self.count:
            raise UsageError(
                f"The run has {count} environments side by side, and this is {self.count}. Give a "
                "function that makes one, or as many in a vector environment."
            )
        self._put_back(state)
        self._restore()

    def _put_back(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._simulators.put_back(state.get("carried", []))

    def _fail(self, error: BaseException, slots: Array, seeds: Array, stepping: bool) -> NoReturn:
        """After an error, some simulators may have moved and others not."""
        self._simulators.fall_out_of_step()
        if not isinstance(error, Misfit):
            raise error
        if isinstance(self.backend, BatchBackend):
            place = self.backend.place(error.row)
        else:
            where = f"step {self.lengths[slots[error.row]] + 1}" if stepping else "the reset"
            place = f"{where} of the episode with seed {seeds[error.row]}"
        when = f"at step {self.steps + stepping * len(slots)} ({place})"
        raise error.blamed_on(self.task, when) from None

    def _restore(self) -> None:
        """Bring the simulators back to the running episodes, if anything has moved them."""
        if self._simulators.in_step:
            return
        try:
            same = self._repeats(self._simulators.take_turn())
            if not same:
                self._running[:] = self._simulators.repeatable = False
                self._simulators.take_turn()  # a misfit closes workers
            self._simulators.settle()
        except BaseException:
            self._simulators.fall_out_of_step()
            raise
        if not same:
            warnings.warn(
                f"{self.task} did not repeat its episodes from their seeds and actions. "
                "Fresh episodes start, so the run will differ from an unbroken one.",
                stacklevel=2,
            )

    def _repeats(self, carried: list[Carried]) -> bool:
        """Repeat the running episodes, and say whether they came out the same."""
        if not self._running.any():
            return True
        try:
            if isinstance(self.backend, BatchBackend):
                return any(self.backend.replay(each) for each in carried if "played" in each)
            return self._replay(np.flatnonzero(self._running), carried)
        except Misfit:
            return False  # these steps once passed the gate

    def _replay(self, slots: Array, carried: list[Carried]) -> bool:
        format = self.spaces.format
        states, returns = np.zeros_like(self.states), np.zeros(self.count)
        for some in slots[:, None] if carried else [slots]:  # copies may share what they carry
            if carried:
                self.backend.carry(some, [carried[some[0]]["at_reset"]])
            states[some] = self.backend.reset(some, self._seeds[some])
        if not np.array_equal(states[slots], self._first_states[slots]):
            return False
        for step in range(self.lengths[slots].max()):
            behind = slots[self.lengths[slots] > step]
            actions = self._actions[behind, step]
            if format.masked and not format.kind.allows(format.legal(states[behind]), actions):
                return False
            outcome = self.backend.step(behind, actions)
            if (outcome.terminated | outcome.truncated).any():
                return False
            states[behind] = outcome.states
            returns[behind] += outcome.rewards
        same_states = (format.observed(states) == format.observed(self.states))[slots].all()
        return bool(same_states) and np.array_equal(returns[slots], self._returns[slots])
