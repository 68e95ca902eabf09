"""A worker in a subprocess, spoken to through its standard streams.

Unlike `multiprocessing`, this does not run the user's script again, and the worker ends by itself
when its parent dies.
"""

import os
import pickle
import signal
import subprocess
import sys
import weakref
from contextlib import suppress
from typing import IO, Any, cast

from vrcpi_torch.envs.backends.sharded import Shard
from vrcpi_torch.errors import UsageError


class ProcessWorker:
    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OMP_NUM_THREADS": "1"},
        )
        self._questions = cast(IO[bytes], self._process.stdin)
        self._answers = cast(IO[bytes], self._process.stdout)
        self._stop = weakref.finalize(self, _stop, self._process, self._questions, self._answers)

    def ask(self, method: str, *arguments: Any) -> None:
        with suppress(BrokenPipeError):  # `answer` reports the death
            _send(self._questions, (method, *arguments))

    def answer(self) -> Any:
        try:
            return pickle.load(self._answers)
        except (EOFError, pickle.UnpicklingError):
            raise UsageError(
                f"An environment's worker died with exit code {self._process.wait()}. "
                "Run with env.backend=local to see why."
            ) from None

    def close(self) -> None:
        self._stop()


def _stop(process: "subprocess.Popen[bytes]", *streams: IO[bytes]) -> None:
    for stream in streams:
        with suppress(BrokenPipeError):
            stream.close()
    try:
        process.wait(timeout=5)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


def _send(stream: IO[bytes], message: Any) -> None:
    stream.write(pickle.dumps(message))
    stream.flush()


def serve() -> None:
    for stop in (signal.SIGINT, signal.SIGTERM):  # the parent wants to finish its iteration
        signal.signal(stop, signal.SIG_IGN)
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever the environment prints must not mix with the answers
    shard = Shard()
    with suppress(EOFError, BrokenPipeError):
        while True:
            _send(answers, shard.call(*pickle.load(sys.stdin.buffer)))
    shard.call("close")


if __name__ == "__main__":
    serve()
