"""Many runs, each in a folder of its own. Asked again, a sweep does only what is missing."""

import multiprocessing
import os
import traceback
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

from vrcpi_torch.config import Config
from vrcpi_torch.errors import UsageError
from vrcpi_torch.experiment import folder as run_folder
from vrcpi_torch.system.cores import usable_cores
from vrcpi_torch.system.interrupts import deferred_stops


@dataclass(frozen=True)
class Result:
    folder: Path
    complete: bool
    score: float | None = None
    error: str | None = None


def run_job(config: Config, callback: Callable[..., object] | None = None) -> Result:
    """Bring the run in `config.run_dir` to its end. A failure is a result like any other."""
    # Imported here, so that the process which only hands out the jobs does not wait for torch.
    from vrcpi_torch.experiment.run import train_or_resume

    folder = run_folder.of(config)
    try:
        summary = train_or_resume(config, callback)
    except UsageError as error:
        return Result(folder, False, error=str(error))
    except Exception:
        return Result(folder, False, error=traceback.format_exc().strip())
    return Result(
        folder, summary.complete, summary.evaluation.score if summary.evaluation else None
    )


def run_locally(configs: Sequence[Config], jobs: int | None) -> Iterator[Result]:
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
