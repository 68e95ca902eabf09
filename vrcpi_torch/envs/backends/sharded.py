"""A back end whose environments are spread over workers, each of which runs a local one."""

import traceback
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import cloudpickle
import gymnasium
import numpy as np

from vrcpi_torch.arrays import Array
from vrcpi_torch.envs.backends.base import Outcome
from vrcpi_torch.envs.backends.local import LocalBackend
from vrcpi_torch.envs.names import registered_id
from vrcpi_torch.envs.source import EnvSource
from vrcpi_torch.envs.spaces import Spaces
from vrcpi_torch.errors import UsageError
from vrcpi_torch.system.cores import usable_cores


class Worker(Protocol):
    """A `Shard` somewhere else. All workers are asked before any is awaited."""

    def ask(self, method: str, *arguments: Any) -> None: ...

    def answer(self) -> Any: ...

    def close(self) -> None: ...


class Shard:
    """What a worker holds."""

    def call(self, method: str, *arguments: Any) -> Any:
        """An exception is returned, not raised, with its traceback as text."""
        try:
            return self._call(method, *arguments)
        except UsageError as error:
            return error
        except Exception:
            return RuntimeError(f"In an environment's worker:\n{traceback.format_exc()}")

    def _call(self, method: str, *arguments: Any) -> Any:
        if method != "open":
            return getattr(self._backend, method)(*arguments)
        recipe, count, seed = arguments
        source, spec = cloudpickle.loads(recipe)
        if spec is not None and ":" not in source.config.id:
            gymnasium.registry.setdefault(spec.id, spec)  # the user's script may have registered it
        self._backend: LocalBackend = LocalBackend(source, count, seed)
        return self._backend.spaces, self._backend.time_limit


class ShardedBackend:
    """Environment i is number i // W of worker i % W."""

    spaces: Spaces
    time_limit: int | None

    def __init__(
        self, source: EnvSource, count: int, seed: int, start_worker: Callable[[], Worker]
    ) -> None:
        name = source.config.id
        recipe = cloudpickle.dumps((source, name and gymnasium.registry[registered_id(name)]))
        workers = min(count, source.config.workers or usable_cores())
        self._workers = [start_worker() for _ in range(workers)]
        shares = [(recipe, len(range(i, count, workers)), seed) for i in range(workers)]
        self.spaces, self.time_limit = self._call("open", self._workers, shares)[0]

    def reset(self, slots: Array, seeds: Array) -> Array:
        answers, order = self._scatter("reset", slots, seeds)
        return np.concatenate(answers)[order]

    def step(self, slots: Array, actions: Array) -> Outcome:
        answers, order = self._scatter("step", slots, actions)
        return Outcome(*(np.concatenate(column)[order] for column in zip(*answers, strict=True)))

    def close(self) -> None:
        for worker in self._workers:
            worker.close()

    def _scatter(self, method: str, slots: Array, values: Array) -> tuple[list[Any], Array]:
        """The answers of the workers concerned, and the order that lines them up with `slots`."""
        local, owners = np.divmod(slots, len(self._workers))
        busy = np.unique(owners)
        shares = [(local[owners == i], values[owners == i]) for i in busy]
        answers = self._call(method, [self._workers[i] for i in busy], shares)
        return answers, np.argsort(np.argsort(owners, kind="stable"))

    def _call(self, method: str, workers: Sequence[Worker], shares: Sequence[Any]) -> list[Any]:
        try:
            for worker, arguments in zip(workers, shares, strict=True):
                worker.ask(method, *arguments)
            answers = [worker.answer() for worker in workers]
            for answer in answers:
                if isinstance(answer, Exception):
                    raise answer
            return answers
        except BaseException:
            self.close()  # unread answers would be taken for those to later questions
            raise
