"""Ctrl-C, SIGTERM and Slurm's warning, put off until the iteration is over and can be saved."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

STOPS = [number for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGUSR2")]
ECHO_SECONDS = 0.1  # `timeout` sends one SIGTERM to the process and another to its group


class _Listener:
    def __init__(self) -> None:
        self.received: list[int] = []
        self._echo_ends = 0.0

    def __call__(self, number: int, frame: FrameType | None) -> None:
        if number not in self.received:
            self.received.append(number)
            self._echo_ends = time.monotonic() + ECHO_SECONDS
        elif number == signal.SIGINT:
            raise KeyboardInterrupt
        elif number == signal.SIGTERM and time.monotonic() > self._echo_ends:
            raise SystemExit(128 + number)


@contextmanager
def deferred_stops(pass_on: bool = False) -> Iterator[list[int]]:
    """The list gains each signal that arrives. A second Ctrl-C or SIGTERM raises at once.

    With `pass_on`, each then gets the effect that it would have had, once the block is over.
    A block within another shares its list, and leaves the signals to the outer one.
    """
    if threading.current_thread() is not threading.main_thread():
        yield []
    elif isinstance(outer := signal.getsignal(signal.SIGTERM), _Listener):
        yield outer.received
    else:
        listener = _Listener()
        before = {number: signal.signal(number, listener) for number in STOPS}
        try:
            yield listener.received
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)
        for received in listener.received if pass_on else ():
            signal.raise_signal(received)
