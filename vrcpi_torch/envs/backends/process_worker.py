"""A worker in a subprocess, spoken to through its standard streams.

Unlike `multiprocessing`, this does not run the user's script again.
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
from vrcpi_torch.system.interrupts import STOPS
from vrcpi_torch.system.processes import end_with, kill_descendants

CLOSING_SECONDS = 5.0  # what the environments get to close themselves


class ProcessWorker:
    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-m", __name__, str(os.getpid())],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OMP_NUM_THREADS": "1"},
            start_new_session=True,  # or a terminal's Ctrl-C would end its simulators in mid-step
        )
        self._questions = cast(IO[bytes], self._process.stdin)
        self._answers = cast(IO[bytes], self._process.stdout)
        self._stop = weakref.finalize(self, _stop, self._process, self._questions, self._answers)
        self._busy = False

    def ask(self, method: str, *arguments: Any) -> None:
        self._busy = True
        with suppress(OSError):  # `answer` reports the death
            _send(self._questions, (method, *arguments))

    def answer(self) -> Any:
        try:
            answer = pickle.load(self._answers)
        except EOFError, pickle.UnpicklingError:
            raise UsageError(
                f"An environment's worker died with exit code {self._process.wait()}. "
                "Run with env.backend=local to see why."
            ) from None
        self._busy = False
        return answer

    def close(self) -> None:
        if self._busy:  # it may hang, and nobody waits for its answer any more
            _kill(self._process)
        self._stop()


def _stop(process: subprocess.Popen[bytes], *streams: IO[bytes]) -> None:
    for stream in streams:
        with suppress(OSError):
            stream.close()
    try:
        process.wait(timeout=CLOSING_SECONDS)
    except subprocess.TimeoutExpired:
        _kill(process)


def _kill(process: subprocess.Popen[bytes]) -> None:
    if process.poll() is None:
        kill_descendants(process.pid)
        process.kill()
        process.wait()


def _send(stream: IO[bytes], message: Any) -> None:
    stream.write(pickle.dumps(message))
    stream.flush()


def serve(parent: int) -> None:
    # The parent wants to finish its iteration. A simulator would inherit SIG_IGN, but not this.
    for stop in STOPS:
        signal.signal(stop, lambda *_: None)
    end_with(parent, CLOSING_SECONDS)
    # Whatever the environment reads or prints must not mix with the questions and answers.
    questions, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    shard = Shard()
    with suppress(EOFError, BrokenPipeError), answers:
        while True:
            _send(answers, shard.call(*pickle.load(questions)))
    shard.call("close")
    kill_descendants()


if __name__ == "__main__":
    serve(int(sys.argv[1]))
