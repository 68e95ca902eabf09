import signal
from signal import SIGINT, SIGTERM, SIGUSR2, raise_signal

import pytest

from vrcpi_torch.system import interrupts
from vrcpi_torch.system.interrupts import deferred_stops


@pytest.fixture
def handled():
    """What a program's own handlers have seen."""
    seen = []
    before = {n: signal.signal(n, lambda n, _: seen.append(n)) for n in (SIGINT, SIGTERM, SIGUSR2)}
    yield seen
    for number, handler in before.items():
        signal.signal(number, handler)


@pytest.mark.parametrize("stop", [SIGINT, SIGTERM, SIGUSR2])
def test_a_signal_reaches_the_earlier_handler_after_the_block(handled, stop):
    with deferred_stops(pass_on=True) as stops:
        raise_signal(stop)
        assert (stops, handled) == ([stop], [])
    assert handled == [stop]


def test_the_outer_block_sees_every_signal_and_decides(handled):
    with deferred_stops() as outer:
        raise_signal(SIGUSR2)
        with deferred_stops(pass_on=True) as inner:
            raise_signal(SIGINT)
            assert inner == outer == [SIGUSR2, SIGINT]
    assert handled == []


@pytest.mark.parametrize(("stop", "error"), [(SIGINT, KeyboardInterrupt), (SIGTERM, SystemExit)])
def test_a_second_signal_stops_at_once(handled, monkeypatch, stop, error):
    monkeypatch.setattr(interrupts, "ECHO_SECONDS", -1)
    with deferred_stops(pass_on=True):
        raise_signal(stop)
        with pytest.raises(error), deferred_stops():
            raise_signal(stop)


def test_the_echo_of_a_sigterm_is_not_a_second_one(monkeypatch):
    monkeypatch.setattr(interrupts, "ECHO_SECONDS", 60)
    with deferred_stops() as stops:
        raise_signal(SIGTERM)
        raise_signal(SIGTERM)
    assert stops == [SIGTERM]
