"""A sweep on a Ray cluster. A run's folder travels to a worker and back: no disk is shared."""

import math
import tempfile
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from vrcpi_torch.config import Config
from vrcpi_torch.errors import UsageError
from vrcpi_torch.experiment import folder as run_folder
from vrcpi_torch.experiment.sweep.job import Result, run_job
from vrcpi_torch.stats import Stats
from vrcpi_torch.system import cluster
from vrcpi_torch.system.files import LAST, replacing
from vrcpi_torch.system.locks import locked

LEG_SECONDS = 120.0  # a run comes home this often, so a lost worker costs no more than that
RETRIES = 5

Files = dict[str, bytes]


def run_on_ray(configs: Sequence[Config], jobs: int | None) -> Iterator[Result]:
    ray = cluster.connect()
    leg = ray.remote(num_cpus=1, max_retries=RETRIES)(_run_leg)
    waiting, running = deque(configs), dict[Any, tuple[Config, ExitStack]]()
    while waiting or running:
        while waiting and len(running) < (jobs or max(1, ray.cluster_resources().get("CPU", 0))):
            config, lock = waiting.popleft(), ExitStack()
            try:
                folder = run_folder.create(config)
                lock.enter_context(locked(folder))
            except UsageError as error:
                yield Result(run_folder.of(config), False, error=str(error))
                continue
            running[leg.remote(config, _read(folder), LEG_SECONDS)] = config, lock
        for task in ray.wait(list(running))[0]:
            config, lock = running.pop(task)
            folder = run_folder.of(config)
            with lock:
                try:
                    result, files, more = ray.get(task)
                except ray.exceptions.RayError as error:
                    result, files, more = Result(folder, False, error=str(error)), {}, False
                _write(folder, files)
            if more:
                waiting.appendleft(config)
            else:
                yield replace(result, folder=folder)


def _run_leg(config: Config, files: Files, seconds: float) -> tuple[Result, Files, bool]:
    """The result, the files that changed, and whether the run needs another leg."""
    deadline, first_step, paused = time.monotonic() + seconds, None, False

    def go_on(_: object, stats: Stats) -> bool:
        nonlocal first_step, paused
        first_step = first_step or stats.env_steps
        far = stats.env_steps - first_step >= (config.checkpoint_every or math.inf)
        paused = (far or time.monotonic() >= deadline) and config.max_seconds is None
        return not paused

    with tempfile.TemporaryDirectory() as name:
        _write(Path(name), files)
        result = run_job(replace(config, run_dir=name), go_on)
        changed = {key: data for key, data in _read(Path(name)).items() if files.get(key) != data}
    more = paused and not result.complete and not result.error
    return result, changed, more


def _read(folder: Path) -> Files:
    paths = (path for path in folder.rglob("[!.]*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def _write(folder: Path, files: Files) -> None:
    """The last checkpoint goes last: logs that are ahead of it are trimmed, but gaps would stay."""
    for name in sorted(files, key=lambda name: name == LAST):
        with replacing(folder / name) as draft:
            draft.write_bytes(files[name])
