"""The settings that `VRCPI(...)` takes as keywords."""

from typing import Any

from vrcpi_torch.config.run import Config

KEYS = {"gamma": "algo.gamma", "eta": "algo.eta", "lam": "algo.lam", "num_envs": "env.count"}
KEYS |= {"info_keys": "env.info_keys"}


def with_keywords(config: Config | None, **keywords: Any) -> Config:
    """`config`, or the defaults, with each keyword that is neither None nor a user's class."""
    if callable(own := keywords.get("encoder")):  # a functools.partial has no name
        keywords["encoder"] = f"{own.__module__}:{getattr(own, '__qualname__', '<partial>')}"
    given = {KEYS.get(k, k): v for k, v in keywords.items() if not isinstance(v, type | None)}
    return (config or Config()).with_values(given)
