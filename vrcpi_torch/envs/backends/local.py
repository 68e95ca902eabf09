"""The back end that runs in this process."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from operator import length_hint
from typing import Any

import numpy as np

from vrcpi_torch.actions.catalogue import kind_of
from vrcpi_torch.arrays import Array
from vrcpi_torch.data.states import Leaf
from vrcpi_torch.envs import gate, inspection, layout, masks
from vrcpi_torch.envs.backends.base import Backend, Findings, OneCopyOnly, Outcome
from vrcpi_torch.envs.carried import Carried, Carrier
from vrcpi_torch.envs.gate import Misfit
from vrcpi_torch.envs.inspection import Env
from vrcpi_torch.envs.observations import copy_leaves
from vrcpi_torch.envs.source import SEEDS, EnvSource
from vrcpi_torch.envs.spaces import Spaces
from vrcpi_torch.errors import first_line

LOOKS = 12  # resets that show by how little float64 observations differ


class LocalBackend(Backend):
    def __init__(self, source: EnvSource, count: int, seed: int, first: Env | None = None) -> None:
        """`seed` is for a first reset, which shows the masks and the size of the observations."""
        self._source, self._restart = source, source.restart_function()
        first = source.make() if first is None else first
        self.envs: list[Env] = [first]
        self.count, self._infos = count, [dict[str, Any]()] * count
        with ExitStack() as on_error:
            on_error.callback(self.close)
            task, leaves = inspection.task_name(first), layout.leaves_of(first.observation_space)
            while len(self.envs) < count:
                self._add_copy(task)
            self._carriers = [Carrier(inspection.layers(env)) for env in self.envs]
            try:
                with self._carriers[0].unchanged():
                    spaces = self._look(leaves, seed)
            except Misfit as misfit:
                raise misfit.blamed_on(task, "at step 0, in its first reset") from None
            on_error.pop_all()
        self.found = Findings(
            task,
            spaces,
            inspection.own_time_limit(first),
            layout.left_out(first.observation_space),
            inspection.drifting_wrapper(first),
            bool(self._carriers[0]),
        )

    def adopt(self, spaces: Spaces) -> None:
        self._spaces = spaces
        self._bare = not (spaces.needs_masks or spaces.format.leaves[0].path)  # one array, no more

    def reset(self, slots: Array, seeds: Array) -> Array:
        seen, function = [], "reset" if self._restart is None else "the restart function"
        for row, (slot, seed) in enumerate(zip(slots.tolist(), seeds.tolist(), strict=True)):
            env, options = self.envs[slot], self._source.config.restart_options
            self._carriers[slot].note_reset()
            start = env.reset(seed=seed, options=options) if options else env.reset(seed=seed)
            if self._restart is not None:
                start = self._restart(env, np.random.default_rng([seed, 1]))
            observation, info = gate.unpacked(start, gate.RESET, function, row)
            seen.append(self._observe(env, observation, info, False, row))
        return self._pack(seen)

    def step(self, slots: Array, actions: Array) -> Outcome:
        seen, rewards, flags = [], [], list[bool]()
        elements = self._spaces.actions.elements(actions)
        for row, (slot, action) in enumerate(zip(slots.tolist(), elements, strict=True)):
            env = self.envs[slot]
            result = env.step(action)
            observation, reward, ended, cut, info = gate.unpacked(result, gate.STEP, "step", row)
            if type(ended) is not bool or type(cut) is not bool:
                ended = gate.read_flag(ended, "terminated", row)
                cut = gate.read_flag(cut, "truncated", row)
            flags += ended, cut
            rewards.append(reward)
            self._infos[slot] = info
            seen.append(self._observe(env, observation, info, ended, row))
        terminated, truncated = np.array(flags).reshape(-1, 2).T
        states = self._pack(seen, terminated)
        return Outcome(states, gate.read_rewards(rewards), terminated, truncated)

    def infos(self, slots: Array) -> list[dict[str, Any]]:
        return [dict(self._infos[slot]) for slot in slots]

    def carried(self) -> list[Carried]:
        return [carrier.carried() for carrier in self._carriers if carrier]

    def carry(self, slots: Array, states: Sequence[Any]) -> None:
        for slot, state in zip(slots, states, strict=True):
            self._carriers[slot].load(state)

    def close(self) -> None:
        self.closed = True
        while self.envs and not self._source.held:
            self.envs.pop().close()

    def _add_copy(self, task: str) -> None:
        try:
            env = self._source.make()
        except Exception as error:
            cause = f"{type(error).__name__}: {first_line(error)}"
            raise OneCopyOnly.because(f"{task} cannot be made once more ({cause})") from error
        if env.unwrapped is self.envs[0].unwrapped:
            self.envs = []  # it is the user's, and stays open
            raise OneCopyOnly.because(
                f"The function returned the same {task} twice. Make a new one in each call"
            )
        self.envs.append(env)

    def _look(self, leaves: list[Leaf], seed: int) -> Spaces:
        env, seen = self.envs[0], []
        for look in range(LOOKS):
            start = env.reset(seed=(seed + look) % SEEDS)
            observation, info = gate.unpacked(start, gate.RESET, "reset")
            seen.append(copy_leaves(leaves, observation))
            if all(array.dtype != np.float64 for array in seen[0]):
                break
        in_info = bool(masks.name_among(info))
        self._mask_attribute = masks.mask_attribute(env, in_info or bool(masks.mask_leaves(leaves)))
        leaves = layout.fitted(leaves, list(zip(*seen, strict=True)))
        beside = in_info or bool(self._mask_attribute)
        config, inside = self._source.config, [seen[0][i] for i in masks.mask_leaves(leaves)]
        mask = self._given_mask(env, info) if beside and config.masks else next(iter(inside), None)
        entries = mask.size if isinstance(mask, np.ndarray) else length_hint(mask)
        actions = kind_of(env.action_space, config.grid, entries if config.masks else 0)
        return Spaces.of(leaves, actions, config.masks, beside)

    def _observe(
        self, env: Env, observation: Any, info: Mapping[str, Any], terminated: bool, row: int
    ) -> list[Any]:
        """Copies of the leaves, and then of the mask if one is needed."""
        if self._bare and not info and type(observation) is np.ndarray:  # the usual case, quickly
            return [observation.copy(), None]
        leaves = copy_leaves(self._spaces.format.leaves, observation, row)
        return [*leaves, None if terminated else self._mask(env, info, row)]

    def _mask(self, env: Env, info: Mapping[str, Any], row: int) -> Array | None:
        spaces, key = self._spaces, masks.name_among(info) if info else None
        if not spaces.needs_masks:
            if key and not (spaces.format.masked or spaces.ignores_masks):
                raise Misfit(f"info[{key!r}]", "a mask must also come with every reset", row)
            return None
        if key is None and not self._mask_attribute:
            raise Misfit("no info['action_mask']", "it must come with every reset and step", row)
        return masks.flat_mask(spaces.actions, self._given_mask(env, info), row)

    def _given_mask(self, env: Env, info: Mapping[str, Any]) -> Any:
        if not self._mask_attribute:
            return info[masks.name_among(info) or ""]
        mask = env.get_wrapper_attr(self._mask_attribute)
        return mask() if callable(mask) else mask

    def _pack(self, seen: Sequence[list[Any]], terminated: Array | None = None) -> Array:
        *batch, given = zip(*seen, strict=True)
        return self._spaces.pack(batch, given if self._spaces.needs_masks else None, terminated)
