"""Learning curves, and how they are read from run folders."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from vrcpi_torch.arrays import Array
from vrcpi_torch.config import Config
from vrcpi_torch.config.identity import likely_defaults
from vrcpi_torch.config.parts import PARTS
from vrcpi_torch.experiment import folder as run_folder
from vrcpi_torch.report.selection import LeaveOut, LoggedRun, distinct_runs, method_settings
from vrcpi_torch.stats import is_own

UNSOLVED = (np.inf, np.inf)
END = 0.9  # of a run's steps: from here on, its rows count as final


@dataclass(frozen=True, eq=False)
class Curve:
    task: str
    method: str
    seed: int
    steps: Array
    seconds: Array
    scores: Array
    threshold: float | None
    solved_at: tuple[float, float]  # steps and seconds, or UNSOLVED
    complete: bool = True
    own: dict[str, float] = field(default_factory=dict)  # the user's metrics at its end


def grouped(curves: Iterable[Curve]) -> dict[str, dict[str, list[Curve]]]:
    """By task, then by method."""
    groups: dict[str, dict[str, list[Curve]]] = defaultdict(lambda: defaultdict(list))
    for curve in curves:
        groups[curve.task][curve.method].append(curve)
    return {task: dict(methods) for task, methods in groups.items()}


def read_runs(
    folders: Sequence[Path], threshold: float | None = None, leave_out: LeaveOut = lambda *_: None
) -> list[Curve]:
    """The runs in or below `folders`. A method is named by the settings that set it apart."""
    runs = distinct_runs(folders, leave_out)
    keys = _telling_keys(runs)
    return [_curve(run, _method(run.config, keys), threshold) for run in runs]


def _settings(config: Config) -> dict[str, Any]:
    """What sets a method apart, under the names that a user would type."""
    flat = {
        "algo": config.algo.variant,
        "steps": config.steps,
        "target_return": config.target_return,
    }
    for key, value in method_settings(config).items():
        if key != "algo.hessian" and (key, value) != ("algo.lam", 1):
            flat[key.removesuffix(".name")] = value
    return flat


def _telling_keys(runs: Sequence[LoggedRun]) -> set[str]:
    """Settings with two values on one task, unless these only follow from its parts and spaces."""
    on_task, among_alike, chosen = defaultdict(set), defaultdict(set), {"algo", *PARTS}
    for _, task, config, _ in runs:
        parts = {part: getattr(config, part).name for part in PARTS}
        defaults = _settings(likely_defaults(parts, config.flat()))
        for key, value in _settings(config).items():
            on_task[task, key].add(repr(value))
            chosen |= {key} if key != "steps" and value != defaults[key] else set()
            alike = method_settings(config) if key == "steps" else (parts, config.env.grid)
            among_alike[(task, repr(alike)), key].add(repr(value))
    keys = {key for (_, key), seen in on_task.items() if len(seen) > 1 and key in chosen}
    return keys | {key for (_, key), seen in among_alike.items() if len(seen) > 1}


def _method(config: Config, keys: set[str]) -> str:
    shown = keys or {"algo"}
    return " ".join(f"{key}={value}" for key, value in _settings(config).items() if key in shown)


def _curve(run: LoggedRun, method: str, threshold: float | None) -> Curve:
    _, task, config, rows = run
    evaluated = [(row, score) for row in rows if (score := run_folder.score(row)) is not None]
    points = evaluated or [(row, row["train_return"]) for row in rows if "train_return" in row]
    table = np.array([(row["step"], row["seconds"], score) for row, score in points]).reshape(-1, 3)
    if threshold is None:
        spec = gymnasium.registry.get(task)
        registered = spec.reward_threshold if spec else None
        threshold = registered if config.target_return is None else config.target_return
    reached = [(a, b) for a, b, score in table if threshold is not None and score >= threshold]
    solved_at = reached[0] if reached else UNSOLVED
    steps, seconds, scores = table.T
    own = _own_at_end(rows)
    return Curve(
        task, method, config.seed, steps, seconds, scores, threshold, solved_at, run.complete, own
    )


def _own_at_end(rows: Sequence[run_folder.Metrics]) -> dict[str, float]:
    """The mean over the last rows, since one may hold a single episode, or else the last value."""
    final = {}
    for name in filter(is_own, dict.fromkeys(name for row in rows for name in row)):
        logged = [row for row in rows if name in row]
        late = [row for row in logged if row["step"] > END * rows[-1]["step"]] or logged[-1:]
        final[name] = float(np.mean([row[name] for row in late]))
    return final
