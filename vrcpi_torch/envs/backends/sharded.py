"""A back end whose environments are spread over workers, each of which runs a local one."""

import pickle
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, Protocol

import cloudpickle
import gymnasium
import numpy as np

from vrcpi_torch.arrays import Array
from vrcpi_torch.envs.backends.base import Backend, Findings, OneCopyOnly, Outcome
from vrcpi_torch.envs.backends.local import LocalBackend
from vrcpi_torch.envs.carried import Carried
from vrcpi_torch.envs.gate import Misfit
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
        if method == "infos":
            return list(map(_sendable, self._backend.infos(arguments[0])))
        if method != "open":
            return getattr(self._backend, method)(*arguments)
        recipe, count, seed = arguments
        source, spec = cloudpickle.loads(recipe)
        if spec is not None and ":" not in source.config.id:
            gymnasium.registry.setdefault(spec.id, spec)  # the user's script may have registered it
        self._backend: LocalBackend = LocalBackend(source, count, seed)
        return self._backend.found


def _sendable(info: dict[str, Any]) -> dict[str, Any]:
    """Without the entries that cannot leave this process."""
    kept = {}
    for key, value in info.items():
        with suppress(Exception):
            pickle.dumps(value)
            kept[key] = value
    return kept


class ShardedBackend(Backend):
    """Environment i is number i // W of worker i % W."""

    def __init__(
        self, source: EnvSource, count: int, seed: int, start_worker: Callable[[], Worker]
    ) -> None:
        name = source.config.id
        recipe = cloudpickle.dumps((source, name and gymnasium.registry[registered_id(name)]))
        workers = min(count, source.config.workers or usable_cores())
        self._workers = [start_worker() for _ in range(workers)]
        shares = [(recipe, len(range(i, count, workers)), seed) for i in range(workers)]
        self.count = count
        with self._closed_on_error():
            answers = _answers("open", self._workers, shares)
            errors = [answer for answer in answers if isinstance(answer, Exception)]
            if 0 < len(errors) < workers and not isinstance(errors[0], UsageError):
                cause = str(errors[0]).strip().rpartition("\n")[2]
                raise OneCopyOnly.because(f"Only some workers could make the environment ({cause})")
            if errors:
                raise errors[0]
        self.found: Findings = answers[0]

    def adopt(self, spaces: Spaces) -> None:
        with self._closed_on_error():
            _answers("adopt", self._workers, [(spaces,)] * len(self._workers))

    def reset(self, slots: Array, seeds: Array) -> Array:
        answers, order = self._scatter("reset", slots, seeds)
        return np.concatenate(answers)[order]

    def step(self, slots: Array, actions: Array) -> Outcome:
        answers, order = self._scatter("step", slots, actions)
        return Outcome(*(np.concatenate(column)[order] for column in zip(*answers, strict=True)))

    def infos(self, slots: Array) -> list[dict[str, Any]]:
        answers, order = self._scatter("infos", slots, slots)
        return list(np.concatenate(answers)[order])

    def carried(self) -> list[Carried]:
        if not self.found.carries:
            return []
        count = len(self._workers)
        with self._closed_on_error():
            answers = _answers("carried", self._workers, [()] * count)
            for error in (answer for answer in answers if isinstance(answer, Exception)):
                raise error
        return [answers[slot % count][slot // count] for slot in range(self.count)]

    def carry(self, slots: Array, states: Sequence[Any]) -> None:
        self._scatter("carry", slots, np.fromiter(states, object))

    def close(self) -> None:
        self.closed = True
        for worker in self._workers:
            worker.close()

    def _scatter(self, method: str, slots: Array, values: Array) -> tuple[list[Any], Array]:
        """The answers of the workers concerned, and the order that lines them up with `slots`."""
        local, owners = np.divmod(slots, len(self._workers))
        busy = np.unique(owners)
        shares = [(local[owners == i], values[owners == i]) for i in busy]
        with self._closed_on_error():
            answers = _answers(method, [self._workers[i] for i in busy], shares)
            for i, answer in zip(busy, answers, strict=True):
                if isinstance(answer, Misfit):
                    answer.row = int(np.flatnonzero(owners == i)[answer.row])
                if isinstance(answer, Exception):
                    raise answer
        return answers, np.argsort(np.argsort(owners, kind="stable"))

    @contextmanager
    def _closed_on_error(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self.close()  # unread answers would be taken for those to later questions
            raise


def _answers(method: str, workers: Sequence[Worker], shares: Sequence[Any]) -> list[Any]:
    for worker, arguments in zip(workers, shares, strict=True):
        worker.ask(method, *arguments)
    return [worker.answer() for worker in workers]
