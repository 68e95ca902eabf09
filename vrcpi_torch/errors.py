"""The one exception that stands for a user's mistake."""

import difflib
from collections.abc import Iterable


class UsageError(ValueError):
    """A `ValueError` for a mistake in your input. Its one line names the cause and the remedy."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence with the known names nearest to `word`, or with all of them if none is near."""
    by_lowercase = {name.lower(): name for name in known}
    near = difflib.get_close_matches(word.lower(), by_lowercase, n=3)
    if near:
        return f"Did you mean {' or '.join(by_lowercase[name] for name in near)}?"
    return f"Choose from: {', '.join(by_lowercase.values())}."


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0]


def one_line(error: BaseException) -> str:
    return " ".join(str(error).split())
