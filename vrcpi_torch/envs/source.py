"""Where environments come from: an id or a function, with wrappers and a restart distribution."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import gymnasium
import numpy as np

from vrcpi_torch.config import EnvConfig
from vrcpi_torch.envs.names import registered_id as registered_id
from vrcpi_torch.errors import UsageError, first_line, suggestion
from vrcpi_torch.system.imports import import_user_object, missing_extra

Env = gymnasium.Env[Any, Any]
EnvFactory = Callable[[], Env]
Restart = Callable[[Env, np.random.Generator], tuple[Any, dict[str, Any]]]


@dataclass(frozen=True)
class EnvSource:
    """Makes copies of one environment, here or, once pickled, in a worker."""

    config: EnvConfig
    factory: EnvFactory | None = None  # instead of config.id
    restart: Restart | None = None  # instead of config.restart

    @classmethod
    def of(
        cls,
        config: EnvConfig,
        env: str | EnvFactory | None,
        restart: Restart | dict[str, Any] | None = None,
    ) -> "EnvSource":
        """`config`, with `env` and `restart` in place of its own where they are given."""
        if isinstance(restart, dict):
            config, restart = replace(config, restart_options=restart), None
        if env is None:
            return cls(config, None, restart)
        if isinstance(env, str):
            return cls(replace(config, id=env), None, restart)
        if isinstance(env, gymnasium.Env) or not callable(env):
            raise UsageError(
                "Give an id, or a function that makes the environment: lambda: MyEnv(). Several "
                "copies run side by side."
            )
        return cls(replace(config, id=None), env, restart)

    @property
    def name(self) -> str:
        return self.config.id or getattr(self.factory, "__name__", "the environment")

    def make(self, **kwargs: Any) -> Env:
        env = self._make_registered(kwargs) if self.factory is None else self.factory()
        if not isinstance(env, gymnasium.Env):
            raise UsageError(f"{self.name} gave a {type(env).__name__}, not a gymnasium.Env.")
        for entry in self.config.wrappers:
            name, arguments = wrapper_parts(entry)
            env = _wrapper(name, arguments)(env, **arguments)
        return env

    def restart_function(self) -> Restart | None:
        if self.restart is None and self.config.restart is not None:
            function: Restart = import_user_object(self.config.restart)
            return function
        return self.restart

    def user_names(self, besides: object = None) -> list[str]:
        """Each `module:name` that making the environment would import."""
        config = self.config
        wrappers = [wrapper_parts(entry)[0] for entry in config.wrappers]
        names = [config.id, None if self.restart else config.restart, *wrappers]
        return [name for name in names if name and ":" in name and name != besides]

    def without_restarts(self) -> "EnvSource":
        """The same environment from its own start distribution ρ, for evaluation."""
        return EnvSource(replace(self.config, restart=None, restart_options=None), self.factory)

    def _make_registered(self, extra: dict[str, Any]) -> Env:
        config = self.config
        if config.id is None:
            raise UsageError(
                "No environment was named, or it was made by a Python function. Give it as env=."
            )
        name = registered_id(config.id)
        limit = config.max_steps if gymnasium.registry[name].max_episode_steps else None
        kwargs: dict[str, Any] = {"max_episode_steps": limit, "disable_env_checker": True}
        try:
            env = gymnasium.make(name, **kwargs | config.kwargs | extra)
        except gymnasium.error.DependencyNotInstalled as error:
            if "box2d" in str(error).lower():
                raise missing_extra("box2d", config.id) from None
            raise UsageError(f"{config.id} cannot be made: {first_line(error)}") from None
        except Exception as error:
            cause = first_line(error).partition(" was raised")[0]
            if isinstance(error, ImportError) and _is_gymnasiums(name):
                raise UsageError(f"{config.id} cannot be made: {cause}") from None
            if config.kwargs and (_is_gymnasiums(name) or "unexpected keyword argument" in cause):
                raise UsageError(f"env.kwargs do not fit {config.id}: {cause}.") from None
            raise  # the user's own code keeps its traceback
        return _ForgetStickyAction(env) if name.startswith("MinAtar/") else env


def _is_gymnasiums(name: str) -> bool:
    entry = gymnasium.registry[name].entry_point
    return str(getattr(entry, "__module__", entry)).startswith("gymnasium.")


class _ForgetStickyAction(gymnasium.Wrapper[Any, Any, Any, Any]):
    """MinAtar can repeat the last action of the episode before, which no seed restores."""

    def reset(self, **kwargs: Any) -> Any:
        self.get_wrapper_attr("game").last_action = 0
        return super().reset(**kwargs)


def wrapper_parts(entry: Any) -> tuple[str, dict[str, Any]]:
    """The name and the keyword arguments of one entry of `env.wrappers`."""
    arguments = dict(entry) if isinstance(entry, Mapping) else {"name": entry}
    name = arguments.pop("name", None)
    if not isinstance(name, str):
        raise UsageError(f"The wrapper {entry!r} has no name. Write {{name: Class, key: value}}.")
    return name, arguments


def _wrapper(name: str, arguments: dict[str, Any]) -> Any:
    known = [each for each in gymnasium.wrappers.__all__ if each[0].isupper()]
    if ":" not in name and name not in known:
        raise UsageError(f"gymnasium.wrappers has no {name!r}. {suggestion(name, known)}")
    wrapper = import_user_object(name) if ":" in name else getattr(gymnasium.wrappers, name)
    try:
        inspect.signature(wrapper).bind("the environment", **arguments)
    except TypeError as error:
        raise UsageError(f"env.wrappers: the arguments do not fit {name}: {error}.") from None
    return wrapper
