"""From each earlier checkpoint format to the next. Each step changes a record in place."""

import hashlib
import io
import re
from copy import deepcopy
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F

from vrcpi_torch.checkpoints.resumable import FRESH

UNRECORDED = "unrecorded"  # in the place of `beaten_by`, before format 4


def _to_format_2(record: dict[str, Any]) -> None:
    for trainer in _trainers(record):
        trainer["_rotations"] = {}


def _to_format_3(record: dict[str, Any]) -> None:
    with_later_settings(record["config"])
    for trainer in _trainers(record):
        trainer["average"] = deepcopy(trainer["parameters"])


def _to_format_4(record: dict[str, Any]) -> None:
    migrate_spaces(record["spaces"])
    if "learner" in record:
        envs = record["learner"]["envs"]
        envs |= {"_running": envs.pop("running"), "_actions": envs["_actions"].long()}
        _split_critic(record["learner"]["algorithm"]["estimator"])
        record |= {"history": {_name(record): record["env_steps"]}, "beaten_by": UNRECORDED}


def _to_format_5(record: dict[str, Any]) -> None:
    with_later_settings(record["config"])
    if "learner" in record:
        estimator = record["learner"]["algorithm"]["estimator"]
        estimator |= {"shrinkage": None, "scout": FRESH}
        if critic := estimator.get("critic"):
            critic |= {"noise": FRESH, "counts": FRESH, "horizon": FRESH}
            critic["q"]["_caution"] = torch.ones(())
        oracle = record["learner"]["algorithm"]["oracle"]
        for moments in (oracle.get("_inputs"), critic and critic["q"]["moments"]):
            if isinstance(moments, dict) and "_variance" in moments:
                moments["_distance"] = moments["_variance"].sqrt()


MIGRATIONS = (_to_format_2, _to_format_3, _to_format_4, _to_format_5)


def with_later_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """A run's complete settings. One that its format lacked gets the value that was built in."""
    settings.get("algo", {}).setdefault("shrink", False)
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


def migrate_spaces(spaces: dict[str, Any]) -> None:
    """A policy that was trained without masks goes on so, wherever some are found now."""
    spaces |= {"mask_leaves": (), "ignores_masks": not spaces["masked"], "memory": False}
    spaces["actions"] = {"table": spaces["actions"], "factors": spaces.pop("factors")}


def _split_critic(estimator: dict[str, Any]) -> None:
    """The critic is saved in its pieces, and its replay says where an action was taken."""
    if "q" not in estimator:
        return
    old = estimator["critic"] = estimator.pop("q")
    if old is not None:
        scale = {"_unit": old.pop("_unit"), "mean": old.pop("_mean"), "spreads": old.pop("_scales")}
        sizes = F.pad(old["replay"]["_table"]["rewards"].abs().double(), (0, 4))
        scale["_records"] = sizes.topk(4).values
        old["q"] = {"optimiser": old.pop("_trainer"), "moments": old.pop("_inputs"), "scale": scale}
        old["bonus"] = old.pop("curiosity")
        old["replay"]["_table"]["acted"] = old["replay"]["_table"]["chances"] > 0


def _name(record: dict[str, Any]) -> str:
    """For a run's history. It comes from the content, so that every reading gives the same one."""
    content = io.BytesIO()
    torch.save([record["config"], record["policy"]], content)
    return hashlib.sha256(content.getvalue()).hexdigest()[:32]


def best_stands(folder: Path, best: dict[str, Any], last: dict[str, Any]) -> bool:
    """In an earlier format, only the log tells whether the last policy was evaluated."""
    log, step = folder / "metrics.jsonl", last["env_steps"]
    evaluation = re.compile(rb'"step": %d,.*"greedy_return"' % step)
    return best.get("env_steps", 0) >= step or (
        log.is_file() and evaluation.search(log.read_bytes()) is not None
    )
