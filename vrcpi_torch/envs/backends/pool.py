"""EnvPool as a back end. It ignores seeds at reset, so its episodes cannot be restored."""

from typing import Any

import numpy as np

from vrcpi_torch.arrays import Array
from vrcpi_torch.envs.backends.base import Outcome
from vrcpi_torch.envs.names import registered_id
from vrcpi_torch.envs.observations import copy_leaves
from vrcpi_torch.envs.source import EnvSource
from vrcpi_torch.envs.spaces import Spaces
from vrcpi_torch.errors import UsageError, suggestion
from vrcpi_torch.system.imports import require_extra


class PoolBackend:
    """An environment that has ended is always reset by name, so EnvPool's autoreset never acts."""

    def __init__(self, source: EnvSource, count: int, seed: int) -> None:
        require_extra("envpool", "envpool", "env.backend=envpool")
        import envpool

        config = source.config
        restarts = source.restart or config.restart or config.restart_options
        if config.id is None or config.wrappers or restarts:
            raise UsageError(
                "EnvPool runs only its own environments, without wrappers or restarts. Use "
                "env.backend=subprocess."
            )
        known = envpool.list_all_envs()
        name = config.id if config.id in known else registered_id(config.id)
        if name not in known:
            raise UsageError(f"EnvPool has no {name!r}. {suggestion(name, known)}")
        # One step past ours, because at its own limit EnvPool hides a termination.
        self.time_limit = config.max_steps or envpool.make_spec(name).config.max_episode_steps
        self._pool = pool = envpool.make_gymnasium(
            name,
            num_envs=count,
            num_threads=config.workers or 0,
            seed=seed % 2**30,  # it adds each environment's number, in 32 bits
            **{"max_episode_steps": min(self.time_limit + 1, 2**31 - 1)} | config.kwargs,
        )
        masked = config.masks and "action_mask" in pool.reset()[1]
        self.spaces = Spaces.of(pool.observation_space, pool.action_space, masked, config.grid)

    def reset(self, slots: Array, seeds: Array) -> Array:
        observations, info = self._pool.reset(slots.astype(np.int32))
        return self._pack(observations, info, np.zeros(len(slots), bool))

    def step(self, slots: Array, actions: Array) -> Outcome:
        observations, rewards, terminated, truncated, info = self._pool.step(
            self.spaces.actions.table[actions], slots.astype(np.int32)
        )
        states = self._pack(observations, info, terminated)
        return Outcome(states, rewards.astype(np.float64), terminated, truncated)

    def close(self) -> None:
        self._pool.close()

    def _pack(self, observations: Any, info: dict[str, Any], terminated: Array) -> Array:
        format = self.spaces.format
        masks = (info["action_mask"] != 0) | terminated[:, None] if format.masked else None
        return self.spaces.pack(copy_leaves(format.leaves, observations), masks)
