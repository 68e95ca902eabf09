"""A sweep on a Ray cluster. No disk is shared: a run's folder goes out, and comes home."""

import math
import tempfile
import time
import uuid
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from vrcpi_torch.checkpoints.archive import LAST
from vrcpi_torch.config import Config
from vrcpi_torch.errors import UsageError
from vrcpi_torch.experiment import folder as run_folder
from vrcpi_torch.experiment.sweep.job import Result, run_job
from vrcpi_torch.system import cluster
from vrcpi_torch.system.files import replacing
from vrcpi_torch.system.interrupts import deferred_stops
from vrcpi_torch.system.locks import locked

RETRIES = 5  # after losing a worker, with no checkpoint in between
ASK_EVERY_SECONDS = 1.0  # whether the sweep goes on

Files = dict[str, bytes | None]  # None for a file that is gone


class _Mailbox:
    """An actor beside the sweep. Runs leave their files in it, and hear whether to go on."""

    def __init__(self) -> None:
        self._files: dict[str, Files] = {}
        self._open = True

    def post(self, ticket: str, files: Files) -> bool:
        self._files.setdefault(ticket, {}).update(files)
        return self._open

    def collect(self, stay_open: bool) -> dict[str, Files]:
        """What has come since the last call."""
        files, self._files, self._open = self._files, {}, stay_open
        return files


@dataclass
class _Attempt:
    config: Config
    losses: int = 0
    ticket: str = field(default_factory=lambda: uuid.uuid4().hex)
    lock: ExitStack = field(default_factory=ExitStack)
    begun: bool = False


def run_on_ray(configs: Sequence[Config], jobs: int | None) -> Iterator[Result]:
    """Without `jobs`, every run is queued at once, so that an autoscaler sees the demand."""
    ray = cluster.connect()
    sweep = _Sweep(ray, configs)
    try:
        with deferred_stops() as stops:
            while sweep.running or (sweep.waiting and not stops):
                while sweep.waiting and not stops and len(sweep.running) < (jobs or math.inf):
                    yield from sweep.send_next()
                yield from sweep.receive(stopping=bool(stops))
    except ray.exceptions.RayError as error:
        raise UsageError(
            f"The sweep lost its Ray cluster ({cluster.describe(error)}). The same command "
            "continues it."
        ) from None
    finally:
        sweep.close()


class _Sweep:
    def __init__(self, ray: Any, configs: Sequence[Config]) -> None:
        self.waiting, self.running = deque(map(_Attempt, configs)), dict[Any, _Attempt]()
        self._ray = ray
        # Ray would repeat a lost task from its first files, not from the last checkpoint.
        self._task = ray.remote(num_cpus=1, max_retries=0)(_work)
        node = ray.get_runtime_context().get_node_id()
        here = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(node, soft=True)
        self._mailbox = ray.remote(num_cpus=0, scheduling_strategy=here)(_Mailbox).remote()

    def send_next(self) -> Iterator[Result]:
        attempt = self.waiting.popleft()
        try:
            folder = run_folder.create(attempt.config)
            attempt.lock.enter_context(locked(folder))
        except UsageError as error:
            yield Result(run_folder.of(attempt.config), False, error=str(error))
            return
        task = self._task.remote(attempt.config, _read(folder), self._mailbox, attempt.ticket)
        self.running[task] = attempt

    def receive(self, stopping: bool) -> Iterator[Result]:
        # In this order, so that the mail holds all that an ended task has sent.
        ended, _ = self._ray.wait(list(self.running), timeout=0.2)
        mail = self._ray.get(self._mailbox.collect.remote(not stopping))
        for task, attempt in list(self.running.items()):
            attempt.begun |= attempt.ticket in mail
            if files := mail.get(attempt.ticket):
                _write(run_folder.of(attempt.config), files)
                attempt.losses = 0
            if task in ended:
                self.running.pop(task).lock.close()
                yield from self._outcome(task, attempt)
            elif stopping and not attempt.begun:
                self.running.pop(task).lock.close()
                self._ray.cancel(task)

    def _outcome(self, task: Any, attempt: _Attempt) -> Iterator[Result]:
        try:
            yield self._ray.get(task)
        except self._ray.exceptions.RayError as error:
            ours = isinstance(error, self._ray.exceptions.RayTaskError)  # it would happen again
            if ours or attempt.losses == RETRIES:
                cause = str(error) if ours else cluster.describe(error)
                yield Result(run_folder.of(attempt.config), False, error=cause)
            else:
                self.waiting.appendleft(_Attempt(attempt.config, attempt.losses + 1))

    def close(self) -> None:
        for task, attempt in self.running.items():
            attempt.lock.close()
            self._ray.cancel(task, force=True)


def _work(config: Config, files: Files, mailbox: Any, ticket: str) -> Result:
    home = run_folder.of(config)
    with tempfile.TemporaryDirectory() as name:
        _write(Path(name), files)
        courier = _Courier(Path(name), files, mailbox, ticket)
        if not courier.post({}):
            return Result(home, False)
        with deferred_stops(pass_on=True):  # a worker that is told to end sends its work home first
            result = run_job(replace(config, run_dir=name), courier.after_iteration)
            courier.post(courier.changes())
    error = result.error and result.error.replace(name, str(home))
    return replace(result, folder=home, error=error)


class _Courier:
    """Sends a folder's changes home after each checkpoint."""

    def __init__(self, folder: Path, at_home: Files, mailbox: Any, ticket: str) -> None:
        self._folder, self._at_home, self._mailbox, self._ticket = folder, at_home, mailbox, ticket
        self._saved_at: int | None = None
        self._asked_at = 0.0

    def after_iteration(self, *_: object) -> bool:
        before, self._saved_at = self._saved_at, (self._folder / LAST).stat().st_mtime_ns
        if before not in (None, self._saved_at):
            return self.post(self.changes())
        return time.monotonic() < self._asked_at + ASK_EVERY_SECONDS or self.post({})

    def changes(self) -> Files:
        before, self._at_home = self._at_home, _read(self._folder)
        now = dict.fromkeys(before) | self._at_home
        return {name: data for name, data in now.items() if before.get(name) != data}

    def post(self, files: Files) -> bool:
        """Whether the sweep goes on."""
        self._asked_at = time.monotonic()
        # Not `ray.get`: that lends this run's core while it waits, and Ray would start another.
        return bool(self._mailbox.post.remote(self._ticket, files).future().result())


def _read(folder: Path) -> Files:
    paths = (path for path in folder.rglob("[!.]*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def _write(folder: Path, files: Files) -> None:
    """The last checkpoint goes last: logs that are ahead of it are trimmed, but gaps would stay."""
    for name, data in sorted(files.items(), key=lambda file: file[0] == LAST):
        if data is None:
            (folder / name).unlink(missing_ok=True)
        else:
            with replacing(folder / name) as draft:
                draft.write_bytes(data)
