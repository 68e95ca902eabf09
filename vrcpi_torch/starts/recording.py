"""A policy's episodes as logs."""

from collections.abc import Iterable
from contextlib import closing
from functools import reduce
from operator import getitem
from typing import Any

import numpy as np

from vrcpi_torch.arrays import Array
from vrcpi_torch.checkpoints.trust import Trust
from vrcpi_torch.data.states import Leaf
from vrcpi_torch.envs.collector import Collector, Steps
from vrcpi_torch.envs.source import EnvLike
from vrcpi_torch.envs.spaces import Spaces
from vrcpi_torch.envs.vector import Environments
from vrcpi_torch.errors import UsageError
from vrcpi_torch.policy import Policy
from vrcpi_torch.starts.files import Logs, key
from vrcpi_torch.system.files import PathLike, replacing, require_suffix
from vrcpi_torch.system.threads import torch_threads

STREAM = 4  # keeps these random numbers apart from training's and evaluation's


def record(
    policy: Policy,
    path: PathLike,
    env: EnvLike | None = None,
    episodes: int = 100,
    greedy: bool = False,
    seed: int = 0,
    trust: Trust = False,
) -> None:
    """Write some episodes to an `.npz` file, on the policy's own environment or on `env`."""
    path, source = require_suffix(path, ".npz"), policy.source(trust, env)
    if episodes < 1:
        raise UsageError(f"Cannot record {episodes} episodes. Ask for 1 or more.")
    rng, count = np.random.default_rng([seed, STREAM]), min(episodes, source.config.count)
    with (
        closing(Environments(source, count, rng, policy.spaces)) as envs,
        envs.borrowed(),
        torch_threads(policy.config.threads),
    ):
        logs: Any = logs_of(
            Collector(envs, policy.actor(greedy, rng)).episodes(episodes), envs.spaces
        )
    with replacing(path) as draft, draft.open("wb") as file:
        np.savez_compressed(file, **logs)


def logs_of(turns: Iterable[Steps], spaces: Spaces) -> Logs:
    """One episode after another, in the environment's own terms."""
    steps, format, kind = Steps.joined(list(turns)), spaces.format, spaces.actions
    order = np.argsort(steps.numbers, kind="stable")
    actions = kind.batch(steps.actions)
    logs = {key("actions", part.path): reduce(getitem, part.path, actions) for part in kind.parts}
    for prefix, states in {"": steps.states, "next_": steps.successors}.items():
        for leaf, stored in zip(format.leaves, format.unpack(states), strict=False):
            logs[key(f"{prefix}observations", leaf.path)] = _observed(leaf, stored)
        if spaces.needs_masks:
            logs[f"{prefix}action_masks"] = kind.as_given(format.legal(states))
    logs |= {"rewards": steps.rewards, "terminals": steps.terminated, "timeouts": steps.truncated}
    return {name: rows[order] for name, rows in logs.items()}


def _observed(leaf: Leaf, stored: Array) -> Array:
    origin = np.array(leaf.origin)
    values = stored.astype(origin.dtype) + origin if leaf.origin else stored
    return values.reshape(len(stored), *leaf.shape)
