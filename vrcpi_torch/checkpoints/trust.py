"""A checkpoint may name modules, and importing one runs its code."""

from collections.abc import Collection, Iterable

from vrcpi_torch.errors import UsageError

# True, or the `module:name`s that the user has repeated.
Trust = bool | Collection[str]


def require_trust(names: Iterable[str], trust: Trust) -> None:
    """Refuse the first `module:name` that only a checkpoint asks for: importing it runs code."""
    for name in names:
        if trust is not True and name not in (trust or ()):
            raise UsageError(
                f"The checkpoint asks to import {name!r}. If you trust it, repeat that name (as "
                "env=, oracle=, env.wrappers= or env.restart=) or pass trust=true."
            )
