"""What can be told from looking at an environment and its wrappers, before it runs."""

import inspect
import sys
from collections.abc import Iterator, Mapping
from numbers import Integral
from typing import Any

import gymnasium
from gymnasium.wrappers import TimeLimit

Env = gymnasium.Env[Any, Any]

NO_LIMIT = 2**31 - 1  # from here on, a time limit means that there is none
LIMIT_NAMES = ("_max_episode_steps", "max_episode_steps", "max_episode_length", "max_steps")
# These wrappers and arguments leave the task as it is.
BYSTANDERS = (
    *("_", "Record", "Monitor", "OrderEnforcing", "PassiveEnvChecker", "TimeLimit"),
    *("HumanRendering", "RenderCollection"),
)
INCIDENTALS = ("seed", "render_mode", "verbose")


def layers(env: Env) -> Iterator[Env]:
    """From the outermost wrapper to the simulator."""
    yield env
    if isinstance(env, gymnasium.Wrapper):
        yield from layers(env.env)


def task_name(env: Env) -> str:
    """Its id or class, with the plain arguments and the wrappers that set it apart."""
    core, wrappers = env.unwrapped, list(layers(env))[-2::-1]
    if core.spec:
        known = gymnasium.registry.get(core.spec.id, core.spec)
        name, arguments, defaults = core.spec.id, core.spec.kwargs, known.kwargs
    else:
        parameters = inspect.signature(type(core).__init__).parameters
        name, defaults = type(core).__name__, {key: p.default for key, p in parameters.items()}
        arguments = {key: value for key, value in vars(core).items() if key in parameters}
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


def own_time_limit(env: Env) -> int:
    """The longest that any layer states, or 0."""
    limits = [vars(layer).get(name) for layer in layers(env) for name in LIMIT_NAMES]
    return max((int(n) for n in limits if isinstance(n, Integral) and int(n) < NO_LIMIT), default=0)


def lift_time_limits(env: Env) -> None:
    for layer in layers(env):
        if isinstance(layer, TimeLimit):
            layer._max_episode_steps = sys.maxsize


def signs_of_use(env: Env) -> list[Any]:
    """What changes when anyone resets or steps it, as far as can be seen from outside."""
    counts = [layer._elapsed_steps for layer in layers(env) if isinstance(layer, TimeLimit)]
    generator = getattr(env.unwrapped._np_random, "bit_generator", None)
    return [*counts, generator and repr(generator.state)]


def drifting_wrapper(env: Env) -> str | None:
    """The name of one that rescales by running statistics, of which each copy has its own."""
    for wrapper in list(layers(env))[:-1]:
        holders = (wrapper, *vars(wrapper).values())
        keeps = any({"mean", "var"} <= set(getattr(each, "__dict__", ())) for each in holders)
        if keeps and getattr(wrapper, "update_running_mean", True):
            return type(wrapper).__name__
    return None
