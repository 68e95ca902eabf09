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
    return (config or Config()).with_values(given)


def name_of(encoder: Any) -> Any:
    """A class as the setting `encoder` names it. A `functools.partial` has no name of its own."""
    if not callable(encoder):
        return encoder
    return f"{encoder.__module__}:{getattr(encoder, '__qualname__', '<partial>')}"
