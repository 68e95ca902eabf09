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
        self._first_heard: dict[int, float] = {}

    def __call__(self, number: int, frame: FrameType | None) -> None:
        now = time.monotonic()
        if number not in self._first_heard:
            self._first_heard[number] = now
            self.received.append(number)
        elif number == signal.SIGINT:
            raise KeyboardInterrupt
        elif number == signal.SIGTERM and now > self._first_heard[number] + ECHO_SECONDS:
            raise SystemExit(128 + number)


_listener: _Listener | None = None


@contextmanager
def deferred_stops(pass_on: bool = False) -> Iterator[list[int]]:
    """The list gains each signal that arrives. A second Ctrl-C or SIGTERM raises at once.

    With `pass_on`, each then gets the effect that it would have had, once the block is over.
    A block within another shares its list, and leaves the signals to the outer one.
    """
    global _listener
    if threading.current_thread() is not threading.main_thread():
        yield []
        return
    outer, listener = _listener, _listener or _Listener()
    # Also within another block: a library may have taken a signal since, as `ray.init` does.
    before = {number: signal.signal(number, listener) for number in STOPS}
    try:
        _listener = listener
        yield listener.received
    finally:
        _listener = outer
        for number, handler in before.items():
            signal.signal(number, handler)
    for received in listener.received if pass_on and outer is None else ():
        signal.raise_signal(received)
