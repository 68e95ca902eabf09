"""A sweep through one of Hydra's launcher plugins, such as `hydra/launcher=submitit_slurm`."""

from collections.abc import Sequence
from typing import Any

import hydra
from hydra.core.global_hydra import GlobalHydra

from vrcpi_torch.config import Config
from vrcpi_torch.experiment.sweep.job import Result, run_job


def run_on_hydra(configs: Sequence[Config], words: list[str]) -> list[Result]:
    with hydra.initialize(job_name="vrcpi", version_base="1.3"):
        application: Any = GlobalHydra.instance().hydra
        words = [f"+job=range({len(configs)})", *words]
        batches = application.multirun(None, lambda each: run_job(configs[each.job]), words)
    return [job.return_value for batch in batches for job in batch]
