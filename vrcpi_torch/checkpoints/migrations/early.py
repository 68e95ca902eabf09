"""From format 1 to 2, and from 2 to 3."""

from copy import deepcopy
from typing import Any


def with_later_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """A run's complete settings. One that its format lacked gets the value that was built in."""
    for part in (settings.get("estimator", {}), settings.get("oracle", {})):
        if "width" in part:
            part.setdefault("stem", "plain")
        if "trace" in part:
            part.setdefault("rounds", 2)
    return settings


def _trainers(record: dict[str, Any]) -> list[dict[str, Any]]:
    algorithm = record.get("learner", {}).get("algorithm", {})
    owners = algorithm.get("oracle", {}), algorithm.get("estimator", {}).get("q") or {}
    return [owner["_trainer"] for owner in owners if {"_trainer", "_inputs"} <= set(owner)]


def add_rotations(record: dict[str, Any]) -> None:
    for trainer in _trainers(record):
        trainer["_rotations"] = {}


def add_settings_and_averages(record: dict[str, Any]) -> None:
    with_later_settings(record["config"])
    for trainer in _trainers(record):
        trainer["average"] = deepcopy(trainer["parameters"])
