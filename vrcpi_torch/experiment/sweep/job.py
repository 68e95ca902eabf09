"""One run of a sweep, done the same way wherever it is."""

import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from vrcpi_torch.config import Config
from vrcpi_torch.errors import UsageError
from vrcpi_torch.experiment import folder as run_folder
from vrcpi_torch.experiment.run import train_or_resume
from vrcpi_torch.system.memory import ShortOfMemory


@dataclass(frozen=True)
class Result:
    folder: Path
    complete: bool
    score: float | None = None
    error: str | None = None
    short_of_memory: bool = False


def run_job(config: Config, callback: Callable[..., object] | None = None) -> Result:
    """Bring the run in `config.run_dir` to its end. A failure is a result like any other."""
    folder = run_folder.of(config)
    try:
        summary = train_or_resume(config, callback)
    except UsageError as error:
        short = isinstance(error, ShortOfMemory)
        return Result(folder, False, error=str(error), short_of_memory=short)
    except Exception:
        return Result(folder, False, error=traceback.format_exc().strip())
    return Result(
        folder, summary.complete, summary.evaluation.score if summary.evaluation else None
    )
