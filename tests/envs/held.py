"""Vector environments of every kind, made of the same single ones."""

import gymnasium as gym
import numpy as np
import torch
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecMonitor
from torch.utils._pytree import tree_map


class Tensors:
    """No subclass of anything. It takes and gives only tensors, on its device."""

    def __init__(self, makers, device="cpu"):
        self._device = device
        self._inner = inner = SyncVectorEnv(makers, autoreset_mode=AutoresetMode.DISABLED)
        self.num_envs, self.metadata = inner.num_envs, {"autoreset_mode": "SameStep"}
        self.single_observation_space = inner.single_observation_space
        self.single_action_space = inner.single_action_space
        self.close = inner.close

    def reset(self, *, seed):
        return tree_map(self._given, self._inner.reset(seed=seed))

    def step(self, actions):
        last, *results, info = self._inner.step(tree_map(self._taken, actions))
        ended, observations, info = results[1] | results[2], last, {**info, "final_info": info}
        if ended.any():
            observations, first = self._inner.reset(options={"reset_mask": ended})
            if "action_mask" in first:
                masks = first["action_mask"], info["action_mask"]
                info["action_mask"] = np.where(ended[:, None], *masks)
        return tree_map(self._given, (observations, *results, info | {"final_obs": last}))

    def _given(self, array):
        return torch.as_tensor(array, device=self._device)

    def _taken(self, tensor):
        assert tensor.device.type == self._device
        return tensor.cpu().numpy()


def in_mode(mode):
    return lambda makers: SyncVectorEnv(makers, autoreset_mode=mode)


HERE = {
    **{mode.name.lower(): in_mode(mode) for mode in AutoresetMode},
    "sb3": lambda makers: VecMonitor(DummyVecEnv(makers)),
    "tensors": Tensors,
}
ELSEWHERE = {
    "async": lambda makers: AsyncVectorEnv(makers, context="fork"),
    "sb3 processes": lambda makers: SubprocVecEnv(makers, "fork"),
}


def vector(kind, make, count=3):
    return (HERE | ELSEWHERE)[kind]([make] * count)


def cart_poles(kind, count=3, limit=15):
    if kind == "native":
        return gym.make_vec("CartPole-v1", count, max_episode_steps=limit)
    return vector(kind, lambda: gym.make("CartPole-v1", max_episode_steps=limit), count)
