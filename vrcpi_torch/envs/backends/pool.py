"""EnvPool as a back end. It ignores seeds at reset, so its episodes cannot be restored."""

from typing import Any

import numpy as np

from vrcpi_torch.actions.catalogue import kind_of
from vrcpi_torch.arrays import Array
from vrcpi_torch.envs import layout
from vrcpi_torch.envs.backends.base import Backend, Findings, Outcome
from vrcpi_torch.envs.batches import row_of
from vrcpi_torch.envs.gate import read_rewards
from vrcpi_torch.envs.inspection import NO_LIMIT, with_arguments
from vrcpi_torch.envs.masks import name_among
from vrcpi_torch.envs.names import registered_id
from vrcpi_torch.envs.observations import copy_leaves
from vrcpi_torch.envs.source import EnvSource
from vrcpi_torch.envs.spaces import Spaces
from vrcpi_torch.errors import UsageError, first_line, suggestion
from vrcpi_torch.system.imports import require_extra


class PoolBackend(Backend):
    """An environment that has ended is always reset by name, so EnvPool's autoreset never acts."""

    def __init__(self, source: EnvSource, count: int, seed: int) -> None:
        require_extra("envpool", "envpool", "env.backend=envpool")
        import envpool

        config = source.config
        if config.id is None or config.wrappers or source.restarts:
            raise UsageError(
                "EnvPool runs only its own environments, without wrappers or restarts. Use "
                "env.backend=subprocess."
            )
        known = envpool.list_all_envs()
        name = config.id if config.id in known else registered_id(config.id)
        if name not in known:
            raise UsageError(f"EnvPool has no {name!r}. {suggestion(name, known)}")
        task, kwargs = with_arguments(name, config.kwargs, {}), dict(config.kwargs)
        own = kwargs.pop("max_episode_steps", envpool.make_spec(name).config.max_episode_steps)
        own = own if own < NO_LIMIT else 0
        self.count = count
        try:
            self._pool = pool = envpool.make_gymnasium(
                name,
                num_envs=count,
                num_threads=config.workers or 0,
                seed=seed % 2**30,  # it adds each environment's number, in 32 bits
                # One step past the limit, because at its own EnvPool hides a termination.
                max_episode_steps=min((config.max_steps or own or NO_LIMIT) + 1, NO_LIMIT),
                **kwargs,
            )
        except TypeError as error:
            raise UsageError(f"env.kwargs do not fit {name}: {first_line(error)}") from None
        self._time_limit = None if config.max_steps else own
        self._lengths = np.zeros(count, np.int64)
        observations, info = pool.reset()
        self._mask_key = name_among(info)
        leaves = layout.leaves_of(pool.observation_space)
        leaves = layout.fitted(leaves, copy_leaves(leaves, observations))
        actions = kind_of(pool.action_space, config.grid)
        spaces = Spaces.of(leaves, actions, config.masks, bool(self._mask_key))
        self.found = Findings(task, spaces, own, layout.left_out(pool.observation_space))

    def adopt(self, spaces: Spaces) -> None:
        self._spaces = spaces

    def reset(self, slots: Array, seeds: Array) -> Array:
        self._lengths[slots] = 0
        return self._pack(*self._pool.reset(slots.astype(np.int32)))

    def step(self, slots: Array, actions: Array) -> Outcome:
        observations, rewards, terminated, truncated, info = self._pool.step(
            self._spaces.actions.batch(actions), slots.astype(np.int32)
        )
        self._lengths[slots] += 1
        self._latest = slots.tolist(), info
        truncated = truncated | (self._lengths[slots] == self._time_limit)
        states = self._pack(observations, info, terminated)
        return Outcome(states, read_rewards(rewards), terminated, truncated)

    def infos(self, slots: Array) -> list[dict[str, Any]]:
        stepped, info = self._latest
        return [row_of(info, stepped.index(slot)) for slot in slots]

    def close(self) -> None:
        self.closed = True
        self._pool.close()

    def _pack(self, observations: Any, info: Any, terminated: Array | None = None) -> Array:
        spaces = self._spaces
        masks = info[self._mask_key] if spaces.needs_masks else None
        return spaces.pack(copy_leaves(spaces.format.leaves, observations), masks, terminated)
