"""A sweep through one of Hydra's launcher plugins, such as `hydra/launcher=submitit_slurm`."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import hydra
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException

from vrcpi_torch.config import Config
from vrcpi_torch.errors import UsageError, one_line
from vrcpi_torch.experiment import folder as run_folder
from vrcpi_torch.experiment.sweep.job import Result, run_job
from vrcpi_torch.system.files import write_text
from vrcpi_torch.system.imports import require_extra
from vrcpi_torch.system.interrupts import deferred_stops

REQUEUES = 20  # after Slurm's time limit. The plugin's default is none.


def run_on_hydra(configs: Sequence[Config], words: list[str], logs: Path) -> Iterator[Result]:
    """Each job reports in a file: a launcher returns nothing once one of its jobs has crashed."""
    reports = [logs / f"{run_folder.of(config).name}.json" for config in configs]

    def task(numbered: Any) -> None:
        # Slurm's warning reaches the plugin, which queues the job again, once the run is saved.
        with deferred_stops(pass_on=True):
            result = run_job(configs[numbered.job])
            write_text(reports[numbered.job], json.dumps(asdict(result), default=str))

    for report in reports:
        report.unlink(missing_ok=True)
    cause = ""
    with hydra.initialize(job_name="vrcpi", version_base="1.3"):
        application: Any = GlobalHydra.instance().hydra
        try:
            application.multirun(None, task, [*_defaults(words, len(configs), logs), *words])
        except HydraException as error:
            raise UsageError(f"Hydra cannot launch the sweep: {one_line(error)}") from None
        except Exception as error:  # each plugin has errors of its own
            cause = f" The launcher said: {one_line(error)[:500].rstrip('.')}."
    for config, report in zip(configs, reports, strict=True):
        folder = run_folder.of(config)
        if report.exists():
            yield Result(**json.loads(report.read_text()) | {"folder": folder})
        else:
            why = f"It has not reported, and may still be running.{cause} See the logs in {logs}."
            yield Result(folder, False, error=why)


def _defaults(words: list[str], count: int, logs: Path) -> Iterator[str]:
    yield f"+job=range({count})"
    yield f"hydra.sweep.dir={QuotedString(str(logs), Quote.single).with_quotes()}"
    if any(word.startswith("hydra/launcher=submitit") for word in words):
        require_extra("submitit", "slurm", "A sweep on Slurm")
    if "hydra/launcher=submitit_slurm" in words:
        yield f"hydra.launcher.max_num_timeout={REQUEUES}"
