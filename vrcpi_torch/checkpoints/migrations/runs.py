"""Format 4 gives a run a history, and records which `best.pt` has beaten its last policy."""

import hashlib
import io
import re
from pathlib import Path
from typing import Any

import torch

UNRECORDED = "unrecorded"


def migrate(record: dict[str, Any]) -> None:
    """In place. The name comes from the content, so that every reading gives the same one."""
    if "learner" in record:
        content = io.BytesIO()
        torch.save([record["config"], record["policy"]], content)
        name = hashlib.sha256(content.getvalue()).hexdigest()[:32]
        record |= {"history": {name: record["env_steps"]}, "beaten_by": UNRECORDED}


def best_stands(folder: Path, best: dict[str, Any], last: dict[str, Any]) -> bool:
    """In an earlier format, only the log tells whether the last policy was evaluated."""
    log, step = folder / "metrics.jsonl", last["env_steps"]
    evaluation = re.compile(rb'"step": %d,.*"greedy_return"' % step)
    return best.get("env_steps", 0) >= step or (
        log.is_file() and evaluation.search(log.read_bytes()) is not None
    )
