import os
import signal
from pathlib import Path

import psutil

from tests.support import ROOT, agent_for, launch
from tests.system.simulators import wait_for_the_end_of, wait_until

SIMULATED = "tests.system.simulators:Simulated-v0"


def hung_run():
    """A run whose worker hangs, and its descendants."""
    words = "env.backend=subprocess", "env.count=1", "env.kwargs.hang=true", "evaluation.episodes=0"
    run = launch(f"env={SIMULATED}", *words, env=os.environ | {"PYTHONPATH": str(ROOT)})
    wait_until(lambda: Path("hanging").exists() or run.poll() is not None)
    descendants = psutil.Process(run.pid).children(recursive=True)
    assert [process.name() for process in descendants][1:] == ["sleep"]
    return run, descendants


def test_a_second_sigterm_ends_a_run_with_its_hung_worker_and_simulator():
    run, descendants = hung_run()
    wait_until(lambda: run.terminate() or run.poll() is not None)
    assert run.returncode in (128 + signal.SIGTERM, -signal.SIGTERM)  # a third, while it exits
    wait_for_the_end_of(descendants)
    assert "Traceback" not in run.communicate()[1]


def test_a_hung_worker_and_its_simulator_end_with_a_killed_run():
    run, descendants = hung_run()
    run.kill()
    wait_for_the_end_of(descendants)
    run.communicate()


def test_a_worker_bears_signals_that_its_simulator_still_obeys():
    before = set(psutil.Process().children())
    agent = agent_for(SIMULATED, {"env.backend": "subprocess", "env.count": 1})
    [worker] = set(psutil.Process().children()) - before
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR2):
        worker.send_signal(stop)
    assert os.getpgid(worker.children()[0].pid) != os.getpgrp()  # out of a terminal's reach
    agent.learn(1).close()
    assert Path("simulator's exit code").read_text() == str(-signal.SIGTERM)
