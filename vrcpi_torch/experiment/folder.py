"""A run's folder, which one process at a time may write to."""

import itertools
import json
import shlex
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import yaml

from vrcpi_torch.checkpoints.archive import BEST, LAST
from vrcpi_torch.checkpoints.migrations import with_later_settings
from vrcpi_torch.config import SECTIONS, Config
from vrcpi_torch.config.text import from_yaml
from vrcpi_torch.errors import UsageError
from vrcpi_torch.system.files import readable

CONFIG, METRICS, TASK = "config.yaml", "metrics.jsonl", "task.txt"
SCORES = ("greedy_return", "stochastic_return")

Metrics = dict[str, float]


def of(config: Config) -> Path:
    """The folder of a run that has been given one, as every run of a sweep has."""
    return Path(config.run_dir or "").expanduser()


def holds_run(folder: Path) -> bool:
    """A run exists once it has a checkpoint. Before that, there is nothing to lose."""
    return any((folder / name).exists() for name in (LAST, BEST))


def refuse_foreign_files(folder: Path) -> None:
    if not holds_run(folder) and any((folder / name).exists() for name in (CONFIG, METRICS)):
        raise UsageError(f"{folder} has a {CONFIG} or {METRICS} of its own. Give another run_dir.")


def score(row: Metrics) -> float | None:
    """The better mode's return, if the row holds an evaluation."""
    return max((row[name] for name in SCORES if name in row), default=None)


def is_complete(config: Config, last_row: Metrics) -> bool:
    """Whether a run has used its steps, reached its target, or ended under Option 1."""
    reached, target = score(last_row), config.target_return
    return (
        last_row.get("step", 0) >= config.steps
        or (reached is not None and target is not None and reached >= target)
        or (config.algo.option == 1 and last_row.get("iteration") == config.algo.horizon)
    )


def create(config: Config, task: str = "run") -> Path:
    """`run_dir`, or a new folder under `runs/`."""
    try:
        if config.run_dir is None:
            return _create_unique(
                Path("runs"), readable(config.env.id or task)[:60].strip("-"), config.seed
            )
        folder = of(config)
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(
            f"Cannot make {error.filename}: {error.strerror}. Give another folder."
        ) from None
    return folder


def _create_unique(parent: Path, name: str, seed: int) -> Path:
    stem = f"{name}_{datetime.now():%Y-%m-%d_%H-%M-%S}_seed{seed}"
    for attempt in itertools.count(1):
        folder = parent / (stem if attempt == 1 else f"{stem}_{attempt}")
        try:
            folder.mkdir(parents=True)
        except FileExistsError:
            continue
        break
    return folder


def read_config(folder: Path) -> Config:
    with suppress(OSError, ValueError, yaml.YAMLError):
        settings = from_yaml((folder / CONFIG).read_text(encoding="utf-8"))
        if isinstance(settings, dict) and all(isinstance(settings.get(s), dict) for s in SECTIONS):
            return Config.from_dict(with_later_settings(settings))
    word = shlex.quote(f"resume={folder}")
    raise UsageError(
        f"{folder / CONFIG} is missing or damaged. `vrcpi train {word}` writes it anew."
    )


def read_task(folder: Path) -> str:
    path = folder / TASK
    return path.read_text(encoding="utf-8", errors="replace").strip() if path.is_file() else ""


def read_metrics(folder: Path) -> list[Metrics]:
    """The lines that are whole rows: a kill, a power cut or an editor can leave others."""
    path, rows = folder / METRICS, []
    try:
        lines = path.read_bytes().splitlines() if path.exists() else []
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    for line in lines:
        with suppress(ValueError, TypeError, AttributeError, KeyError):
            row = json.loads(line)
            if all(isinstance(value, int | float) for value in row.values()) and row["step"] >= 0:
                rows.append(row)
    return rows


def runs_in(folder: Path) -> list[Path]:
    """The runs in or below `folder`."""
    return sorted(path.parent for path in folder.rglob(METRICS) if path.with_name(CONFIG).exists())
