"""Scores on MinAtar after 500,000 steps, against Stable-Baselines3's PPO with a like network."""

import argparse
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

GAMES = ("Breakout", "Asterix", "SpaceInvaders")
METHODS = ("VR-CPI", "SB3 PPO")
FIRST_SEED = 400
STEPS = 500_000
EPISODES = 100
WIDTH = 64


class GridFeatures(BaseFeaturesExtractor):
    """VR-CPI's pooled stem and first layer, as a torch module."""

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
        places = self._convolution(observations.movedim(-1, 1)).relu().flatten(2)
        return self._layers(torch.cat([places.flatten(1), POOLED_WEIGHT * places.amax(2)], 1))


def build_ppo(env_id: str, seed: int, device: str) -> PPO:
    """RL Baselines3 Zoo's settings for Atari, with a higher rate and clip."""
    network = {"features_extractor_class": GridFeatures, "net_arch": [WIDTH]}
    return PPO(
        "MlpPolicy",
        make_vec_env(EnvSource(EnvConfig(id=env_id)).make, 8, seed=seed),
        learning_rate=lambda left: 2e-3 * left,
        n_steps=128,
        batch_size=256,
        n_epochs=4,
        clip_range=0.2,
        ent_coef=0.01,
        policy_kwargs=network | {"activation_fn": nn.ReLU},
        seed=seed,
        device=device,
    )


def run(method: str, game: str, seed: int, device: str) -> tuple[float, float]:
    """The better of the last policy's greedy and stochastic scores, and the seconds to learn."""
    torch.set_num_threads(1)
    env_id = f"MinAtar/{game}-v1"
    learn: Callable[[int], object]
    predict: Callable[..., Any]
    if method == METHODS[0]:
        agent = make_agent(f"env={env_id}", f"seed={seed}", f"device={device}")
        learn, predict = agent.learn, agent.policy.predict
    else:
        model = build_ppo(env_id, seed, device)
        learn, predict = model.learn, model.predict
    clock = time.process_time if device == "cpu" else time.perf_counter
    start = clock()
    learn(STEPS)
    seconds = clock() - start

    def act(observations: Any, greedy: bool) -> Any:
        return predict(observations, deterministic=greedy)[0]

    scores = (mean_return(env_id, partial(act, greedy=g), EPISODES, seed) for g in (True, False))
    return max(scores), seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--methods", nargs="+", default=METHODS, choices=METHODS)
    arguments = parser.parse_args()
    jobs = [
        {"method": method, "game": game, "seed": seed, "device": arguments.device}
        for game in GAMES
        for method in arguments.methods
        for seed in range(FIRST_SEED, FIRST_SEED + arguments.seeds)
    ]
    results = ledger.measure("minatar", run, jobs, arguments.workers)
    if tuple(arguments.methods) == METHODS:
        table = score_table(np.reshape(results, (len(GAMES), len(METHODS), arguments.seeds, 2)))
        ledger.publish("benchmarks.md", f"minatar {arguments.device}", table.markdown())


def score_table(results: Any) -> Table:
    rows: list[list[Cell]] = []
    for game, (ours, theirs) in zip(GAMES, results, strict=True):
        cells = [
            f"{runs[:, 0].mean():.1f} ({', '.join(f'{score:.1f}' for score in runs[:, 0])})"
            for runs in (ours, theirs)
        ]
        ratio, seconds = ours[:, 0].mean() / theirs[:, 0].mean(), (ours[:, 1], theirs[:, 1])
        rows.append([game, *cells, f"{ratio:.1f}", *(round(each.mean()) for each in seconds)])
    return Table(["game", *METHODS, "ratio", *(f"seconds, {method}" for method in METHODS)], rows)


if __name__ == "__main__":
    main()
