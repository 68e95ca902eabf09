"""Milliseconds for 1,000 steps on one core and on a GPU, and which of them `device=auto` takes."""

import math
import time
from contextlib import closing
from unittest.mock import patch

import torch

from benchmarks import ledger, minatar
from vrcpi_torch import make_agent
from vrcpi_torch.networks import graphs
from vrcpi_torch.report.tables import Cell, Table

WORDS = [
    "env=CartPole",
    *(f"env=CartPole estimator.width={width}" for width in (128, 256, 512)),
    "env=Hopper",
    "env=Ant",
    "env=MinAtar",
    "env=Atari algo.capacity=10_000",
]
WARM_ITERATIONS = 20  # until the mixture has about its full size
SECONDS = 1.5


def milliseconds(words: str, device: str) -> int:
    with closing(make_agent(*words.split(), f"device={device}")) as agent:
        start = time.perf_counter()
        for _ in range(WARM_ITERATIONS):
            agent.learn(1)
            if time.perf_counter() > start + 2 * SECONDS:
                break
        before, start = agent.env_steps, time.perf_counter()
        agent.learn(math.inf, lambda *_: time.perf_counter() < start + SECONDS)
        return round((time.perf_counter() - start) / (agent.env_steps - before) * 1e6)


def row(words: str) -> list[Cell]:
    times = [milliseconds(words, device) for device in ("cpu", "cuda")]
    with patch.object(graphs, "PLAIN_CALLS", math.inf):
        times.append(milliseconds(words, "cuda"))
    with closing(make_agent(*words.split())) as agent:
        return [words, *times, agent.device.type]


def ppo_milliseconds(device: str) -> int:
    model = minatar.build_ppo("MinAtar/Breakout-v1", 0, device).learn(1)
    start = time.perf_counter()
    model.learn(4096)
    return round((time.perf_counter() - start) / 4096 * 1e6)


def main() -> None:
    milliseconds(WORDS[0], "cuda")  # the first call into CUDA is set-up
    torch.set_num_threads(1)
    peer: list[Cell] = ["SB3 PPO on MinAtar", *map(ppo_milliseconds, ("cpu", "cuda")), None, None]
    table = Table(
        ["", "cpu", "cuda", "cuda without graphs", "auto takes"], [*map(row, WORDS), peer]
    )
    ledger.publish("images.md", "devices", table.markdown())


if __name__ == "__main__":
    main()
