"""The back end that runs in this process."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete

from vrcpi_torch.arrays import Array
from vrcpi_torch.envs.backends.base import Outcome
from vrcpi_torch.envs.observations import copy_leaves
from vrcpi_torch.envs.source import Env, EnvSource
from vrcpi_torch.envs.spaces import Spaces
from vrcpi_torch.errors import UsageError


class LocalBackend:
    def __init__(self, source: EnvSource, count: int, seed: int, first: Env | None = None) -> None:
        """`seed` is for a first reset, which shows whether the environment has masks."""
        self._source, self._restart = source, source.restart_function()
        first = source.make() if first is None else first
        self._envs = [first]
        self.time_limit = first.spec.max_episode_steps if first.spec else None
        _, info = first.reset(seed=seed)
        self._has_mask_method = first.has_wrapper_attr("action_masks")
        masked = source.config.masks and (self._has_mask_method or "action_mask" in info)
        self.spaces = Spaces.of(
            first.observation_space, first.action_space, masked, source.config.grid
        )
        table = self.spaces.actions.table
        self._actions = table.tolist() if isinstance(first.action_space, Discrete) else table
        self._envs += [source.make() for _ in range(count - 1)]
        if len({id(env.unwrapped) for env in self._envs}) < count:
            raise UsageError(
                f"{source.name} returned the same environment twice. Make a new one in each call, "
                "or use only one: num_envs=1."
            )

    def reset(self, slots: Array, seeds: Array) -> Array:
        seen = []
        for slot, seed in zip(slots.tolist(), seeds.tolist(), strict=True):
            env, options = self._envs[slot], self._source.config.restart_options
            start = env.reset(seed=seed, options=options) if options else env.reset(seed=seed)
            if self._restart is not None:
                start = self._restart(env, np.random.default_rng([seed, 1]))
            if not (isinstance(start, tuple) and len(start) == 2 and isinstance(start[1], dict)):
                raise UsageError("reset and restart functions must return (observation, info).")
            seen.append(self._observe(slot, *start, terminated=False))
        return self._pack(seen)

    def step(self, slots: Array, actions: Array) -> Outcome:
        seen, count = [], len(slots)
        rewards, ended, cut = np.empty(count), np.empty(count, bool), np.empty(count, bool)
        for i, (slot, index) in enumerate(zip(slots.tolist(), actions.tolist(), strict=True)):
            action = self._actions[index]
            observation, reward, terminated, cut[i], info = self._envs[slot].step(
                action if isinstance(action, int) else np.array(action)
            )
            rewards[i] = reward.item() if isinstance(reward, np.ndarray) else reward
            ended[i] = terminated
            seen.append(self._observe(slot, observation, info, terminated))
        return Outcome(self._pack(seen), rewards, ended, cut)

    def close(self) -> None:
        for env in self._envs:
            env.close()

    def _observe(
        self, slot: int, observation: Any, info: dict[str, Any], terminated: bool
    ) -> list[Array]:
        arrays = copy_leaves(self.spaces.format.leaves, observation)
        if self.spaces.format.masked:
            arrays.append(self._mask(slot, info, terminated))
        return arrays

    def _mask(self, slot: int, info: dict[str, Any], terminated: bool) -> Array:
        if terminated:  # nothing is chosen there, so an empty or missing mask is no fault
            return np.ones(len(self.spaces.actions), bool)
        if self._has_mask_method:
            mask = self._envs[slot].get_wrapper_attr("action_masks")()
        elif (mask := info.get("action_mask")) is None:
            raise UsageError(f"{self._source.name} must give info['action_mask'] at every step.")
        flat = np.hstack(mask) if isinstance(mask, tuple) else np.ravel(mask)
        return np.asarray(self.spaces.actions.joint_masks(flat[None])[0])

    def _pack(self, seen: Sequence[list[Array]]) -> Array:
        arrays = [np.array(column) for column in zip(*seen, strict=True)]
        masks = arrays.pop() if self.spaces.format.masked else None
        return self.spaces.pack(arrays, masks)
