"""Commands for the user to paste, which work from the same folder without further set-up."""

import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path


def own_command(name: str, *words: str) -> str:
    """`name` as a script if this process was started as one, and otherwise as `vrcpi name`."""
    started = Path(sys.argv[0])
    script = started.with_name(f"{name}.py")
    if started.name in ("train.py", "evaluate.py") and script.exists():
        return _joined(_program("python", sys.executable), str(script), *words)
    return _installed("vrcpi", "vrcpi_torch", name, *words)


def tensorboard_command(folder: Path) -> str:
    return _installed("tensorboard", "tensorboard.main", f"--logdir={folder}")


def _installed(program: str, module: str, *words: str) -> str:
    script = shutil.which(program, path=sysconfig.get_path("scripts"))
    start = [_program(program, script)] if script else [sys.executable, "-m", module]
    return _joined(*start, *words)


def _program(name: str, path: str) -> str:
    if shutil.which(name) == path:
        return name
    return os.path.relpath(path) if Path(path).is_relative_to(Path.cwd()) else path


def _joined(*words: str) -> str:
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)
