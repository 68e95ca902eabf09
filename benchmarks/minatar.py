"""Scores on MinAtar at equal seconds beside Stable-Baselines3's PPO, and after 500,000 steps."""

import argparse
import math
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium
import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import Tensor, nn

from benchmarks import ledger
from benchmarks.referee import mean_return
from vrcpi_torch import make_agent
from vrcpi_torch.config import EnvConfig
from vrcpi_torch.envs.source import EnvSource
from vrcpi_torch.networks.stem import POOLED_LAYERS, POOLED_WEIGHT
from vrcpi_torch.report.tables import Cell, Table

# The episodes of an evaluation. Freeway's are long, and all alike.
GAMES = {"Breakout": 50, "Asterix": 50, "SpaceInvaders": 30, "Freeway": 4, "Seaquest": 30}
TO_THE_END = ("Breakout", "Asterix", "SpaceInvaders")
FIRST_SEED = 710
STEPS = 500_000
WIDTH, RATE = 64, 2e-3  # PPO's


class GridFeatures(BaseFeaturesExtractor):
    """VR-CPI's stem `pooled` and a first layer, as a torch module."""

    def __init__(self, space: gymnasium.spaces.Box) -> None:
        super().__init__(space, WIDTH)
        [(side, _, channels)] = POOLED_LAYERS
        features = channels * ((space.shape[0] - side + 1) ** 2 + 1)
        self._convolution = nn.Conv2d(space.shape[2], channels, side)
        self._layers = nn.Sequential(
            nn.LayerNorm(features, elementwise_affine=False),
            nn.Linear(features, WIDTH),
            nn.LayerNorm(WIDTH, elementwise_affine=False),
            nn.ReLU(),
        )

    def forward(self, observations: Tensor) -> Any:
        places = self._convolution(observations.movedim(-1, 1)).relu()
        maxima = nn.functional.max_pool2d(places, places.shape[2:]).flatten(1)
        return self._layers(torch.cat([places.flatten(1), POOLED_WEIGHT * maxima], 1))


def build_ppo(env_id: str, seed: int, device: str) -> PPO:
    """RL Baselines3 Zoo's settings for Atari, with a higher rate and clip."""
    network = {"features_extractor_class": GridFeatures, "net_arch": [WIDTH]}
    return PPO(
        "MlpPolicy",
        make_vec_env(EnvSource(EnvConfig(id=env_id)).make, 8, seed=seed),
        learning_rate=RATE,
        n_steps=128,
        batch_size=256,
        n_epochs=4,
        clip_range=0.2,
        ent_coef=0.01,
        policy_kwargs=network | {"activation_fn": nn.ReLU},
        seed=seed,
        device=device,
    )


def score(game: str, predict: Callable[..., Any], seed: int) -> float:
    """The better of the greedy and the stochastic mean."""

    def act(observations: Any, greedy: bool) -> Any:
        return predict(observations, deterministic=greedy)[0]

    actors = (partial(act, greedy=greedy) for greedy in (True, False))
    return max(mean_return(f"MinAtar/{game}-v1", each, GAMES[game], seed) for each in actors)


def ours(game: str, seed: int, device: str, seconds: float) -> list[float]:
    agent = make_agent(f"env=MinAtar/{game}-v1", f"seed={seed}", f"device={device}")
    left = _countdown(device, seconds)
    agent.learn(math.inf, lambda *_: left() > 0)
    return [agent.env_steps, score(game, agent.policy.predict, seed)]


def last_score(game: str, seed: int, device: str) -> float:
    agent = make_agent(f"env=MinAtar/{game}-v1", f"seed={seed}", f"device={device}")
    return score(game, agent.learn(STEPS).policy.predict, seed)


def theirs(game: str, seed: int, device: str, seconds: float) -> list[float]:
    model = build_ppo(f"MinAtar/{game}-v1", seed, device)
    left = _countdown(device, seconds)
    model.lr_schedule = lambda _: RATE * left()
    model.learn(2**40, lambda *_: left() > 0)
    return [model.num_timesteps, score(game, model.predict, seed)]


def _countdown(device: str, seconds: float) -> Callable[[], float]:
    """The share of these seconds that is left."""
    clock = time.process_time if device == "cpu" else time.perf_counter
    end = clock() + seconds
    return lambda: max(end - clock(), 0) / seconds


def race(seeds: range, device: str, seconds: float, workers: int) -> Table:
    jobs = [
        {"game": game, "seed": seed, "device": device, "seconds": seconds}
        for game in GAMES
        for seed in seeds
    ]
    results = [
        ledger.measure(f"minatar_{run.__name__}", run, jobs, workers) for run in (ours, theirs)
    ]
    means = np.hstack(results).reshape(len(GAMES), len(seeds), -1).mean(1)
    rows: list[list[Cell]] = [
        [game, f"{a:.1f} ({n:,.0f})", f"{b:.1f} ({m:,.0f})"]
        for game, (n, a, m, b) in zip(GAMES, means, strict=True)
    ]
    timed = (f"{name} after {seconds:g} s (steps)" for name in ("VR-CPI", "SB3 PPO"))
    return Table([f"game, seeds: {len(seeds)}", *timed], rows)


def last_scores(seeds: range, device: str, workers: int) -> Table:
    jobs = [{"game": game, "seed": seed, "device": device} for game in TO_THE_END for seed in seeds]
    scores = np.reshape(ledger.measure("minatar_last", last_score, jobs, workers), (-1, len(seeds)))
    rows: list[list[Cell]] = [
        [game, f"{each.mean():.1f}", ", ".join(f"{x:.1f}" for x in each)]
        for game, each in zip(TO_THE_END, scores, strict=True)
    ]
    return Table(["game", f"mean after {STEPS:,} steps", "each seed"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["race", "scores"])
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    arguments = parser.parse_args()
    seeds, device = range(FIRST_SEED, FIRST_SEED + arguments.seeds), arguments.device
    if arguments.what == "race":
        name, table = f"minatar {device}", race(seeds, device, arguments.seconds, arguments.workers)
    else:
        name, table = "minatar scores", last_scores(seeds, device, arguments.workers)
    ledger.publish("images.md", name, table.markdown())


if __name__ == "__main__":
    main()
