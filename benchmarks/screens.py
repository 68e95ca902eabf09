"""Learning from screens with the defaults, and a step's cost beside Stable-Baselines3's PPO."""

import argparse
import time
from collections.abc import Callable
from contextlib import closing

import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env

from benchmarks import ledger
from vrcpi_torch import VRCPI, make_agent
from vrcpi_torch.report.tables import Cell, Table
from vrcpi_torch.stats import Stats

PIXELS = "[minigrid.wrappers:RGBImgPartialObsWrapper,minigrid.wrappers:ImgObsWrapper]"
WORDS = {
    "MiniGrid": ["env=MiniGrid-DoorKey-5x5-v0", f"env.wrappers={PIXELS}"],
    "Pong": ["env=ALE/Pong-v5"],
}
STEPS = {"MiniGrid": 20_000, "Pong": 300_000}
FIRST_SEED = 710
PARTS = 6  # of a run, for each of which the table gives the mean return
TIMED_STEPS = 2048  # one of PPO's rollouts


def curve(task: str, seed: int, steps: int, device: str) -> list[float | None]:
    """The mean return of the training episodes that ended in each part of the run."""
    returns: list[list[float]] = [[] for _ in range(PARTS)]

    def note(_: VRCPI, stats: Stats) -> None:
        part = min(stats.env_steps * PARTS // steps, PARTS - 1)
        returns[part] += [episode.total_reward for episode in stats.episodes]

    with closing(make_agent(*WORDS[task], f"seed={seed}", f"device={device}")) as agent:
        agent.learn(steps, note)
    return [round(float(np.mean(each)), 2) if each else None for each in returns]


def costs(task: str) -> list[float]:
    """Milliseconds a step: ours once the mixture is full, and PPO's with its defaults."""
    torch.set_num_threads(1)
    with closing(make_agent(*WORDS[task], "device=cpu")) as agent:
        ours = _milliseconds(agent.learn(TIMED_STEPS).learn)
        peer = PPO("CnnPolicy", make_vec_env(agent.envs.source.make), device="cpu")
        return [ours, _milliseconds(peer.learn)]


def _milliseconds(learn: Callable[[int], object]) -> float:
    start = time.process_time()
    learn(TIMED_STEPS)
    return round((time.process_time() - start) / TIMED_STEPS * 1000, 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["cost", *WORDS])
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--steps", type=int)
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    arguments = parser.parse_args()
    rows: list[list[Cell]]
    if (task := arguments.what) == "cost":
        pairs = ledger.measure("screen_costs", costs, [{"task": each} for each in WORDS], 1)
        header = ["task", "VR-CPI, ms", "SB3 PPO, ms", "ratio"]
        rows = [[each, a, b, round(a / b, 2)] for each, (a, b) in zip(WORDS, pairs, strict=True)]
    else:
        steps = arguments.steps or STEPS[task]
        seeds = range(FIRST_SEED, FIRST_SEED + arguments.seeds)
        jobs = [
            {"task": task, "seed": seed, "steps": steps, "device": arguments.device}
            for seed in seeds
        ]
        curves = ledger.measure("screens", curve, jobs, arguments.workers)
        header = ["seed", *(f"to {steps * (i + 1) // PARTS:,}" for i in range(PARTS))]
        rows = [[seed, *returns] for seed, returns in zip(seeds, curves, strict=True)]
    ledger.publish("images.md", task, Table(header, rows).markdown())


if __name__ == "__main__":
    main()
