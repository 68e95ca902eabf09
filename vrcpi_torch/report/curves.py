"""Learning curves, and how they are read from run folders."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from vrcpi_torch.arrays import Array
from vrcpi_torch.config import Config, frozen
from vrcpi_torch.envs.source import registered_id
from vrcpi_torch.errors import UsageError
from vrcpi_torch.experiment import folder as run_folder

UNSOLVED = (np.inf, np.inf)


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


def grouped(curves: Iterable[Curve]) -> dict[str, dict[str, list[Curve]]]:
    """By task, then by method."""
    groups: dict[str, dict[str, list[Curve]]] = defaultdict(lambda: defaultdict(list))
    for curve in curves:
        groups[curve.task][curve.method].append(curve)
    return {task: dict(methods) for task, methods in groups.items()}


def read_runs(folders: Sequence[Path], threshold: float | None = None) -> list[Curve]:
    """Every run in or below `folders`. A method is named by the settings that set it apart."""
    runs: dict[str, tuple[Path, Config]] = {}
    for folder in folders:
        found = run_folder.runs_in(folder)
        if not found:
            raise UsageError(f"There is no run in {folder}. Give a run's folder or a sweep's.")
        for run in found:
            config = _with_registered_id(run_folder.read_config(run))
            # A copy is no new seed. But settings cannot tell two Python functions' runs apart.
            identity = (frozen(config), config.steps) if config.env.id else run.resolve()
            runs.setdefault(repr(identity), (run, config))
    keys = _telling_keys([config for _, config in runs.values()])
    return [_read(run, config, _method(config, keys), threshold) for run, config in runs.values()]


def _with_registered_id(config: Config) -> Config:
    """However it was typed. A user's module is not imported to find out."""
    if config.env.id and ":" not in config.env.id:
        with suppress(UsageError):
            return config.with_values({"env.id": registered_id(config.env.id)})
    return config


def _settings(config: Config) -> dict[str, Any]:
    """What sets a method apart, under the names that a user would type."""
    flat = {"algo": config.algo.variant, "steps": config.steps}
    for key, value in frozen(config).items():
        if key not in ("seed", "env.id", "algo.hessian") and (key, value) != ("algo.lam", 1):
            flat[key.removesuffix(".name")] = value
    return flat


def _telling_keys(configs: Sequence[Config]) -> set[str]:
    """Settings with two values on one task, unless these only follow from the choice of parts."""
    values, budgets, chosen = defaultdict(set), defaultdict(set), {"algo", "estimator", "oracle"}
    for config in configs:
        parts = {part: {"name": getattr(config, part).name} for part in ("estimator", "oracle")}
        defaults = _settings(Config.from_dict(parts))
        for key, value in _settings(config).items():
            values[config.env.id, key].add(repr(value))
            chosen |= {key} if key != "steps" and value != defaults[key] else set()
        budgets[repr(frozen(replace(config, seed=0)))].add(config.steps)
    keys = {key for (_, key), seen in values.items() if len(seen) > 1 and key in chosen}
    return keys | ({"steps"} if max(map(len, budgets.values())) > 1 else set())


def _method(config: Config, keys: set[str]) -> str:
    shown = keys or {"algo"}
    return " ".join(f"{key}={value}" for key, value in _settings(config).items() if key in shown)


def _read(run: Path, config: Config, method: str, threshold: float | None) -> Curve:
    rows, task = run_folder.read_metrics(run), config.env.id or "environment"
    evaluated = [(row, score) for row in rows if (score := run_folder.score(row)) is not None]
    points = evaluated or [(row, row["train_return"]) for row in rows if "train_return" in row]
    table = np.array([(row["step"], row["seconds"], score) for row, score in points]).reshape(-1, 3)
    if threshold is None:
        spec = gymnasium.registry.get(task)
        registered = spec.reward_threshold if spec else None
        threshold = registered if config.target_return is None else config.target_return
    reached = [(a, b) for a, b, score in table if threshold is not None and score >= threshold]
    complete = bool(rows) and run_folder.is_complete(config, rows[-1])
    steps, seconds, scores = table.T
    solved_at = reached[0] if reached else UNSOLVED
    return Curve(task, method, config.seed, steps, seconds, scores, threshold, solved_at, complete)
