"""From a command line's words to values, by Hydra's grammar."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Glob, Override
from hydra.errors import HydraException

from vrcpi_torch.cli.presets import Presets
from vrcpi_torch.errors import UsageError

# Paths are taken as typed, since the grammar refuses spaces, commas, `=` and accents.
HEAD_STARTS = {"start_from", "data"}  # paths that may also be null
PATHS = {"run_dir", "resume", "config", "checkpoint", "output", "video", "record", *HEAD_STARTS}
PATHS |= {"--config-dir", "--config-name"}
SHORT_FLAGS = {"-cd": "--config-dir", "-cn": "--config-name"}


def pairs(words: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each key, with its value as text."""
    remaining = iter(words)
    for word in remaining:
        key, equals, text = word.partition("=")
        key = SHORT_FLAGS.get(key, key).lstrip("+")
        if key.startswith("--") and key in PATHS and not equals:
            text = next(remaining, "")
        elif key.startswith("-") and key not in PATHS:
            raise UsageError(
                f"There is no option {key}. Settings are written as key=value; see --help."
            )
        elif not equals:
            raise UsageError(f"{word!r} is not a setting. Write it as key=value, without spaces.")
        if not text:
            raise UsageError(f"{key} has no value. Write it as {key}=value, without spaces.")
        yield key, text


def parse(words: Sequence[str]) -> dict[str, Any]:
    """Dotted keys and their values. The last mention of a key wins."""
    values: dict[str, Any] = {}
    for key, text in pairs(words):
        if key in PATHS:
            values[key] = None if key in HEAD_STARTS and text == "null" else _unquoted(text)
        elif (override := _override(key, text)).is_sweep_override():
            raise UsageError(f"{key}={text} gives several values. Add -m to sweep, or give one.")
        else:
            values[key] = override.value()
    return values


def choices(words: Sequence[str]) -> dict[str, list[str]]:
    """For each key, the texts of the values that a sweep gives it."""
    options = {}
    for key, text in pairs(words):
        if key in ("config", *HEAD_STARTS) and not Path(text).exists():
            options[key] = text.split(",")
        elif key in PATHS or not (override := _override(key, text)).is_sweep_override():
            options[key] = [text]
        elif isinstance(glob := override.value(), Glob):
            own = parse([f"{k}={v}" for k, v in pairs(words) if k == "--config-dir"])
            options[key] = glob.filter(Presets(*own.values()).of(key))
            if not options[key]:
                raise UsageError(f"{key}={text} matches no preset. List the values instead.")
        elif override.is_discrete_sweep():
            options[key] = list(dict.fromkeys(override.sweep_string_iterator()))
        else:
            raise UsageError(f"{key}={text} has no end. List the values, or use range().")
    return options


def names_in(words: Sequence[str]) -> set[str]:
    """Every `module:name` that the user has typed, other than in a path."""
    texts = (text for key, text in pairs(words) if key not in PATHS)
    return {name for text in texts for name in re.findall(r"[\w.]+:[\w./-]+", text)}


def _override(key: str, text: str) -> Override:
    try:
        return OverridesParser.create().parse_overrides([f"{key}={text}"])[0]
    except HydraException:
        raise UsageError(
            f"Cannot read {key}={text}. Quote text with unusual characters: \"{key}='...'\"."
        ) from None


def _unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 2 and text[0] == text[-1] and text[0] in "'\"" else text
