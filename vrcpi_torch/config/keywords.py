"""The settings that `VRCPI(...)` takes as keywords."""

from typing import Any

from vrcpi_torch.config.sections import Config
from vrcpi_torch.config.validation import overridden

KEYS = {
    "seed": "seed",
    "gamma": "algo.gamma",
    "eta": "algo.eta",
    "lam": "algo.lam",
    "num_envs": "env.count",
    "device": "device",
}


def with_keywords(config: Config | None, **keywords: Any) -> Config:
    """`config`, or the defaults, with each keyword that is not None."""
    settings = config.to_dict() if config else {}
    changes = {KEYS[name]: value for name, value in keywords.items() if name in KEYS}
    for part in ("estimator", "oracle"):
        name = keywords.get(part)
        if isinstance(name, str) and name != settings.get(part, {}).get("name"):
            changes[part] = {"name": name}
    given = {key: value for key, value in changes.items() if value is not None}
    return Config.from_dict(overridden(settings, given))
