"""What can be told from looking at an environment and its wrappers, before it runs."""

import inspect
import sys
from collections.abc import Iterator, Mapping
from numbers import Integral, Number
from typing import Any

import gymnasium
import numpy as np
import torch
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import VectorWrapper
from gymnasium.wrappers import TimeLimit

Env = gymnasium.Env[Any, Any]

NO_LIMIT = 2**31 - 1  # from here on, a time limit means that there is none
LIMIT_NAMES = ("_max_episode_steps", "max_episode_steps", "max_episode_length", "max_steps")
# These wrappers and arguments leave the task as it is.
BYSTANDERS = (
    *("_", "Record", "Monitor", "OrderEnforcing", "PassiveEnvChecker", "TimeLimit"),
    *("HumanRendering", "RenderCollection", "VecMonitor", "VecVideoRecorder", "VecCheckNan"),
    *("NumpyToTorch", "DictInfoToList"),
)
INCIDENTALS = ("seed", "render_mode", "verbose", "num_envs", "vectorization_mode", "device")
SIGNS = ("_np_random", "_elapsed_steps")  # attributes that any reset or step is likely to change
SIGN_ENTRIES = 256  # of an array


def is_batch(env: object) -> bool:
    """Whether it is many environments in one. Some such subclass `gymnasium.Env`."""
    if isinstance(env, gymnasium.Env):
        return hasattr(env, "num_envs") and hasattr(env, "single_action_space")
    return hasattr(env, "num_envs") and not isinstance(env, type)


def members(env: Any) -> list[Env]:
    """The single environments that a vector environment runs in this process."""
    inside = getattr(env, "envs", ()) if is_batch(env) else ()
    return [each for each in inside if isinstance(each, gymnasium.Env)]


def layers(env: Any) -> Iterator[Any]:
    """From the outermost wrapper to the simulator, which may be the first of several."""
    yield env
    for inner in [_wrapped(env)] if _is_wrapper(env) else members(env)[:1]:
        yield from layers(inner)


def _is_wrapper(env: Any) -> bool:
    return isinstance(env, gymnasium.Wrapper | VectorWrapper) or "venv" in vars(env)


def _wrapped(wrapper: Any) -> Any:
    return vars(wrapper).get("venv", vars(wrapper).get("env"))


def task_name(env: Any) -> str:
    """Its id or class, with the plain arguments and the wrappers that set it apart."""
    core, *outer = list(layers(env))[::-1]
    if isinstance(spec := getattr(core, "spec", None), EnvSpec):
        known = gymnasium.registry.get(spec.id, spec)
        name, arguments = spec.id, spec.kwargs
        defaults = {"max_episode_steps": known.max_episode_steps} | known.kwargs
    else:
        parameters = inspect.signature(type(core).__init__).parameters
        name, defaults = type(core).__name__, {key: p.default for key, p in parameters.items()}
        arguments = {key: value for key, value in vars(core).items() if key in parameters}
    wrappers = filter(_is_wrapper, outer)
    changes = [each for each in wrappers if not type(each).__name__.startswith(BYSTANDERS)]
    names = ", ".join(type(each).__name__ for each in changes)
    return with_arguments(name, arguments, defaults) + (f" with {names}" if names else "")


def with_arguments(name: str, arguments: Mapping[str, Any], defaults: Mapping[str, Any]) -> str:
    shown = ", ".join(
        f"{key}={value!r}"
        for key, value in sorted(arguments.items())
        if isinstance(value, int | float | str)
        and key not in INCIDENTALS
        and repr(value) != repr(defaults.get(key))
    )
    return f"{name}({shown})" if shown else name


def own_time_limit(env: Any) -> int:
    """The longest that any layer states, or 0."""
    limits = [vars(layer).get(name) for layer in layers(env) for name in LIMIT_NAMES]
    return max((int(n) for n in limits if isinstance(n, Integral) and int(n) < NO_LIMIT), default=0)


def lift_time_limits(env: Env) -> None:
    for layer in layers(env):
        if isinstance(layer, TimeLimit):
            layer._max_episode_steps = sys.maxsize


def signs_of_use(env: Any) -> dict[Any, Any]:
    """What may change when anyone resets or steps it: its layers' attributes, by depth and name."""
    return {
        (depth, name): sign(value)
        for depth, layer in enumerate(layers(env))
        for name, value in vars(layer).items()
    }


def sign(value: Any) -> Any:
    if isinstance(value, np.random.Generator):
        return repr(value.bit_generator.state)
    if isinstance(value, np.ndarray):
        return value.flat[:SIGN_ENTRIES].tobytes()
    if isinstance(value, torch.Tensor):
        return repr(value.reshape(-1)[:SIGN_ENTRIES].tolist())
    return repr(value) if isinstance(value, Number | np.generic) else None


def drifting_wrapper(env: Any) -> str | None:
    """The name of one that rescales by running statistics, of which each copy has its own."""
    for wrapper in filter(_is_wrapper, layers(env)):
        holders = (wrapper, *vars(wrapper).values())
        keeps = any({"mean", "var"} <= set(getattr(each, "__dict__", ())) for each in holders)
        if keeps and getattr(wrapper, "update_running_mean", vars(wrapper).get("training", True)):
            return type(wrapper).__name__
    return None
