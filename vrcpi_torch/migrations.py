"""From each earlier checkpoint format to the next."""

from copy import deepcopy
from typing import Any


def with_stems(settings: dict[str, Any]) -> dict[str, Any]:
    """A run's complete settings, also those of format 1, when there was only the plain stem."""
    for part in (settings.get("estimator", {}), settings.get("oracle", {})):
        if "width" in part:
            part.setdefault("stem", "plain")
    return settings


def _trainers(record: dict[str, Any]) -> list[dict[str, Any]]:
    algorithm = record.get("learner", {}).get("algorithm", {})
    owners = algorithm.get("oracle", {}), algorithm.get("estimator", {}).get("q") or {}
    return [owner["_trainer"] for owner in owners if {"_trainer", "_inputs"} <= set(owner)]


def _add_stems_and_rotations(record: dict[str, Any]) -> None:
    with_stems(record["config"])
    for trainer in _trainers(record):
        trainer["_rotations"] = {}


def _add_averages(record: dict[str, Any]) -> None:
    for trainer in _trainers(record):
        trainer["average"] = deepcopy(trainer["parameters"])


MIGRATIONS = (_add_stems_and_rotations, _add_averages)  # from version 1, 2, ..., in place
