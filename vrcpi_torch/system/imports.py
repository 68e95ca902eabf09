"""Imports that depend on the user: their own modules, and this package's extras."""

import importlib
import importlib.util
import os
import shlex
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from vrcpi_torch.errors import UsageError


def import_user_module(name: str) -> ModuleType:
    """Import from the installed packages or from the working folder."""
    if not all(part.isidentifier() for part in name.split(".")) or name.endswith(".py"):
        raise UsageError(f"{name!r} is not a module's name. For my_env.py, write my_env.")
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    importlib.invalidate_caches()
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise  # the module exists, and one of its own imports failed
        raise UsageError(
            f"There is no module {name!r}. Install it, or run from the folder that holds it."
        ) from None


def import_user_object(name: str) -> Any:
    """The object that `module:attribute` names."""
    module, _, attribute = name.partition(":")
    if not module or not attribute:
        raise UsageError(f"{name!r} does not name an object. Write it as module:name.")
    found = getattr(import_user_module(module), attribute, None)
    if found is None and (module == "__main__" or "<" in attribute):
        raise UsageError(
            f"{name} was defined in a script or a function, and cannot be imported. In Python, "
            "pass it again, as in load_policy(path, encoder=...) or VRCPI.load(path, oracle=...)."
        )
    if found is None:
        raise UsageError(f"The module {module!r} has no {attribute!r}. Check the spelling.")
    return found


def missing_extra(extra: str, purpose: str) -> UsageError:
    clone = Path(__file__).parents[2]
    in_clone = (clone / "train.py").exists()
    target = ["-e", f"{clone}[{extra}]"] if in_clone else [f"vrcpi-torch[{extra}]"]
    command = shlex.join([sys.executable, "-m", "pip", "install", *target])
    tools = ", which a C++ compiler and SWIG must build" if extra == "box2d" else ""
    return UsageError(f"{purpose} needs the {extra} extra{tools}. Run: {command}")


def require_extra(module: str, extra: str, purpose: str) -> None:
    if importlib.util.find_spec(module) is None:
        raise missing_extra(extra, purpose)
