"""From settings to a learner: the one place where its parts are built and handed to each other."""

from contextlib import ExitStack, closing
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from vrcpi_torch.actions.factored import Factored
from vrcpi_torch.algorithm import Algorithm
from vrcpi_torch.config import Config, CriticConfig, TreeConfig
from vrcpi_torch.config.by_space import (
    AXES,
    CATEGORIES,
    FEW_REALS,
    IMAGES,
    MANY_REALS,
    REALS,
    SPACE_DEFAULTS,
)
from vrcpi_torch.data.states import UserEncoder
from vrcpi_torch.envs.atari import with_atari_preset
from vrcpi_torch.envs.source import EnvSource
from vrcpi_torch.envs.spaces import Spaces
from vrcpi_torch.envs.vector import Environments
from vrcpi_torch.estimators.catalogue import build_estimator
from vrcpi_torch.exploration.explorer import oracle_settings
from vrcpi_torch.networks.placement import choose_device
from vrcpi_torch.oracles.base import Oracle
from vrcpi_torch.oracles.catalogue import build_oracle, config_for
from vrcpi_torch.starts.head_start import give_head_start, saved_policy
from vrcpi_torch.system.imports import require_extra
from vrcpi_torch.system.threads import torch_threads

SHORTEST_BLOCK = 8


class Learner(NamedTuple):
    config: Config  # as the run saves it
    envs: Environments
    algorithm: Algorithm
    device: torch.device


def suited(config: Config, spaces: Spaces) -> Config:
    """With the defaults for these spaces."""
    traits = [IMAGES] if spaces.format.images else []
    if isinstance(kind := spaces.actions, Factored):
        if kind.layout.reals > FEW_REALS and not spaces.format.images:  # images set γ themselves
            traits.append(MANY_REALS)
        else:
            traits.append(REALS if kind.layout.reals else AXES)
    elif not spaces.format.reals:
        traits.append(CATEGORIES)
    return config.with_defaults(SPACE_DEFAULTS[" and ".join(traits)]) if traits else config


def suited_to_its_task(config: Config) -> Config:
    """With the defaults for the spaces of `env.id`, if it has one."""
    if config.env.id is None:
        return config
    with closing(Environments(EnvSource(config.env), 1, np.random.default_rng(0))) as envs:
        return suited(config, envs.spaces)


def counted(config: Config, count: int) -> Config:
    """With the count of the user's own object. A block keeps its number of steps in all, where
    there are fewer environments, or where the spaces have chosen it."""
    if count == config.env.count:
        return config
    chosen = "estimator.block" in config.defaults
    if isinstance(config.estimator, CriticConfig) and (chosen or count < config.env.count):
        block = max(config.estimator.block * config.env.count // count, SHORTEST_BLOCK)
        config = config.with_defaults({**config.defaults, "estimator.block": block})
    return replace(config, env=replace(config.env, count=count))


def _opened(
    source: EnvSource, config: Config, rng: np.random.Generator, spaces: Spaces | None
) -> Environments:
    """They are opened twice if their spaces ask for another number of them."""
    envs = Environments(source, config.env.count, deepcopy(rng), spaces, config.memory)
    wanted = suited(config, envs.spaces).env
    if source.held or wanted.count == config.env.count or envs.count != config.env.count:
        return envs
    envs.close()
    return Environments(replace(source, config=wanted), wanted.count, rng, envs.spaces)


def assemble(
    source: EnvSource,
    config: Config,
    own_oracle: type[Oracle] | None,
    own_encoder: UserEncoder | None,
    spaces: Spaces | None,
) -> Learner:
    """`spaces` are a stored run's, which the environment must fit."""
    if own_oracle:
        config = replace(config, oracle=config_for(own_oracle, config.oracle))
    if isinstance(config.oracle, TreeConfig):
        require_extra("sklearn", "tree", "oracle=tree")
    config = replace(config, env=source.config)
    config = with_atari_preset(config) if spaces is None else config
    source = replace(source, config=config.env)  # with what the oracle implies
    saved = saved_policy(config, own_oracle, own_encoder) if spaces is None else None
    streams = np.random.default_rng(config.seed).spawn(5)
    for_envs, for_estimator, for_oracle, for_loop, for_start = streams
    envs = _opened(source, config, for_envs, spaces)
    with ExitStack() as on_error:
        on_error.callback(envs.close)
        config = counted(suited(config, envs.spaces), envs.count)
        format = envs.spaces.format.read_by(own_encoder or config.encoder)
        device = choose_device(config, format)
        format = format.on(device)
        explorers = partial(build_oracle, oracle_settings(config.oracle), format)
        algorithm = Algorithm(
            config.algo,
            build_estimator(config.estimator, config.algo, envs, format, explorers, for_estimator),
            build_oracle(config.oracle, format, for_oracle, own_oracle),
            for_loop,
        )
        if spaces is None and (saved or config.data):
            build = partial(build_oracle, format=format, rng=for_start, own=own_oracle)
            with torch_threads(config.threads):
                give_head_start(algorithm, config, saved, build, for_start)
        on_error.pop_all()
    return Learner(config, envs, algorithm, device)
