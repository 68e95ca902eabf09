"""Variance-Reduced Conservative Policy Iteration for PyTorch."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from vrcpi_torch.agent import VRCPI
    from vrcpi_torch.cli.agent import make_agent
    from vrcpi_torch.config import Config
    from vrcpi_torch.errors import UsageError
    from vrcpi_torch.oracles.base import Oracle
    from vrcpi_torch.policy import Policy, load_policy
    from vrcpi_torch.stats import Stats

__all__ = [
    "VRCPI",
    "Config",
    "Oracle",
    "Policy",
    "Stats",
    "UsageError",
    "load_policy",
    "make_agent",
]

# Imported on first use, so that `--help` does not wait for torch.
_HOMES = {
    "VRCPI": "agent",
    "Config": "config",
    "Oracle": "oracles.base",
    "Policy": "policy",
    "Stats": "stats",
    "UsageError": "errors",
    "load_policy": "policy",
    "make_agent": "cli.agent",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
