"""A sweep on this machine: a process for each run, so that a crash takes no other with it."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from typing import Any

from vrcpi_torch.config import Config
from vrcpi_torch.experiment import folder as run_folder
from vrcpi_torch.experiment.sweep.job import Result, run_job
from vrcpi_torch.system import memory
from vrcpi_torch.system.cores import usable_cores
from vrcpi_torch.system.interrupts import deferred_stops
from vrcpi_torch.system.processes import end_with, kill_descendants

SAVING_SECONDS = 10.0  # what a run gets to end its iteration and save, once its sweep is dead


def run_on_cores(configs: Sequence[Config], jobs: int | None) -> Iterator[Result]:
    """At most `jobs` at once, and fewer if they do not fit in memory together."""
    context: Any = multiprocessing.get_context("spawn" if os.name == "nt" else "forkserver")
    if os.name != "nt":
        context.set_forkserver_preload(["vrcpi_torch.experiment.run"])
    # The runs stop when this pipe closes. A signal would be a hard kill on Windows, and would not
    # be sent if this process were killed.
    lifeline, keep_going = context.Pipe(duplex=False)
    at_once = min(jobs or usable_cores(), len(configs))
    waiting, running = deque(configs), dict[Any, _Job]()
    try:
        with lifeline, keep_going, deferred_stops() as stops:
            while running or (waiting and not stops):
                while waiting and not stops and len(running) < at_once:
                    job = _Job(context, waiting.popleft(), at_once, lifeline)
                    running[job.reports] = job
                for reports in wait(list(running), timeout=0.2):
                    job = running.pop(reports)
                    if (result := job.result()).short_of_memory and job.at_once > 1:
                        at_once = min(at_once, job.at_once * 3 // 4)
                        waiting.appendleft(job.config)
                    else:
                        yield result
                if stops:
                    keep_going.close()
    finally:
        for job in running.values():
            job.kill()


class _Job:
    def __init__(self, context: Any, config: Config, at_once: int, lifeline: Connection) -> None:
        self.config, self.at_once = config, at_once
        self.reports, sender = context.Pipe(duplex=False)
        arguments = config, at_once, os.getpid(), lifeline, sender
        self._process = context.Process(target=_work, args=arguments)
        with sender, suppress(EOFError, BrokenPipeError):  # a signal ended the starting server
            self._process.start()

    def result(self) -> Result:
        folder = run_folder.of(self.config)
        if self._process.pid is None:
            return Result(folder, False, error="Its process could not start.")
        try:
            result: Result = self.reports.recv()
        except EOFError:
            self._process.join()
            return Result(
                folder, False, error=f"Its process died with exit code {self._process.exitcode}."
            )
        self._process.join()
        return result

    def kill(self) -> None:
        if self._process.pid is not None:
            kill_descendants(self._process.pid)
            self._process.kill()


def _work(config: Config, at_once: int, sweep: int, lifeline: Connection, out: Connection) -> None:
    def stop_when_told() -> None:
        with suppress(EOFError, BrokenPipeError):
            lifeline.recv()
        stops.append(signal.SIGTERM)

    memory.runs_at_once = at_once
    end_with(sweep, SAVING_SECONDS)
    with suppress(KeyboardInterrupt, BrokenPipeError), deferred_stops() as stops:
        threading.Thread(target=stop_when_told, daemon=True).start()
        out.send(run_job(config))
    kill_descendants()
