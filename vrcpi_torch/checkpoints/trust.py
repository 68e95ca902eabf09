"""A checkpoint may name modules, and importing one runs its code."""

from collections.abc import Collection, Mapping

from vrcpi_torch.config import Config
from vrcpi_torch.errors import UsageError

# True, or the `module:name`s that the user has repeated.
Trust = bool | Collection[str]


def user_names(config: Config, **parts: object) -> list[str]:
    """Each `module:name` that building `parts` would import.

    A part is `env`, `restart`, `oracle` or `encoder`. Its value is what the user gave in its
    place, or None.
    """
    named = {"env": config.env.id, "restart": config.env.restart, "oracle": config.oracle.name}
    named["encoder"] = config.encoder
    names = [named[part] for part, given in parts.items() if given is None]
    if "env" in parts:  # they also wrap an environment that the user gave
        names += [w.get("name") if isinstance(w, Mapping) else w for w in config.env.wrappers]
    return [name for name in names if isinstance(name, str) and ":" in name]


def require_trusted(config: Config, trust: Trust, **parts: object) -> None:
    """Refuse to build `parts` from stored settings if that imports what the user has not named."""
    for name in user_names(config, **parts):
        if trust is not True and name not in (trust or ()):
            raise UsageError(
                f"The checkpoint asks to import {name!r}. If you trust it, repeat that name (as "
                "env=, oracle=, encoder=, env.wrappers= or env.restart=) or pass trust=true."
            )
