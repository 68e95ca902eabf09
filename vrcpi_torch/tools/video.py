"""Watching a policy: in a window, or as a GIF, which needs no display."""

import io
from collections.abc import Generator
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

import gymnasium
import numpy as np
from PIL import Image

from vrcpi_torch.envs.source import Env, EnvSource
from vrcpi_torch.envs.vector import Environments, Quota
from vrcpi_torch.errors import UsageError
from vrcpi_torch.policy import Policy
from vrcpi_torch.system.imports import missing_extra

LONGEST_CLIP = 1000  # steps
LARGEST_SIDE = 400  # pixels
FASTEST_RATE = 25  # frames a second; players slow faster GIFs down


class Clip(NamedTuple):
    gif: bytes
    width: int
    height: int


def show(policy: Policy, source: EnvSource, greedy: bool, seed: int) -> None:
    """One episode in the environment's own window."""
    for _ in _play(policy, source, "human", greedy, seed):
        pass


def record(policy: Policy, source: EnvSource, greedy: bool, seed: int) -> Clip:
    """One episode, or its first `LONGEST_CLIP` steps."""
    frames = []
    with closing(_play(policy, source, "rgb_array", greedy, seed)) as episode:
        for step, env in zip(range(LONGEST_CLIP), episode, strict=False):
            rate = env.metadata.get("render_fps") or FASTEST_RATE
            stride = -(-rate // FASTEST_RATE)
            if step % stride == 0:
                frames.append(Image.fromarray(np.asarray(env.render())))
                frames[-1].thumbnail((LARGEST_SIDE, LARGEST_SIDE))
    file, milliseconds = io.BytesIO(), 1000 * stride / rate
    frames[0].save(
        file, "GIF", save_all=True, append_images=frames[1:], duration=milliseconds, loop=0
    )
    return Clip(file.getvalue(), *frames[0].size)


def require_renderer(source: EnvSource, mode: str = "rgb_array") -> None:
    with closing(source.make()) as env:
        if mode not in env.metadata.get("render_modes", ()):
            raise UsageError(f"{source.name} cannot be watched: it has no render mode {mode!r}.")
    try:
        with closing(source.make(render_mode="rgb_array")) as env:
            env.reset(seed=0)
            env.render()
    except gymnasium.error.DependencyNotInstalled:
        raise missing_extra("video", f"Watching {source.name}") from None


def _play(
    policy: Policy, source: EnvSource, mode: str, greedy: bool, seed: int
) -> Generator[Env, None, None]:
    """Yields the environment in each state of one episode."""
    env, rng = source.make(render_mode=mode), np.random.default_rng(seed)
    config = replace(source.without_restarts().config, wrappers=[], backend="local")
    with closing(Environments(EnvSource(config, lambda: env), 1, rng)) as envs:
        quota = Quota(envs, 1)
        while len(slots := quota.running()):
            yield env
            envs.step(slots, policy.choose(policy.format.decode(envs.states), greedy, rng))
        yield env
