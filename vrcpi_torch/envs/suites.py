"""The suites that are extras of this package. Their ids need no `module:` in front."""

import importlib
from typing import Any

import gymnasium

from vrcpi_torch.system.imports import require_extra


def register_suite(name: str) -> None:
    if name.startswith("ALE/"):
        require_extra("ale_py", "atari", name)
        importlib.import_module("ale_py")
    elif name.startswith("MinAtar/") and "MinAtar/Breakout-v1" not in gymnasium.registry:
        require_extra("minatar", "minatar", name)
        importlib.import_module("minatar.gym").register_envs()


def restorable(name: str, env: gymnasium.Env[Any, Any]) -> gymnasium.Env[Any, Any]:
    """`env`, with episodes that depend only on their seed and their actions."""
    return _ForgetStickyAction(env) if name.startswith("MinAtar/") else env


class _ForgetStickyAction(gymnasium.Wrapper[Any, Any, Any, Any]):
    """MinAtar can repeat the last action of the episode before."""

    def reset(self, **kwargs: Any) -> Any:
        self.get_wrapper_attr("game").last_action = 0
        return super().reset(**kwargs)
