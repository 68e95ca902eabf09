"""What `start_from=` and `data=` put into a new learner. Nothing reads their files afterwards."""

import warnings
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from vrcpi_torch.algorithm import Algorithm
from vrcpi_torch.arrays import Tensors
from vrcpi_torch.checkpoints import store
from vrcpi_torch.checkpoints.trust import require_trusted, user_names
from vrcpi_torch.config import Config, NeuralConfig, OracleConfig
from vrcpi_torch.critic.learner import Critic
from vrcpi_torch.data.anchor import Anchor
from vrcpi_torch.data.mixture import Mixture
from vrcpi_torch.data.states import StateFormat, UserEncoder
from vrcpi_torch.envs.collector import Collector, Steps
from vrcpi_torch.envs.spaces import Spaces
from vrcpi_torch.envs.vector import Environments
from vrcpi_torch.networks.catalogue import build_encoder
from vrcpi_torch.networks.encoder import Flat
from vrcpi_torch.oracles.base import Oracle
from vrcpi_torch.policy import Policy
from vrcpi_torch.starts.files import read_logs
from vrcpi_torch.starts.imitation import imitate
from vrcpi_torch.starts.reading import steps_in
from vrcpi_torch.starts.recording import logs_of

SHOWN_STEPS = 10_000  # that a saved policy plays, for an oracle that cannot take over its weights
# The oracle's settings that say how a policy is read, and those that only say how large it is.
SHAPING, SIZING = ("name", "layers", "options"), ("width", "depth")


class Saved(NamedTuple):
    policy: Policy
    q: dict[str, Any] | None  # the state of its critic's Q, if the file has one


def saved_policy(
    config: Config, oracle: type[Oracle] | None, encoder: UserEncoder | None
) -> Saved | None:
    """The one that `start_from` names. Classes that the new run has too need no more trust."""
    if config.start_from is None:
        return None
    record = store.served(config.start_from).record
    old, parts = Config.from_dict(record["config"]), dict.fromkeys(["oracle", "encoder"])
    require_trusted(old, config.trust or user_names(config, **parts), **parts)
    oracle = oracle if old.oracle.name == config.oracle.name else None
    policy = Policy.restored(record, oracle, encoder if old.encoder == config.encoder else None)
    estimator = record["learner"]["algorithm"]["estimator"] if "learner" in record else {}
    critic = estimator.get("critic")
    return Saved(policy, critic["q"] if critic else None)


def give_head_start(
    algorithm: Algorithm,
    config: Config,
    source: Saved | None,
    build: Callable[[OracleConfig], Oracle],
    rng: np.random.Generator,
) -> None:
    """`source` is what `start_from` names. `build` makes an oracle like the run's."""
    envs, critic = algorithm.estimator.envs, algorithm.estimator.critic
    logged = _logged(config.data, envs, config.algo.capacity) if config.data else None
    first, (saved, q) = algorithm.policy, source or (None, None)
    if saved and _agree(saved, config, envs, SHAPING):
        first = first.restored(saved.mixture.as_first().state_dict())
    if saved and not _agree(saved, config, envs, SHAPING + SIZING):
        first = _joined(first, imitate(_shown(saved, envs, rng), config.oracle, build, rng).policy)
    if logged and not saved:
        copy = imitate(logged, config.oracle, build, rng)
        if copy.foretells:
            first = _joined(first, copy.policy)
        else:
            warnings.warn(
                f"The actions in {config.data} look random, so the run does not imitate them.",
                stacklevel=2,
            )
    if first.components:
        inherits = saved and not logged and _agree(saved, config, envs, ()) and _fits(q, critic)
        algorithm.begin_with(
            first, Anchor(first, from_logs=not saved, critic=q if inherits else None)
        )
    if logged and critic:
        _feed(critic, logged, first, envs.count)


def _logged(name: str, envs: Environments, capacity: int) -> Steps:
    logs = read_logs(name)
    steps = steps_in(logs, name, envs.spaces, capacity)
    if len(steps.times) == capacity < (given := len(logs["rewards"])):
        warnings.warn(
            f"{name} has {given:,} steps, and the last {capacity:,} are used. For more, raise "
            "algo.capacity.",
            stacklevel=2,
        )
    return steps


def _agree(saved: Policy, config: Config, envs: Environments, settings: tuple[str, ...]) -> bool:
    """Whether it reads and gives the same numbers as the run's policies, and has these settings."""

    def traits(spaces: Spaces, config: Config) -> list[object]:
        encoder, oracle = config.encoder, config.oracle.to_dict()
        leaves = [(x, x.radix, x.origin, encoder and x.box) for x in spaces.format.leaves]
        reading = [leaves, config.memory, encoder, _stem(spaces.format, config)]
        return [*reading, spaces.actions, *map(oracle.get, settings)]

    return traits(saved.spaces, saved.config) == traits(envs.spaces, config)


def _stem(format: StateFormat, config: Config) -> object:
    """The oracle's convolutions and what they read, or None if it has none."""
    if config.encoder or not isinstance(oracle := config.oracle, NeuralConfig):
        return None
    flat = isinstance(build_encoder(format, oracle, np.random.default_rng(0)), Flat)
    return None if flat else (oracle.stem, format.images)


def _fits(q: dict[str, Any] | None, critic: Critic | None) -> bool:
    if q is None or critic is None:
        return False
    old, new = q["optimiser"]["parameters"], critic.q.optimiser.parameters
    return old.keys() == new.keys() and all(old[name].shape == new[name].shape for name in new)


def _shown(saved: Policy, envs: Environments, rng: np.random.Generator) -> Steps:
    """Its steps in the run's environment. They go through logs, which know no grid or memory."""
    source = replace(envs.source, config=replace(envs.source.config, grid=saved.config.env.grid))
    with closing(Environments(source, envs.count, rng, saved.spaces)) as stage, stage.borrowed():
        turns = Collector(stage, saved.actor(False, rng)).block(-(-SHOWN_STEPS // envs.count))
        logs = logs_of(turns, saved.spaces)
    return steps_in(logs, "The policy of start_from=", envs.spaces, 2 * SHOWN_STEPS)


def _joined(first: Mixture, copy: Tensors) -> Mixture:
    """The oracle goes on from the newest component. Beside the original, a copy has no say."""
    return first.mixed_with(copy, 1e-9 if first.components else 1.0, 0.0).as_first()


def _feed(critic: Critic, steps: Steps, policy: Mixture, rings: int) -> None:
    """The replay has a ring for each environment, and each ring gets a stretch of the logs."""
    slots = np.arange(len(steps.times)) * rings // len(steps.times)
    times = steps.times * (np.diff(slots, prepend=-1) == 0)  # which begins an episode
    critic.catch_up(steps._replace(slots=slots, times=times), policy, logged=True)
