"""What `benchmarks.timings` measures at two sizes. Each takes a size, and gives seconds."""

import tempfile
import time
import timeit
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import torch
from gymnasium import spaces

from vrcpi_torch import VRCPI, Config
from vrcpi_torch.tools.export import export

POLE = "CartPole-v1"
TWO = spaces.Discrete(2)


class Noise(gymnasium.Env[Any, Any]):
    """It costs next to nothing, so that the time is the learner's."""

    def __init__(self, actions: Any = TWO, inputs: int = 8, length: int = 100) -> None:
        self.observation_space, self.action_space = spaces.Box(0, 1, (inputs,)), actions
        self._inputs, self._length = inputs, length

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self._time = -1
        return self.step(None)[0], {}

    def step(self, action: Any) -> Any:
        self._time += 1
        seen = self.np_random.random(self._inputs, np.float32)
        return seen, float(seen[0]), self._time == self._length, False, {}


class Encoder(torch.nn.Sequential):
    def __init__(self, space: spaces.Box) -> None:
        super().__init__(torch.nn.Linear(space.shape[0], 64), torch.nn.ReLU())


def seconds(action: Callable[[], object]) -> float:
    return timeit.timeit(action, timer=time.process_time, number=1)


def thousand_steps(agent: VRCPI, steps: int) -> float:
    before = agent.env_steps
    return seconds(partial(agent.learn, steps)) / (agent.env_steps - before) * 1000


def learning(actions: Any = TWO, inputs: int = 8, length: int = 100, **keywords: Any) -> float:
    agent = VRCPI(partial(Noise, actions, inputs, length), **keywords)
    while agent.algorithm.t < 16:  # until the mixture is full
        agent.iterate()
    return thousand_steps(agent, 1000)


def in_parts(count: int) -> spaces.Dict:
    return spaces.Dict({str(i): spaces.Box(-1, 1) if i % 2 else TWO for i in range(count)})


def late(steps: int) -> float:
    config = Config().with_values({"algo.capacity": 500_000})
    return thousand_steps(VRCPI(POLE, config=config).learn(steps), 5000)


def side_by_side(count: int, native: bool) -> float:
    env: Any = gymnasium.make_vec(POLE, count) if native else POLE
    return thousand_steps(VRCPI(env, num_envs=count).learn(1), 64_000)


def write_logs(path: Path, steps: int) -> None:
    seen = np.random.default_rng(0).normal(0, 0.05, (steps, 4)).astype(np.float32)
    rule, ends = seen[:, 2] + seen[:, 3] > 0, np.arange(steps) % 200 == 199
    np.savez(path, observations=seen, actions=rule, rewards=np.ones(steps), terminals=ends)


def from_logs(steps: int) -> float:
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        write_logs(path := Path(folder) / "logs.npz", steps)
        return seconds(partial(VRCPI, POLE, data=path))


def predicting(count: int, actions: Any = TWO, **keywords: Any) -> float:
    agent = VRCPI(partial(Noise, actions), **keywords)
    while agent.algorithm.t < 16:
        agent.iterate()
    seen = np.random.default_rng(0).random((count, 8), np.float32)
    call = partial(agent.policy.predict, seen, episode_start=True)
    return min(seconds(call) for _ in range(5)) / count * 1000


def exporting(inputs: int) -> float:
    policy = VRCPI(partial(Noise, TWO, inputs)).learn(4000).policy
    with tempfile.TemporaryDirectory() as folder:
        return seconds(partial(export, policy, Path(folder) / "policy.onnx"))


WORKLOADS: dict[str, tuple[Callable[[int], float], int]] = {
    "1,000 steps, N actions": (lambda n: learning(spaces.Discrete(n)), 10),
    "1,000 steps, N axes of 5 choices": (lambda n: learning(spaces.MultiDiscrete([5] * n)), 6),
    "1,000 steps, N real axes": (lambda n: learning(spaces.Box(-1, 1, (n,))), 4),
    "1,000 steps, a Dict of N actions": (lambda n: learning(in_parts(n)), 2),
    "1,000 steps with memory, N inputs": (lambda n: learning(inputs=n, memory=True), 8),
    "1,000 steps with memory, episodes of N": (lambda n: learning(length=n, memory=True), 50),
    "1,000 steps with your encoder, N inputs": (lambda n: learning(inputs=n, encoder=Encoder), 8),
    "1,000 steps after N, all of them kept": (late, 15_000),
    "1,000 steps, N environments": (partial(side_by_side, native=False), 100),
    "1,000 steps, a vector environment of N": (partial(side_by_side, native=True), 100),
    "Starting from N logged steps": (from_logs, 100_000),
    "1,000 predictions, N at once": (predicting, 1000),
    "1,000 of real actions, N at once": (
        partial(predicting, actions=spaces.Box(-1, 1, (4,))),
        1000,
    ),
    "1,000 with memory, N at once": (partial(predicting, memory=True), 1000),
    "Export to ONNX, N inputs": (exporting, 8),
}
