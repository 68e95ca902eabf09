"""A run's folder, which one process at a time may write to."""

import itertools
import json
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

import yaml
from filelock import FileLock, Timeout

from vrcpi_torch import checkpoint
from vrcpi_torch.config import Config
from vrcpi_torch.errors import UsageError
from vrcpi_torch.files import readable, remove_drafts

CONFIG, METRICS = "config.yaml", "metrics.jsonl"

Metrics = dict[str, float]


def holds_run(folder: Path) -> bool:
    """A run exists once it has a checkpoint. Before that, there is nothing to lose."""
    return any((folder / name).exists() for name in (checkpoint.LAST, checkpoint.BEST))


def refuse_existing(folder: Path) -> None:
    if holds_run(folder):
        raise UsageError(
            f"{folder} holds a run. Continue it with resume={folder}, or give another run_dir."
        )
    if (folder / CONFIG).exists() or (folder / METRICS).exists():
        raise UsageError(f"{folder} has a {CONFIG} or {METRICS} of its own. Give another run_dir.")


def around(last: Path) -> Path:
    """The run whose last checkpoint this is."""
    if not last.match(checkpoint.LAST):
        raise UsageError(
            f"resume= takes a run's folder, not {last}. VRCPI.load opens any checkpoint."
        )
    return last.parent.parent


def score(row: Metrics) -> float | None:
    """The better mode's return, if the row holds an evaluation."""
    return max(row["greedy_return"], row["stochastic_return"]) if "greedy_return" in row else None


def is_complete(config: Config, step: int, last_row: Metrics) -> bool:
    reached, target = score(last_row), config.target_return
    return step >= config.steps or (
        reached is not None and target is not None and reached >= target
    )


def create(config: Config) -> Path:
    """`run_dir`, or a new folder under `runs/`."""
    try:
        if config.run_dir is None:
            return _create_unique(Path("runs"), config)
        folder = Path(config.run_dir).expanduser()
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(
            f"Cannot make {error.filename}: {error.strerror}. Give another run_dir."
        ) from None
    return folder


def _create_unique(parent: Path, config: Config) -> Path:
    stem = (
        f"{readable(config.env.id or 'run')}_{datetime.now():%Y-%m-%d_%H-%M-%S}_seed{config.seed}"
    )
    for attempt in itertools.count(1):
        folder = parent / (stem if attempt == 1 else f"{stem}_{attempt}")
        try:
            folder.mkdir(parents=True)
        except FileExistsError:
            continue
        break
    return folder


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """The operating system frees the lock when its process dies, however that happens."""
    lock = FileLock(folder / ".lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise UsageError(
            f"Another process is writing to {folder}. Let it end before resume=, or give "
            "another run_dir."
        ) from None
    try:
        remove_drafts(folder)
        yield
    finally:
        lock.release()


def config_text(config: Config) -> str:
    """Without `run_dir`, so that `config=` can start a new run from the file."""
    settings = {key: value for key, value in config.to_dict().items() if key != "run_dir"}
    return yaml.safe_dump(settings, sort_keys=False, allow_unicode=True)


def read_config(folder: Path) -> Config:
    return Config.from_dict(yaml.safe_load((folder / CONFIG).read_bytes()))


def read_metrics(folder: Path) -> list[Metrics]:
    """The whole lines: a killed run may have left part of one."""
    path = folder / METRICS
    lines = path.read_text(encoding="utf-8").split("\n")[:-1] if path.exists() else []
    return [json.loads(line) for line in lines]
