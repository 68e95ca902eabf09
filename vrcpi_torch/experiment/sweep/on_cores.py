"""A sweep on this machine."""

import multiprocessing
import os
from collections import deque
from collections.abc import Iterator, Sequence
from multiprocessing.connection import Connection, wait
from typing import Any

from vrcpi_torch.config import Config
from vrcpi_torch.experiment import folder as run_folder
from vrcpi_torch.experiment.sweep.job import Result, run_job
from vrcpi_torch.system.cores import usable_cores
from vrcpi_torch.system.interrupts import deferred_stops


def run_on_cores(configs: Sequence[Config], jobs: int | None) -> Iterator[Result]:
    """A process for each run, so that a crash takes no other with it."""
    context: Any = multiprocessing.get_context("spawn" if os.name == "nt" else "forkserver")
    if os.name != "nt":
        context.set_forkserver_preload(["vrcpi_torch.experiment.run"])
    waiting, running = deque(configs), dict[Any, tuple[Any, Config]]()
    told = False
    with deferred_stops() as stops:
        while running or (waiting and not stops):
            while waiting and not stops and len(running) < (jobs or usable_cores()):
                receiver, sender = context.Pipe(duplex=False)
                process = context.Process(target=_report_job, args=(waiting[0], sender))
                process.start()
                sender.close()
                running[receiver] = process, waiting.popleft()
            for receiver in wait(list(running), timeout=0.2):
                yield _collect(receiver, *running.pop(receiver))
            for process, _ in running.values() if stops and not told else ():
                process.terminate()  # it saves first, but not if it is told twice
                told = True


def _report_job(config: Config, sender: Connection) -> None:
    with deferred_stops():  # the run listens for itself; nothing may come between it and its report
        sender.send(run_job(config))


def _collect(receiver: Any, process: Any, config: Config) -> Result:
    try:
        result: Result = receiver.recv()
    except EOFError:
        process.join()
        error = f"Its process died with exit code {process.exitcode}."
        return Result(run_folder.of(config), False, error=error)
    process.join()
    return result
