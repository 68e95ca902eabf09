"""Watching a policy: in a window, or as a GIF, which needs no display."""

import io
import math
import warnings
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import NamedTuple

import gymnasium
import numpy as np
from PIL import Image, ImageOps

from vrcpi_torch.envs import gate
from vrcpi_torch.envs.backends.local import LocalBackend
from vrcpi_torch.envs.collector import Collector
from vrcpi_torch.envs.inspection import Env, task_name
from vrcpi_torch.envs.source import EnvSource, unwatchable
from vrcpi_torch.envs.spaces import Spaces
from vrcpi_torch.envs.vector import Environments
from vrcpi_torch.errors import UsageError
from vrcpi_torch.policy import Policy
from vrcpi_torch.system.imports import missing_extra

LONGEST_CLIP = 1000  # steps
SMALLEST_SIDE, LARGEST_SIDE = 200, 400  # pixels, of a clip's longer side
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
            stride = math.ceil(rate / FASTEST_RATE)
            if step % stride == 0:
                frames.append(_picture(env))
    file, milliseconds = io.BytesIO(), 1000 * stride / rate
    frames[0].save(
        file, "GIF", save_all=True, append_images=frames[1:], duration=milliseconds, loop=0
    )
    return Clip(file.getvalue(), *frames[0].size)


def require_renderer(source: EnvSource, mode: str = "rgb_array") -> None:
    with _watched(source, "rgb_array", np.random.default_rng(0), None) as (envs, env):
        _require_mode(env, mode)
        try:
            envs.reset(np.arange(1))
            _picture(env)
        except gymnasium.error.DependencyNotInstalled:
            raise missing_extra("video", f"Watching {envs.task}") from None


def _play(policy: Policy, source: EnvSource, mode: str, greedy: bool, seed: int) -> Generator[Env]:
    """Yields the environment after each step of one episode."""
    rng = np.random.default_rng(seed)
    with _watched(source, mode, rng, policy.spaces) as (envs, env):
        for _ in Collector(envs, policy.actor(greedy, rng)).episodes(1):
            yield env


@contextmanager
def _watched(
    source: EnvSource, mode: str, rng: np.random.Generator, spaces: Spaces | None
) -> Iterator[tuple[Environments, Env]]:
    """One environment in this process. One from a function is given its render mode afterwards."""
    config = replace(source.without_restarts().config, backend="local", workers=None)
    with warnings.catch_warnings(action="ignore"):  # Gymnasium's, of a mode that is refused below
        envs = Environments(
            EnvSource(config, source.factory, None, mode, source.held), 1, rng, spaces
        )
    with closing(envs), envs.borrowed():
        if not isinstance(envs.backend, LocalBackend):
            raise unwatchable(envs.task, mode)
        [env] = envs.backend.envs
        _require_mode(env, mode)
        before = env.unwrapped.render_mode
        try:
            if env.render_mode != mode:
                env.unwrapped.render_mode = mode
            yield envs, env
        finally:
            env.unwrapped.render_mode = before  # training may hold the same one


def _require_mode(env: Env, mode: str) -> None:
    if mode not in (env.render_mode, *env.metadata.get("render_modes", ())):
        raise unwatchable(task_name(env), mode)


def _picture(env: Env) -> Image.Image:
    """Frames may be grey or in colour, with channels first or last, and from 0 to 1 or to 255."""
    given = env.render()
    try:
        frame = np.nan_to_num(gate.numbers(given, "a frame")).squeeze()
    except gate.Misfit:
        frame = np.empty(0)
    if frame.ndim == 3 and frame.shape[2] not in (3, 4):
        frame = np.moveaxis(frame, 0, 2)
    if not frame.size or frame.ndim < 2 or frame.shape[2:] not in ((), (3,), (4,)):
        what = f"an array of shape {frame.shape}" if frame.size else gate.shown(given)
        raise UsageError(
            f"{task_name(env)} cannot be watched: render() gave {what}, not a picture. Make it "
            "with render_mode='rgb_array', and return an array of shape (height, width, 3)."
        )
    if frame.dtype.kind in "bf" and frame.max() <= 1:
        frame = frame * 255.0
    picture = Image.fromarray(frame.clip(0, 255).round().astype(np.uint8)).convert("RGB")
    picture = ImageOps.scale(
        picture, math.ceil(SMALLEST_SIDE / max(picture.size)), Image.Resampling.NEAREST
    )
    picture.thumbnail((LARGEST_SIDE, LARGEST_SIDE))
    return picture
