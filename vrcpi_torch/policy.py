"""A learnt policy as users meet it: the environment's observations in, its actions out."""

from textwrap import indent
from typing import Any, cast

import numpy as np

from vrcpi_torch.actions.table import as_table
from vrcpi_torch.arrays import Array
from vrcpi_torch.checkpoints import archive, store
from vrcpi_torch.checkpoints.archive import Record
from vrcpi_torch.checkpoints.trust import Trust, require_trusted
from vrcpi_torch.config import Config
from vrcpi_torch.data.memory import Memory
from vrcpi_torch.data.mixture import Mixture
from vrcpi_torch.data.states import Inputs, StateFormat, UserEncoder
from vrcpi_torch.envs.collector import Actor, plain_actor
from vrcpi_torch.envs.gate import Misfit
from vrcpi_torch.envs.masks import given_masks
from vrcpi_torch.envs.observations import as_batch
from vrcpi_torch.envs.source import EnvLike, EnvSource, Restart
from vrcpi_torch.envs.spaces import Spaces
from vrcpi_torch.errors import UsageError
from vrcpi_torch.oracles.base import Oracle
from vrcpi_torch.oracles.catalogue import build_oracle
from vrcpi_torch.system.devices import HOST, fetched, sent
from vrcpi_torch.system.files import PathLike


class Policy:
    """A learnt policy. You get one as `agent.policy`, or from `load_policy` or `distil`."""

    def __init__(self, mixture: Mixture, spaces: Spaces, config: Config) -> None:
        self.mixture, self.spaces, self.config = mixture, spaces, config
        self._rng = np.random.default_rng(config.seed)
        self._state_is_out = False  # an episode began in `predict`, whose state has not come back
        self.origin: str | None = None  # the file and the step that it was loaded from

    @property
    def actions(self) -> Array:
        """The environment's action for each column of `probabilities`."""
        return as_table(self.spaces.actions, "`actions`").table

    @property
    def format(self) -> StateFormat:
        """The format that gives inputs on this policy's device."""
        return self.mixture.format

    def source(
        self,
        trust: Trust,
        env: EnvLike | None = None,
        restart: Restart | None = None,
        restarts: bool = False,
    ) -> EnvSource:
        """Its environment, or `env`. With `restarts`, episodes start as in training."""
        require_trusted(self.config, trust, env=env, restart=restart if restarts else False)
        source = EnvSource.of(self.config.env, env, restart)
        return source if restarts else source.without_restarts()

    def on_host(self) -> Policy:
        return self if self.format.device == HOST else self.like(self.record())

    def like(self, record: Record) -> Policy:
        """A stored policy of this one's oracle and encoder."""
        oracle = cast(type[Oracle], type(self.mixture.policy_class))
        return self.restored(record, oracle, self.format.encoder)

    def probabilities(
        self,
        observations: Any,
        action_masks: Any = None,
        state: Any = None,
        episode_start: Any = None,
    ) -> Array:
        """The probability of each action: (A,) for one observation, and (N, A) for a batch.

        The actions must be a table. The other arguments are as for `predict`.
        """
        as_table(self.spaces.actions, "`probabilities`")
        inputs, single = self._read(observations, action_masks, state, episode_start)
        probabilities = fetched(self.mixture.probabilities(inputs))
        return probabilities[0] if single else probabilities

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
        action_masks: Any = None,
    ) -> tuple[Any, Array | None]:
        """Return `(action, state)` for one observation or a batch, as Stable-Baselines3 does.

        The action is drawn, or is the greedy one if `deterministic`. A policy that was trained with
        masks needs `action_masks`, unless they are part of the observation.

        Without memory, the state is None. With memory, pass it back in the next call, and pass
        `episode_start=True` (in a batch, a flag for each) with an episode's first observation. The
        state holds the action too.
        """
        inputs, single = self._read(observation, action_masks, state, episode_start)
        format, state = self.format, None
        chosen = self.mixture.act(inputs, deterministic, self._rng)
        if format.memory:
            summaries = fetched(inputs.reals[:, -format.remembered :])
            state = np.column_stack([summaries, chosen]).astype(np.float32)
        actions = format.kind.batch(chosen)
        return _first(actions) if single else actions, state

    def actor(self, greedy: bool, rng: np.random.Generator) -> Actor:
        return plain_actor(lambda states: self.mixture.act(self.format.decode(states), greedy, rng))

    def describe(self) -> str:
        """List each component with its weight, newest first. Trees are written as rules."""
        mixture = self.mixture
        parts = reversed(list(zip(mixture.weights[0], mixture.components, strict=True)))
        return "\n".join(
            f"weight {weight:.4f}\n{indent(mixture.policy_class.describe(component), '    ')}"
            for weight, component in parts
            if weight
        )

    def save(self, path: PathLike) -> None:
        """Save the policy alone, in a small file for `load_policy` and `vrcpi evaluate`."""
        if archive.is_resumable(path):
            raise UsageError(
                f"{path} can be resumed, and a policy alone cannot. Give another name."
            )
        archive.write(path, self.record())

    def record(self) -> Record:
        return {
            "config": self.config.to_dict(),
            "spaces": self.spaces.state_dict(),
            "policy": self.mixture.state_dict(),
        }

    @classmethod
    def restored(
        cls, record: Record, oracle: type[Oracle] | None, encoder: UserEncoder | None = None
    ) -> Policy:
        """On the host. A class that the record names is imported, unless it is given."""
        config, spaces = Config.from_dict(record["config"]), Spaces.restored(record["spaces"])
        format = spaces.format.read_by(encoder or config.encoder)
        policy_class = build_oracle(config.oracle, format, np.random.default_rng(0), oracle)
        mixture = Mixture.uniform(policy_class, config.algo.floor).restored(record["policy"])
        return cls(mixture, spaces, config)

    def _read(
        self, observations: Any, action_masks: Any, state: Any, episode_start: Any
    ) -> tuple[Inputs, bool]:
        if action_masks is None and self.spaces.needs_masks:
            raise UsageError(
                "This policy was trained with action masks, and knows nothing of illegal actions. "
                "Pass the mask as action_masks=, or train with env.masks=false."
            )
        format = self.format
        try:
            batch, single = as_batch(format.leaves, observations)
            if action_masks is not None:
                action_masks = given_masks(format.kind, action_masks, len(batch[0]))
            arrays, legal = self.spaces.read(batch, action_masks)
        except Misfit as misfit:
            raise UsageError(
                f"The policy was given {misfit.what}, but {misfit.expected}."
            ) from None
        masks = None if legal is None else sent(legal, format.device)
        inputs = format.inputs([sent(array, format.device) for array in arrays], masks)
        if memory := format.memory:
            carried = sent(self._carried(state, episode_start, len(batch[0]), memory), HOST)
            summaries = memory(*memory.parted(carried), format.features(inputs).to(HOST))
            inputs = inputs.recalling(sent(summaries, format.device))
        return inputs, single

    def _carried(self, state: Any, episode_start: Any, count: int, memory: Memory) -> Array:
        """The state for each of `count` observations, with zeros where an episode starts."""
        starts, shape = np.ravel(episode_start).astype(bool), (count, memory.carried)
        if len(starts) not in (1, count):
            raise UsageError(
                f"episode_start has {len(starts)} flags for {count} observations. Give one each."
            )
        if state is None and self._state_is_out and not starts.all():
            raise UsageError(
                "This policy has memory, and was not given its state back. Call it as `action, "
                "state = policy.predict(observation, state=state, episode_start=first)`, where "
                "`first` is True for the first observation of an episode."
            )
        given = np.zeros(shape) if state is None or starts.all() else np.atleast_2d(state)
        if given.shape != shape:
            raise UsageError(
                f"The state has the shape {given.shape}, and these observations need {shape}. Pass "
                "the state that this policy's `predict` returned for the same environments."
            )
        self._state_is_out = state is None
        return np.where(starts[:, None], 0, given).astype(np.float32)


def _first(batch: Any) -> Any:
    if isinstance(batch, dict):
        return {key: _first(part) for key, part in batch.items()}
    return tuple(map(_first, batch)) if isinstance(batch, tuple) else batch[0]


def load_policy(
    path: PathLike,
    *,
    oracle: type[Oracle] | None = None,
    encoder: UserEncoder | None = None,
    trust: Trust = False,
) -> Policy:
    """The policy in a checkpoint file, or a run's best one. It needs no environment.

    Pass your own `oracle` or `encoder` class again, or `trust=True` to import it by its name.
    """
    checkpoint = store.served(path)
    record = checkpoint.record
    config = Config.from_dict(record["config"])
    require_trusted(config, trust, oracle=oracle, encoder=encoder)
    policy = Policy.restored(record, oracle, encoder)
    policy.origin = str(checkpoint)
    if config.env.backend == "ray":  # evaluating it should not need the cluster
        policy.config = config.with_values({"env.backend": "local"})
    return policy
