"""A vector environment, which steps all its environments at once and resets them itself.

So an episode can begin only where one has just begun, or everywhere when none is running. An
environment without a wanted episode takes legal steps that nobody sees. Only the reset of all has a
seed, so episodes are restored by playing every step since, and that stretch is kept short.
"""

import zlib
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import Any

import numpy as np
import torch
from gymnasium.vector import AutoresetMode

from vrcpi_torch.actions.catalogue import kind_of
from vrcpi_torch.actions.factored import Factored
from vrcpi_torch.arrays import Array
from vrcpi_torch.envs import gate, inspection, layout, masks
from vrcpi_torch.envs.backends.base import Backend, Findings, Outcome
from vrcpi_torch.envs.batches import Batch
from vrcpi_torch.envs.carried import METHODS, Carried, Carrier
from vrcpi_torch.envs.gate import Misfit
from vrcpi_torch.envs.observations import copy_leaves
from vrcpi_torch.envs.source import EnvSource
from vrcpi_torch.envs.spaces import Spaces
from vrcpi_torch.errors import UsageError

PARTS = ("a reward", "a terminated flag", "a truncated flag")
STRETCH = 8  # times the longest episode: then the running ones are awaited, and all are reset


class BatchBackend(Backend):
    _checks: list[int]  # of what the reset of all gave, and each step since

    def __init__(self, source: EnvSource, env: Any, seed: int) -> None:
        self._source, self.envs = source, [env]
        with ExitStack() as on_error:
            on_error.callback(self.close)
            self._batch = batch = Batch.of(env)
            self.count, task = batch.count, batch.task_name()
            self._refuse_unfit(task)
            inner = inspection.members(batch.core)[1:]
            self._carrier = Carrier(x for each in (env, *inner) for x in inspection.layers(each))
            try:
                with self._carrier.unchanged():
                    spaces = self._look(seed)
            except Misfit as misfit:
                raise misfit.blamed_on(task, "at step 0, in its first reset") from None
            on_error.pop_all()
        limit, drifting = inspection.own_time_limit(env), inspection.drifting_wrapper(env)
        self._remote_signs = [n for n in inspection.SIGNS if batch.remote and batch.offers(n)]
        if batch.remote and batch.offers("_max_episode_steps"):
            limit = max(batch.each("_max_episode_steps"))
        if batch.remote and batch.offers("update_running_mean"):
            drifting = "A wrapper" if any(batch.each("update_running_mean")) else drifting
        self.found = Findings(
            task, spaces, limit, layout.left_out(batch.observation_space), drifting
        )
        self._forget(seed)

    def adopt(self, spaces: Spaces) -> None:
        self._spaces = spaces

    def free(self, running: Array) -> Array:
        if not running.any():
            return ~running
        idle = ~(running | self._ended)
        stranded = np.count_nonzero(self._ages[idle])
        return idle & (not stranded and len(self._checks) <= STRETCH * self._longest)

    def start_over(self) -> None:
        self._checks.clear()

    def reset(self, slots: Array, seeds: Array) -> Array:
        if not self._checks:
            self._begin(int(seeds[0]))
        return self._states[slots]

    def step(self, slots: Array, actions: Array) -> Outcome:
        everyone = self._idle_actions(len(slots) < self.count)
        everyone[slots] = actions
        return Outcome(*(column.take(slots, 0) for column in self._step(everyone)))

    def infos(self, slots: Array) -> list[dict[str, Any]]:
        last = self._last_infos
        return [last[slot] if slot in last else self._batch.info(slot) for slot in slots.tolist()]

    def place(self, row: int) -> str:
        steps = len(self._checks)
        return f"environment {row}, {f'step {steps} after ' * bool(steps)}reset(seed={self._seed})"

    def carried(self) -> list[Carried]:
        played = torch.from_numpy(np.array(self._played, np.uint8))
        stretch = {"seed": self._seed, "played": played, "checks": list(self._checks)}
        return [self._carrier.carried() | stretch]

    def carry(self, slots: Array, states: Sequence[Any]) -> None:
        self._carrier.load(states[0])

    def replay(self, carried: Carried) -> bool:
        """Repeat a stretch for as long as it comes out the same, and say whether all of it did."""
        kind, checks = self._spaces.actions, carried["checks"]
        self._carrier.load(carried["at_reset"])
        self._begin(carried["seed"])
        played = np.frombuffer(carried["played"].numpy().tobytes(), kind.dtype)
        for step, actions in enumerate(played.reshape(-1, self.count, *kind.shape)):
            if self._checks[step : step + 1] != checks[step : step + 1]:
                return False
            self._step(actions.copy())
        return bool(self._checks == checks)

    def signs(self) -> dict[Any, Any]:
        remote = {name: self._batch.each(name) for name in self._remote_signs}
        return super().signs() | {(-1, k): inspection.sign(v[0]) for k, v in remote.items()}

    def close(self) -> None:
        self.closed = True
        if not self._source.held and hasattr(self.envs[0], "close"):
            self.envs[0].close()

    def _refuse_unfit(self, task: str) -> None:
        if self._source.config.wrappers or self._source.restarts:
            raise UsageError(
                f"{task} is a vector environment, which takes neither env.wrappers nor restarts. "
                "Build them into it, or give a function that makes one environment."
            )
        if self._batch.remote and all(map(self._batch.offers, METHODS)):
            raise UsageError(
                f"The state_dict of {task} cannot be restored in a vector environment's processes. "
                "Give a function that makes one environment, and set env.backend=subprocess."
            )

    def _look(self, seed: int) -> Spaces:
        batch, config = self._batch, self._source.config
        leaves = layout.leaves_of(batch.observation_space)
        seen = self._all(copy_leaves(leaves, batch.reset(seed)))
        inside, entries = [seen[i] for i in masks.mask_leaves(leaves)], 0
        elsewhere = bool(inside) or batch.masks(None) is not None
        self._mask_attribute = masks.mask_attribute(batch, elsewhere)
        beside = batch.masks(self._mask_attribute)
        with suppress(Misfit, IndexError):  # masks in parts are for actions in parts
            entries = gate.numbers(inside[0] if beside is None else beside, "").size // self.count
        actions = kind_of(batch.action_space, config.grid, entries * config.masks)
        return Spaces.of(layout.fitted(leaves, seen), actions, config.masks, beside is not None)

    def _forget(self, seed: int) -> None:
        self._seed, self._played, self._checks = seed, bytearray(), []
        self._ages, self._longest = np.zeros(self.count, np.int64), 0
        self._ended = np.zeros(self.count, bool)  # and is reset by the next step
        self._last_infos: dict[int, dict[str, Any]] = {}

    def _begin(self, seed: int) -> None:
        self._forget(seed)
        self._carrier.note_reset()
        self._states = self._pack(self._batch.reset(seed), self._ended)
        self._checks.append(zlib.crc32(self._states.data))

    def _step(self, actions: Array) -> Outcome:
        batch, mode = self._batch, self._batch.mode
        observations, *results = batch.step(self._spaces.actions, actions)
        rewards, *flags = self._all(
            [gate.numbers(*pair) for pair in zip(results, PARTS, strict=True)]
        )
        rewards = gate.read_rewards(rewards)
        terminated, truncated = map(gate.read_flags, flags, PARTS[1:], strict=False)
        ended, self._last_infos = terminated | truncated, {}
        batch.require_mode(ended, self._ended)
        same_step = mode is AutoresetMode.SAME_STEP
        successors = states = self._pack(observations, terminated & (not same_step))
        if same_step and ended.any():
            successors = self._with_endings(states, ended, terminated)
        elif mode is AutoresetMode.DISABLED and ended.any():
            states = self._restarted(states, ended)
        self._ages = (self._ages + 1) * ~self._ended
        self._longest = max(self._longest, int(self._ages.max()))
        self._ages[ended] = 0
        self._states, self._ended = states, ended & (mode is AutoresetMode.NEXT_STEP)
        self._played += actions.tobytes()
        self._checks.append(zlib.crc32(rewards.tobytes(), zlib.crc32(states.data)))
        return Outcome(successors, rewards, terminated, truncated)

    def _with_endings(self, states: Array, ended: Array, terminated: Array) -> Array:
        """The states, but with the last of each episode that has ended."""
        spaces, rows = self._spaces, np.flatnonzero(ended)
        seen, given, lost = [], [], np.zeros(self.count, bool)
        for row in rows.tolist():
            observation, info = self._batch.ending(row)
            seen.append(copy_leaves(spaces.format.leaves, observation, row))
            self._last_infos[row], key = info, masks.name_among(info)
            lost[row] = spaces.needs_masks and not (key or terminated[row])
            wanted = key and spaces.needs_masks and not terminated[row]
            given.append(masks.flat_mask(spaces.actions, info[key or ""], row) if wanted else None)
        successors, batch = states.copy(), list(zip(*seen, strict=True))
        try:
            unread = (terminated | lost)[rows]
            successors[rows] = spaces.pack(batch, given if spaces.needs_masks else None, unread)
        except Misfit as misfit:
            misfit.row = int(rows[misfit.row])
            raise
        if lost.any():  # the method tells of the next episode, so the mask before stands in
            spaces.format.legal(successors)[lost] = spaces.format.legal(self._states)[lost]
        return successors

    def _restarted(self, states: Array, ended: Array) -> Array:
        self._last_infos = {row: self._batch.info(row) for row in range(self.count)}
        starts = self._pack(self._batch.reset_only(ended), ~ended)
        format = self._spaces.format
        pairs = zip(format.leaves, format.unpack(starts), format.unpack(states), strict=False)
        if any((new != old)[~ended].any() for _, new, old in pairs):
            expected = "without autoreset, reset must leave alone what reset_mask leaves out"
            raise Misfit("new observations for all", expected)
        return np.where(ended[:, None], starts, states)

    def _pack(self, observations: Any, unread: Array) -> Array:
        """The masks of the `unread` rows are not looked at."""
        spaces, given = self._spaces, None
        if spaces.needs_masks:
            given = self._batch.masks(self._mask_attribute)
            given = masks.batched_masks(spaces.actions, given, unread)
        return spaces.pack(
            self._all(copy_leaves(spaces.format.leaves, observations)), given, unread
        )

    def _all(self, arrays: list[Array]) -> list[Array]:
        for array in arrays:
            if array.shape[:1] != (self.count,):
                expected = f"its first axis must be that of the {self.count} environments"
                raise Misfit(f"an array of shape {array.shape}", expected)
        return arrays

    def _idle_actions(self, needed: bool) -> Array:
        """On each axis, the first legal choice."""
        kind, format = self._spaces.actions, self._spaces.format
        actions = np.zeros((self.count, *kind.shape), kind.dtype)
        if needed and format.masked:
            starts = kind.starts[1:].tolist() if isinstance(kind, Factored) else []
            for axis, legal in enumerate(np.split(format.legal(self._states), starts, 1)):
                actions.reshape(self.count, -1)[:, axis] = legal.argmax(1)
        return actions
