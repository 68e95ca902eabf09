"""Where environments come from: an id, a function or an object, with wrappers and restarts."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Protocol

import gymnasium
import numpy as np

from vrcpi_torch.config import EnvConfig
from vrcpi_torch.envs.inspection import Env, is_batch, lift_time_limits
from vrcpi_torch.envs.names import registered_id
from vrcpi_torch.errors import UsageError, first_line, suggestion
from vrcpi_torch.system.imports import import_user_object, missing_extra

SEEDS = 2**31  # some simulators take nothing larger


class Batched(Protocol):
    """A vector environment: Gymnasium's, Stable-Baselines3's, or one like Gymnasium's."""

    @property
    def num_envs(self) -> int: ...


EnvFactory = Callable[[], Env | Batched]
EnvLike = str | Env | Batched | EnvFactory
Restart = Callable[[Env, np.random.Generator], tuple[Any, dict[str, Any]]]


@dataclass(frozen=True)
class EnvSource:
    """Makes copies of one environment, here or, once pickled, in a worker."""

    config: EnvConfig
    factory: EnvFactory | None = None  # instead of config.id
    restart: Restart | None = None  # instead of config.restart
    render_mode: str | None = None  # if it is made to be watched
    held: bool = False  # the factory returns the user's own object, which is never closed

    @classmethod
    def of(
        cls,
        config: EnvConfig,
        env: EnvLike | None,
        restart: Restart | dict[str, Any] | None = None,
    ) -> EnvSource:
        """`config`, with `env` and `restart` in place of its own where they are given."""
        if isinstance(restart, dict):
            config, restart = replace(config, restart_options=restart), None
        if env is None:
            return cls(config, None, restart)
        if isinstance(env, str):
            return cls(replace(config, id=env), None, restart)
        if isinstance(env, gymnasium.Env) or is_batch(env):
            here = replace(config, id=None, backend="local", workers=None)
            return cls(here, lambda: env, restart, held=True)  # type: ignore[arg-type, return-value]
        if not callable(env):
            raise UsageError(
                f"A {type(env).__name__} is no environment. Give an id, a gymnasium.Env, a vector "
                "environment, or a function that makes one of these two."
            )
        return cls(replace(config, id=None), env, restart)

    @property
    def restarts(self) -> bool:
        return bool(self.restart or self.config.restart or self.config.restart_options)

    def make(self) -> Env:
        return self.wrapped(self.bare())

    def bare(self) -> Any:
        return self._make_registered() if self.factory is None else self.factory()

    def wrapped(self, base: Any) -> Env:
        name = self.config.id or "The function"
        if is_batch(base):
            raise UsageError(f"{name} gave a vector environment, which needs env.backend=local.")
        if not isinstance(base, gymnasium.Env):
            raise UsageError(f"{name} gave a {type(base).__name__}, not a gymnasium.Env.")
        env: Env = base
        for entry in self.config.wrappers:
            env = _wrapped(env, *wrapper_parts(entry))
        if self.config.max_steps and not self.held:  # it is counted outside all wrappers
            lift_time_limits(base)
        return env

    def restart_function(self) -> Restart | None:
        if self.restart is None and self.config.restart is not None:
            function: Restart = import_user_object(self.config.restart)
            return function
        return self.restart

    def without_restarts(self) -> EnvSource:
        """The same environment from its own start distribution ρ, for evaluation."""
        config = replace(self.config, restart=None, restart_options=None)
        return replace(self, config=config, restart=None)

    def _make_registered(self) -> Env:
        config = self.config
        if config.id is None:
            raise UsageError(
                "No environment was named, or it was made by a Python function. Give it as env=."
            )
        name = registered_id(config.id)
        limit = config.max_steps if gymnasium.registry[name].max_episode_steps else None
        kwargs: dict[str, Any] = {"max_episode_steps": limit, "disable_env_checker": True}
        extra: dict[str, Any] = {"render_mode": self.render_mode} if self.render_mode else {}
        try:
            env = gymnasium.make(name, **kwargs | config.kwargs | extra)
        except gymnasium.error.DependencyNotInstalled as error:
            for needed in ("box2d", "mujoco"):
                if needed in str(error).lower():
                    raise missing_extra(needed, config.id) from None
            raise UsageError(f"{config.id} cannot be made: {first_line(error)}") from None
        except Exception as error:
            cause = first_line(error).partition(" was raised")[0]
            if extra and "render_mode" in cause:
                raise unwatchable(config.id, extra["render_mode"]) from None
            if isinstance(error, ImportError) and _is_gymnasiums(name):
                raise UsageError(f"{config.id} cannot be made: {cause}") from None
            if config.kwargs and (_is_gymnasiums(name) or "unexpected keyword argument" in cause):
                raise UsageError(f"env.kwargs do not fit {config.id}: {cause}.") from None
            raise  # the user's own code keeps its traceback
        return _ForgetStickyAction(env) if name.startswith("MinAtar/") else env


def unwatchable(task: str, mode: str) -> UsageError:
    return UsageError(f"{task} cannot be watched: it has no render mode {mode!r}.")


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


def _wrapped(env: Env, name: str, arguments: dict[str, Any]) -> Any:
    known = [each for each in gymnasium.wrappers.__all__ if each[0].isupper()]
    if ":" not in name and name not in known:
        raise UsageError(f"gymnasium.wrappers has no {name!r}. {suggestion(name, known)}")
    wrapper = import_user_object(name) if ":" in name else getattr(gymnasium.wrappers, name)
    signature = inspect.signature(wrapper)
    for key, parameter in signature.parameters.items():  # YAML has only lists
        if isinstance(arguments.get(key), list) and "tuple" in str(parameter.annotation).lower():
            arguments[key] = tuple(arguments[key])
    try:
        signature.bind(env, **arguments)
    except TypeError as error:
        raise UsageError(f"env.wrappers: the arguments do not fit {name}: {error}.") from None
    try:
        return wrapper(env, **arguments)
    except (AssertionError, TypeError, ValueError, gymnasium.error.Error) as error:
        if ":" in name:
            raise  # the user's own code keeps its traceback
        cause = first_line(error) or "an assertion in it failed"
        raise UsageError(
            f"env.wrappers: {name} does not fit its arguments or the environment: {cause}"
        ) from None
