"""What format 4 changes in the learner."""

from typing import Any

import torch.nn.functional as F


def migrate(record: dict[str, Any]) -> None:
    """The critic is saved in its pieces, and its replay says where an action was taken."""
    algorithm = record.get("learner", {}).get("algorithm", {})
    estimator = algorithm.get("estimator", {})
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
