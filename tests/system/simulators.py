"""An environment that starts a program of its own, and ways to watch such processes."""

import subprocess
import time
from contextlib import suppress
from pathlib import Path

import gymnasium as gym
import psutil
from gymnasium.envs.classic_control import CartPoleEnv


class Simulated(CartPoleEnv):
    """With `hang`, its first step never returns."""

    def __init__(self, hang=False):
        super().__init__()
        self.hang, self.simulator = hang, subprocess.Popen(["sleep", "600"])

    def step(self, action):
        if self.hang:
            Path("hanging").touch()
            time.sleep(600)
        return super().step(action)

    def close(self):
        self.simulator.terminate()
        Path("simulator's exit code").write_text(str(self.simulator.wait()))


gym.register("Simulated-v0", Simulated, max_episode_steps=30)


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def wait_for_the_end_of(processes):
    assert processes
    try:
        wait_until(lambda: all(map(has_ended, processes)))
    finally:
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.kill()
