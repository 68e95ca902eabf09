"""The entry point. It imports a command, and so torch, only when that command is to run."""

import gc
import importlib
import io
import signal
import sys
import warnings
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import NoReturn

from vrcpi_torch.cli import help
from vrcpi_torch.errors import UsageError, suggestion

SWEEP_FLAGS = {"-m", "--multirun"}


def main(command: str | None = None) -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a Greek letter must not end a run
            stream.reconfigure(errors="replace")
    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"
    warnings.filterwarnings("ignore", category=FutureWarning, module="gymnasium")  # for its authors
    sys.exit(run([command, *sys.argv[1:]] if command else sys.argv[1:], _import_for_good))


def _import_for_good(name: str) -> ModuleType:
    """Imports make very many objects that stay. The garbage collector need not search them again
    and again, and once more at the exit."""
    gc.disable()
    try:
        return importlib.import_module(name)
    finally:
        gc.freeze()
        gc.enable()


def run(
    arguments: Sequence[str], load: Callable[[str], ModuleType] = importlib.import_module
) -> int:
    """Run a command and return its exit status."""
    if not arguments or arguments[0] in ("-h", "--help"):
        print(help.overview())
        return 0
    command, *words = arguments
    try:
        if command not in help.COMMANDS:
            raise UsageError(
                f"There is no command {command!r}. {suggestion(command, help.COMMANDS)}"
            )
        if {"-h", "--help"} & set(words):
            print(help.page(command))
            return 0
        if command == "train" and SWEEP_FLAGS & set(words):
            command, words = "sweep", [word for word in words if word not in SWEEP_FLAGS]
        status: int = load(f"vrcpi_torch.cli.{command}").run(words)
    except UsageError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 128 + signal.SIGINT
    return status
