"""From each earlier checkpoint format to the next."""

from typing import Any


def with_stems(settings: dict[str, Any]) -> dict[str, Any]:
    """A run's complete settings, also those of format 1, when there was only the plain stem."""
    for part in (settings.get("estimator", {}), settings.get("oracle", {})):
        if "width" in part:
            part.setdefault("stem", "plain")
    return settings


def from_version_1(record: dict[str, Any]) -> dict[str, Any]:
    """Its optimisers had no rotations."""
    with_stems(record["config"])
    algorithm = record.get("learner", {}).get("algorithm", {})
    for owner in (algorithm.get("oracle"), algorithm.get("estimator", {}).get("q")):
        if owner and "_trainer" in owner:
            owner["_trainer"]["_rotations"] = {}
    return record | {"version": 2}
