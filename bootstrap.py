"""Set up `.venv` if needed, then run a command in it.

python bootstrap.py train env=CartPole     any vrcpi command
python bootstrap.py test                   the tests; further words go to pytest
python bootstrap.py lint                   ruff and mypy
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
DEV = ".[dev]"
CPU_TORCH = "torch==2.16.0+cpu"
PIP = "-m", "pip", "install", "--quiet", "--no-compile"  # most modules are never imported
CPU_INDEX = "https://download.pytorch.org/whl/cpu"


def python(*words: str, quiet: bool = False, cwd: Path | None = None) -> int:
    output = subprocess.DEVNULL if quiet else None
    process = subprocess.Popen([PYTHON, *words], stdout=output, stderr=output, cwd=cwd)
    while True:
        try:
            return process.wait()
        except KeyboardInterrupt:  # it has the signal too, and wants to save first
            continue


def build_box2d() -> None:
    """It comes only as source, and an isolated build cannot run the SWIG that pip installs."""
    os.environ["PATH"] = f"{PYTHON.parent}{os.pathsep}{os.environ['PATH']}"
    python(*PIP, "swig", "setuptools")
    python(*PIP, "--no-build-isolation", "box2d-py")


def install(target: str) -> None:
    """Again whenever pyproject.toml has changed, the clone has moved, or its Python has gone."""
    wanted = hashlib.sha256(bytes(ROOT) + (ROOT / "pyproject.toml").read_bytes()).hexdigest()
    done = VENV / f"installed{target}"
    if PYTHON.exists() and done.exists() and done.read_text() == wanted:
        return
    print(f"Installing {target} into {VENV}", flush=True)
    if not PYTHON.exists() or python("-m", "pip", "--version", quiet=True):
        # As `python -m venv` does it: a copy of one of uv's Pythons cannot find its own library.
        venv.create(VENV, clear=not PYTHON.exists(), symlinks=os.name != "nt", with_pip=True)
    # On Linux, PyPI's torch brings gigabytes of CUDA. A mirror may have the CPU build itself.
    needs_cpu_build = sys.platform == "linux" and python("-m", "pip", "show", "torch", quiet=True)
    if needs_cpu_build and python(*PIP, CPU_TORCH, quiet=True):
        python(*PIP, CPU_TORCH, "--index-url", CPU_INDEX, "--retries", "0", quiet=True)
    if target == DEV:
        build_box2d()
    if status := python(*PIP, "--editable", target, cwd=ROOT):
        sys.exit(status)
    done.write_text(wanted)


def main(words: list[str]) -> int:
    if not words:
        sys.exit(__doc__)
    develops = words[0] in ("test", "lint")
    if sys.version_info < (3, 14):  # noqa: UP036 - any Python may be asked to run this file
        sys.exit("vrcpi-torch needs Python 3.14 or later. Run this script with one of those.")
    if develops and not PYTHON.exists() and sys.version_info >= (3, 15):
        sys.exit("The tests need Python 3.14, since Ray and some others have no build for 3.15.")
    install(DEV if develops else ".")
    # pip compiled nothing, so with this variable every process would compile torch anew.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    if words[0] == "test":
        return python("-m", "pytest", "-n", "2", "--dist", "loadgroup", *words[1:], cwd=ROOT)
    if words[0] == "lint":
        checks = ["ruff", "check"], ["ruff", "format", "--check"], ["mypy"]
        return max(python("-m", *check, cwd=ROOT) for check in checks)
    if os.name == "posix":  # so that signals reach the run itself
        os.execv(PYTHON, [str(PYTHON), "-m", "vrcpi_torch", *words])
    return python("-m", "vrcpi_torch", *words)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
