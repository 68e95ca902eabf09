"""The entry point. It imports a command, and so torch, only when that command is to run."""

import importlib
import io
import signal
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

from vrcpi_torch.cli import help
from vrcpi_torch.errors import UsageError, suggestion

SWEEP_FLAGS = {"-m", "--multirun"}


def main(command: str | None = None) -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a Greek letter must not end a run
            stream.reconfigure(errors="replace")
    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"
    sys.exit(run([command, *sys.argv[1:]] if command else sys.argv[1:]))


def run(arguments: Sequence[str]) -> int:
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
        status: int = importlib.import_module(f"vrcpi_torch.cli.{command}").run(words)
    except UsageError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 128 + signal.SIGINT
    return status
