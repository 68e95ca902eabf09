"""Which settings make a run the run that it is."""

from collections.abc import Mapping
from typing import Any

from vrcpi_torch.config.by_space import SPACE_DEFAULTS
from vrcpi_torch.config.parts import LISTED
from vrcpi_torch.config.run import Config
from vrcpi_torch.config.validation import overridden

# What learning does not depend on, so that a resumed run may change it.
ADJUSTABLE = (
    *("steps", "run_dir", "checkpoint_every", "target_return", "max_seconds", "device"),
    *("trust", "env.backend", "env.workers", "env.info_keys", "evaluation."),
)
BEFORE_FORMAT_5 = {"algo.shrink": False, "estimator.trace": 1.0, "estimator.finite_horizon": False}


def frozen(config: Config) -> dict[str, Any]:
    """The settings that decide which run this is."""
    return {key: value for key, value in config.flat().items() if not key.startswith(ADJUSTABLE)}


def readings(config: Config) -> list[Config]:
    """What it becomes with each set of defaults that spaces can choose."""
    return [config.with_defaults(each) for each in ({}, *SPACE_DEFAULTS.values())]


def frozen_changes(saved: Config, asked: Config) -> list[str]:
    """What makes `asked` another run, whichever defaults its spaces will choose."""
    old = frozen(saved)
    # Spaces chose nothing then, and every run once had a grid.
    earlier = (asked.with_defaults(BEFORE_FORMAT_5 | each) for each in ({}, LISTED))
    candidates = (asked, *readings(asked), *earlier)
    changes = ([k for k, v in frozen(each).items() if old.get(k) != v] for each in candidates)
    return min(changes, key=len)


def continued(saved: Config, asked: Config) -> Config:
    """The saved run's settings, with those of `asked` that a resumed run may change."""
    return Config.from_dict(overridden({}, asked.flat() | frozen(saved)))


def likely_defaults(parts: Mapping[str, Any], stored: Mapping[str, Any]) -> Config:
    """Those of a stored run with these parts. Its values hint at which ones its spaces chose."""
    return min(
        readings(Config().with_values(parts)),
        key=lambda each: sum(stored.get(k) != v for k, v in each.flat().items()),
    )
