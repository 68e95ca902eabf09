"""What format 4 changes in the spaces and the running episodes."""

from typing import Any


def migrate(record: dict[str, Any]) -> None:
    """In place. A policy that was trained without masks goes on so, wherever some are found now."""
    spaces = record["spaces"]
    spaces |= {"mask_leaves": (), "ignores_masks": not spaces["masked"]}
    spaces["actions"] = {"table": spaces["actions"], "factors": spaces.pop("factors")}
    if "learner" in record:
        envs = record["learner"]["envs"]
        envs |= {"_running": envs.pop("running"), "_actions": envs["_actions"].long()}
