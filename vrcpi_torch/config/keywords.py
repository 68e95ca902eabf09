"""The settings that `VRCPI(...)` takes as keywords."""

from typing import Any

from vrcpi_torch.config.run import Config

KEYS = {"gamma": "algo.gamma", "eta": "algo.eta", "lam": "algo.lam", "num_envs": "env.count"}
KEYS |= {"info_keys": "env.info_keys"}


def with_keywords(config: Config | None, **keywords: Any) -> Config:
    """`config`, or the defaults, with each keyword that is neither None nor a user's class."""
    keywords["encoder"] = name_of(keywords.get("encoder"))
    given = {KEYS.get(k, k): v for k, v in keywords.items() if not isinstance(v, type | None)}
    if config and config.start_from and "start_from" in given:
        given.setdefault("trust", False)  # the settings' own was meant for their own source
    config = (config or Config()).with_values(given)
    if "algo.gamma" in given and config.flat().get("estimator.finite_horizon"):
        return config.with_values({"estimator.finite_horizon": False})  # it would set γ aside
    return config


def name_of(own: Any) -> Any:
    """A class as a setting names it. A `functools.partial` has no name of its own."""
    if not callable(own):
        return own
    return f"{own.__module__}:{getattr(own, '__qualname__', '<partial>')}"
