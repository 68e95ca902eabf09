"""From an environment's name, as it was typed, to its id. Names are matched nowhere else."""

import difflib
import importlib
import importlib.util
import re
from contextlib import suppress

import gymnasium
from gymnasium.envs.registration import parse_env_id

from vrcpi_torch.errors import UsageError
from vrcpi_torch.system.imports import import_user_module, missing_extra

# For each suite's module, how its ids begin. They need no `module:` in front.
SUITES = {
    "ale_py": r"ALE/|\w+NoFrameskip",
    "minatar": "MinAtar/",
    "minigrid": "(MiniGrid|BabyAI)-",
    "popgym": "popgym-",
    "mobile_env": "mobile-",
    "highway_env": r"(highway|merge|roundabout|intersection|parking|racetrack|exit|two-way|u-turn"
    r"|lane-keeping|random-road)\b",
}
EXTRAS = {"ale_py": "atari", "minatar": "minatar"}
PRESETS = {"ale_py": "Atari", "minatar": "MinAtar"}


def registered_id(name: str) -> str:
    """The id that `name` means, in any case, and in its latest version if it has none."""
    module, _, wanted = name.rpartition(":")
    if module:
        import_user_module(module)
    if _matching(wanted) is None:
        _register_suite(wanted)
    if found := _matching(wanted):
        return found
    spellings = _spellings()
    near = dict.fromkeys(spellings[s] for s in difflib.get_close_matches(wanted.lower(), spellings))
    hint = f"Did you mean {' or '.join(near)}?" if near else "For your own, write env=module:Id."
    raise UsageError(f"There is no environment {name!r}. {hint}")


def plain_id(name: str) -> str:
    """`registered_id` where that needs no module of the user's and succeeds, or else `name`."""
    if name.rpartition(":")[0] in ("", *SUITES):
        with suppress(UsageError):
            return registered_id(name)
    return name


def means(name: str, known: str) -> bool:
    """Whether `name` is a way to type the id `known`. It imports nothing."""
    return name.lower() in _ways_to_type(known)


def suite_of(name: str) -> str | None:
    """The name of the preset that the whole suite of this environment shares, if there is one."""
    spec = gymnasium.registry.get(plain_id(name))
    module = str(spec.entry_point).partition(".")[0] if spec else _suite_by_look(name)
    return PRESETS.get(module or "")


def _ways_to_type(known: str) -> tuple[str, str]:
    return known.lower(), re.sub(r"-v\d+$", "", known).lower()


def _spellings() -> dict[str, str]:
    ids = sorted(gymnasium.registry, key=lambda known: parse_env_id(known)[2] or 0)
    return {spelling: known for known in ids for spelling in _ways_to_type(known)}


def _matching(name: str) -> str | None:
    return name if name in gymnasium.registry else _spellings().get(name.lower())


def _suite_by_look(name: str) -> str | None:
    return next((module for module, start in SUITES.items() if re.match(start, name, re.I)), None)


def _register_suite(name: str) -> None:
    suite = _suite_by_look(name)
    module = suite or "ale_py"  # its older ids, such as Breakout-v4, look like any other
    if importlib.util.find_spec(module):
        importlib.import_module(module)
        if module == "minatar" and "MinAtar/Breakout-v1" not in gymnasium.registry:
            importlib.import_module("minatar.gym").register_envs()
    elif suite in EXTRAS:
        raise missing_extra(EXTRAS[suite], name)
    elif suite:
        raise UsageError(
            f"There is no environment {name!r}. If it is {suite}'s, run: pip install "
            f"{suite.replace('_', '-')}"
        )
