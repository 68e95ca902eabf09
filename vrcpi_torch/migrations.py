"""From each earlier checkpoint format to the next."""

from typing import Any


def from_version_1(record: dict[str, Any]) -> dict[str, Any]:
    """Its networks had the plain stem, and its optimisers no rotations."""
    for part in (record["config"]["estimator"], record["config"]["oracle"]):
        if "width" in part:
            part["stem"] = "plain"
    algorithm = record.get("learner", {}).get("algorithm", {})
    for owner in (algorithm.get("oracle"), algorithm.get("estimator", {}).get("q")):
        if owner and "_trainer" in owner:
            owner["_trainer"]["_rotations"] = {}
    return record | {"version": 2}
