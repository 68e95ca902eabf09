"""PPO and DQN from Stable-Baselines3 and SBX, with the tuned settings of RL Baselines3 Zoo."""

import importlib
from typing import Any

import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

from benchmarks.referee import TASKS, Point, Referee

LIBRARIES = {"SB3": "stable_baselines3", "SBX": "sbx"}

# A column for each task: CartPole, Acrobot, MountainCar, LunarLander.
SETTINGS: dict[str, dict[str, tuple[Any, ...]]] = {
    "PPO": {
        "n_envs": (8, 16, 16, 16),
        "normalize": (False, True, True, False),
        "n_steps": (32, 256, 16, 1024),
        "batch_size": (256, 64, 64, 64),
        "n_epochs": (20, 4, 4, 4),
        "gamma": (0.98, 0.99, 0.99, 0.999),
        "gae_lambda": (0.8, 0.94, 0.98, 0.98),
        "ent_coef": (0.0, 0.0, 0.0, 0.01),
        "learning_rate": (lambda left: 1e-3 * left, 3e-4, 3e-4, 3e-4),
        "clip_range": (lambda left: 0.2 * left, 0.2, 0.2, 0.2),
    },
    "DQN": {
        "learning_rate": (2.3e-3, 6.3e-4, 4e-3, 6.3e-4),
        "batch_size": (64, 128, 128, 128),
        "buffer_size": (100_000, 50_000, 10_000, 50_000),
        "learning_starts": (1000, 0, 1000, 0),
        "gamma": (0.99, 0.99, 0.98, 0.99),
        "target_update_interval": (10, 250, 600, 250),
        "train_freq": (256, 4, 16, 4),
        "gradient_steps": (128, -1, 8, -1),
        "exploration_steps": (8000, 12_000, 24_000, 12_000),  # the Zoo's shares of its own budgets
        "exploration_final_eps": (0.04, 0.1, 0.07, 0.1),
    },
}


def build(peer: str, task: str, seed: int, **changes: Any) -> tuple[Any, int]:
    """The model of a peer such as "SB3 PPO", and the steps that it may take."""
    library, algorithm = peer.split()
    settings = {key: row[list(TASKS).index(task)] for key, row in SETTINGS[algorithm].items()}
    settings |= changes
    env: VecEnv = make_vec_env(TASKS[task].id, settings.pop("n_envs", 1), seed=seed)
    if settings.pop("normalize", False):
        env = VecNormalize(env, gamma=settings["gamma"])
    total = TASKS[task].budget
    if algorithm == "DQN":
        settings["exploration_fraction"] = settings.pop("exploration_steps") / total
        settings["policy_kwargs"] = {"net_arch": [256, 256]}
    kind = getattr(importlib.import_module(LIBRARIES[library]), algorithm)
    return kind("MlpPolicy", env, seed=seed, device="cpu", **settings), total


class _Watch(BaseCallback):
    """Shows the referee the policy right after each update."""

    def __init__(self, referee: Referee) -> None:
        super().__init__()
        self._referee = referee

    def _on_rollout_start(self) -> None:
        self._referee.watch(self.model.num_timesteps, self._act)

    def _on_step(self) -> bool:
        return not self._referee.solved

    def _act(self, observations: Any) -> Any:
        if scaling := self.model.get_vec_normalize_env():
            observations = scaling.normalize_obs(observations)
        return self.model.predict(observations, deterministic=True)[0]


def run(peer: str, task: str, seed: int) -> list[Point]:
    torch.set_num_threads(1)
    model, total = build(peer, task, seed)
    referee = Referee(TASKS[task])
    model.learn(total, callback=_Watch(referee))
    return referee.points
