"""Vector environments in their two dialects, Gymnasium's and Stable-Baselines3's, read as one."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from gymnasium.vector import AutoresetMode, VectorEnv

from vrcpi_torch.actions.base import ActionKind
from vrcpi_torch.arrays import Array
from vrcpi_torch.envs import gate, inspection
from vrcpi_torch.envs.gate import Misfit
from vrcpi_torch.envs.masks import NAMES, name_among
from vrcpi_torch.errors import UsageError
from vrcpi_torch.system.devices import device_of

FINAL_OBSERVATIONS = ("final_obs", "final_observation", "terminal_observation")
MODES = {mode.name.replace("_", ""): mode for mode in AutoresetMode}


def row_of(batch: Any, row: int) -> Any:
    """One environment's part of a batched `info` or observation."""
    if isinstance(batch, Mapping):
        flags = {f"_{key}" for key in batch}  # which environments have each key
        keys = (
            k for k in batch if k not in flags and (f"_{k}" not in batch or batch[f"_{k}"][row])
        )
        return {key: row_of(batch[key], row) for key in keys}
    if isinstance(batch, tuple):
        return tuple(row_of(part, row) for part in batch)
    if isinstance(batch, list) or (getattr(batch, "shape", None) and len(batch) > row):
        part = batch[row]
        return part.cpu().numpy(force=True).copy()[()] if torch.is_tensor(part) else part
    return batch


class Batch:
    """Gymnasium's `VectorEnv`, or anything with its attributes, in arrays or in tensors."""

    def __init__(self, env: Any) -> None:
        self.env, self.count = env, int(env.num_envs)
        self.core = getattr(env, "unwrapped", env)
        self.observation_space, self.action_space, self.mode = self._described()
        self._info: Any = {}
        self._device: torch.device | None = None  # of its tensors

    @staticmethod
    def of(env: Any) -> Batch:
        return Sb3Batch(env) if hasattr(env, "env_method") else Batch(env)

    def reset(self, seed: int) -> Any:
        observations = self._unpacked(self.env.reset(seed=seed), gate.RESET, "reset")[0]
        self._device = device_of(observations)
        return observations

    def reset_only(self, rows: Array) -> Any:
        mask = self._sent(rows.copy())
        return self._unpacked(self.env.reset(options={"reset_mask": mask}), gate.RESET, "reset")[0]

    def step(self, kind: ActionKind, actions: Array) -> list[Any]:
        """The observations, the rewards, `terminated` and `truncated`."""
        return self._unpacked(self.env.step(self._sent(kind.batch(actions))), gate.STEP, "step")

    def masks(self, attribute: str | None) -> Any:
        """Those of the latest observations, from this attribute or else from `info`, or None."""
        if attribute:
            return self.get_wrapper_attr(attribute)
        if isinstance(self._info, Mapping):
            return self._info.get(name_among(self._info))
        found = [info.get(name_among(info)) for info in self._latest_infos()]
        return None if all(mask is None for mask in found) else found

    def has_wrapper_attr(self, name: str) -> bool:
        return hasattr(self.env, name) or hasattr(self.core, name) or self.offers(name)

    def get_wrapper_attr(self, name: str) -> Any:
        """Its own, or a list of its single environments'. A method is called."""
        for layer in (self.env, self.core):
            if hasattr(layer, name):
                return _called(getattr(layer, name))
        values = self.each(name)
        return None if values[0] is None else values

    def info(self, row: int) -> dict[str, Any]:
        return dict(row_of(self._info, row)) if self._info else {}

    def ending(self, row: int) -> tuple[Any, dict[str, Any]]:
        """The last observation and `info` of an episode that the latest step ended and reset."""
        info = self.info(row)
        finals = [info.pop(name) for name in FINAL_OBSERVATIONS if name in info]
        if not finals:
            expected = "a step that resets must put the episode's last observation there"
            raise Misfit("no info['final_obs']", expected, row)
        return finals[0], self._last_info(info)

    def require_mode(self, ended: Array, resetting: Array) -> None:
        """A wrong `autoreset_mode` would join one episode to the next."""
        expected = f"its metadata['autoreset_mode'] is {self.mode.value}"
        if (ended & resetting).any():
            raise Misfit("an episode's end twice", expected, int((ended & resetting).argmax()))
        has_final = isinstance(self._info, Mapping) and self._info.keys() & FINAL_OBSERVATIONS
        if has_final and self.mode is not AutoresetMode.SAME_STEP:
            raise Misfit("info['final_obs']", expected, int(ended.argmax()))

    # The single environments inside it, if it is made of any.

    def offers(self, name: str) -> bool:
        return hasattr(self.core, "call") and all(self.core.call("has_wrapper_attr", name))

    def each(self, name: str) -> list[Any]:
        return list(self.core.call(name))

    @property
    def remote(self) -> bool:
        """Whether they run in other processes."""
        return not inspection.members(self.core) and self.offers("np_random")

    def task_name(self) -> str:
        if self.remote and not getattr(self.core, "spec", None):
            for name in re.findall(r"<([^<> ]+)", self.each("__str__")[0])[-1:]:
                return str(name)
        return inspection.task_name(self.env)

    def _described(self) -> tuple[Any, Any, AutoresetMode]:
        env = self.env
        for name in ("single_observation_space", "single_action_space"):
            if not hasattr(env, name):
                raise UsageError(
                    f"{type(env).__name__} has num_envs but no {name}. Give it the Gymnasium "
                    "spaces of one environment, as a VectorEnv has."
                )
        default = AutoresetMode.NEXT_STEP if isinstance(self.core, VectorEnv) else None
        mode = getattr(env, "metadata", {}).get("autoreset_mode", default)
        name = str(getattr(mode, "name", mode)).upper().replace("_", "")
        if name not in MODES:
            raise UsageError(
                f"{type(env).__name__} does not say when it resets. Set its "
                "metadata['autoreset_mode'] to 'SameStep', 'NextStep' or 'Disabled'."
            )
        return env.single_observation_space, env.single_action_space, MODES[name]

    def _unpacked(self, result: Any, names: tuple[str, ...], function: str) -> list[Any]:
        """Without `info`, which is kept. It may be a list, with a dict for each environment."""
        listed = isinstance(result, tuple) and len(result) == len(names)
        if not (listed and isinstance(result[-1], list)):
            result = gate.unpacked(result, names, function)
        *parts, self._info = result
        return list(parts)

    def _latest_infos(self) -> list[Any]:
        return list(self._info)

    def _last_info(self, info: dict[str, Any]) -> dict[str, Any]:
        """Beside `final_info` stands the next episode's first."""
        return dict(info.get("final_info", {k: v for k, v in info.items() if k not in NAMES}))

    def _sent(self, value: Any) -> Any:
        if self._device is None:
            return value
        if isinstance(value, dict):
            return {key: self._sent(part) for key, part in value.items()}
        if isinstance(value, tuple):
            return tuple(map(self._sent, value))
        return torch.tensor(value, device=self._device)


class Sb3Batch(Batch):
    """A `VecEnv`, which resets in the step that ends an episode."""

    def reset(self, seed: int) -> Any:
        self.env.seed(seed)
        observations = self.env.reset()
        self._info, self._ended = list(self.core.reset_infos), np.ones(self.count, bool)
        return observations

    def step(self, kind: ActionKind, actions: Array) -> list[Any]:
        batch = kind.batch(actions)
        result = self.env.step(batch if isinstance(batch, np.ndarray) else kind.elements(actions))
        observations, rewards, ended, infos = result
        self._info = list(infos)
        cut = np.array([bool(info.get("TimeLimit.truncated")) for info in self._info])
        self._ended = ended = np.asarray(ended, bool)
        return [observations, rewards, ended & ~cut, ended & cut]

    def offers(self, name: str) -> bool:
        return bool(self.env.has_attr(name))

    def each(self, name: str) -> list[Any]:
        if name in (NAMES[0], "__str__"):  # or a method would bring its environment along
            return list(self.env.env_method(name))
        return list(map(_called, self.env.get_attr(name)))

    def _described(self) -> tuple[Any, Any, AutoresetMode]:
        return self.env.observation_space, self.env.action_space, AutoresetMode.SAME_STEP

    def _latest_infos(self) -> list[Any]:
        rows = zip(self._ended, self.core.reset_infos, self._info, strict=True)
        return [first if ended else info for ended, first, info in rows]

    def _last_info(self, info: dict[str, Any]) -> dict[str, Any]:
        return info


def _called(value: Any) -> Any:
    return value() if callable(value) else value
