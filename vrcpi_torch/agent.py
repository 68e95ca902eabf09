"""The agent that users hold: Algorithm 1 with its parts, built from settings."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from vrcpi_torch import checkpoint, devices
from vrcpi_torch.algorithm import Algorithm
from vrcpi_torch.checkpoint import Record, Trust
from vrcpi_torch.config import Config, TreeConfig, frozen_changes
from vrcpi_torch.envs.source import EnvFactory, EnvSource, Restart
from vrcpi_torch.envs.spaces import Spaces
from vrcpi_torch.envs.vector import Environments
from vrcpi_torch.errors import UsageError
from vrcpi_torch.estimators.catalogue import build_estimator
from vrcpi_torch.files import LAST, PathLike, locked
from vrcpi_torch.imports import require_extra
from vrcpi_torch.oracles.base import Oracle
from vrcpi_torch.oracles.catalogue import build_oracle, config_for
from vrcpi_torch.placement import choose_device
from vrcpi_torch.policy import Policy
from vrcpi_torch.settings import overridden
from vrcpi_torch.stats import Stats
from vrcpi_torch.threads import torch_threads

Callback = Callable[["VRCPI", Stats], object]


def stops(verdict: object) -> bool:
    """Whether a callback said False, as opposed to nothing."""
    return isinstance(verdict, bool | np.bool_) and not verdict


class VRCPI:
    """Variance-Reduced Conservative Policy Iteration on one environment.

    `env` is a Gymnasium id or a function that returns an environment. `oracle` is a name or your
    own subclass of `Oracle`. `restart` gives μ-reset: options for `reset`, or a function
    `(env, rng) -> (observation, info)`. The keywords override `config`, which has every setting.
    """

    def __init__(
        self,
        env: str | EnvFactory | None = None,
        *,
        seed: int | None = None,
        gamma: float | None = None,
        eta: float | None = None,
        lam: float | None = None,
        num_envs: int | None = None,
        estimator: str | None = None,
        oracle: str | type[Oracle] | None = None,
        restart: Restart | dict[str, Any] | None = None,
        device: str | None = None,
        config: Config | None = None,
    ) -> None:
        settings = config.to_dict() if config else {}
        changes: dict[str, Any] = {
            "seed": seed,
            "algo.gamma": gamma,
            "algo.eta": eta,
            "algo.lam": lam,
            "env.count": num_envs,
            "device": device,
        }
        for part, name in (("estimator", estimator), ("oracle", oracle)):
            if isinstance(name, str) and name != settings.get(part, {}).get("name"):
                changes[part] = {"name": name}
        given = {key: value for key, value in changes.items() if value is not None}
        config = Config.from_dict(overridden(settings, given))
        own_oracle = oracle if isinstance(oracle, type) else None
        if own_oracle:
            config = replace(config, oracle=config_for(own_oracle, config.oracle))
        if isinstance(config.oracle, TreeConfig):
            require_extra("sklearn", "tree", "oracle=tree")
        source = EnvSource.of(config.env, env, restart)
        self.config = config = replace(config, env=source.config)

        for_envs, for_estimator, for_oracle, for_loop = np.random.default_rng(config.seed).spawn(4)
        self.envs = Environments(source, config.env.count, for_envs)
        with ExitStack() as on_error:
            on_error.callback(self.close)
            self.device = choose_device(config, self.envs.spaces.format)
            format = self.envs.spaces.format.on(self.device)
            self.algorithm = Algorithm(
                config.algo,
                build_estimator(config, self.envs, for_estimator, self.device),
                build_oracle(config.oracle, format, for_oracle, own_oracle),
                for_loop,
            )
            on_error.pop_all()
        self.policy = Policy(self.algorithm.result, self.envs.spaces, config)

    @property
    def env_steps(self) -> int:
        """Every step taken for learning, in all environments."""
        return self.envs.steps

    def learn(self, steps: float, callback: Callback | None = None) -> Self:
        """Take `steps` more steps, rounded up to whole iterations.

        `callback(agent, stats)` follows each iteration, and stops learning by returning False.
        """
        if not steps >= 0:
            raise UsageError(f"Cannot learn for {steps} steps. Give a number from 0 up.")
        goal = self.env_steps + steps
        with torch_threads(self.config.threads):
            while self.env_steps < goal and not self.algorithm.finished:
                stats = self.algorithm.iterate()
                self.policy.mixture = self.algorithm.result
                if callback is not None and stops(callback(self, stats)):
                    break
        return self

    def close(self) -> None:
        """Close the environments and their workers. The policy stays usable."""
        self.envs.close()

    def save(self, path: PathLike) -> None:
        """Everything that `load` needs to go on as if there had been no break.

        To a file, or to `last.pt` in a folder, unless that holds another run.
        """
        path = Path(path).expanduser()
        if not path.is_dir():
            checkpoint.write(path, self.record())
            return
        with locked(path):
            if (path / LAST).exists():
                saved = Config.from_dict(checkpoint.read(path)["config"])
                if changed := frozen_changes(saved, self.config):
                    raise UsageError(
                        f"{path} holds a run with another {changed[0]}. Save elsewhere."
                    )
            checkpoint.write(path / LAST, self.record())

    def record(self) -> Record:
        learner = {
            "envs": self.envs.state_dict(),
            "algorithm": self.algorithm.state_dict(),
            "restart_function": self.envs.source.restart is not None,
        }
        return self.policy.record() | {"env_steps": self.env_steps, "learner": learner}

    @classmethod
    def load(
        cls,
        path: PathLike,
        env: str | EnvFactory | None = None,
        *,
        oracle: type[Oracle] | None = None,
        restart: Restart | None = None,
        trust: Trust = False,
        device: str | None = None,
    ) -> Self:
        """The agent in a checkpoint file, or in a run's `last.pt`.

        Functions and classes are not saved: pass them again. Modules that the checkpoint names are
        imported only if you repeat the name, or with `trust=True`.
        """
        record = checkpoint.read(path)
        if device or record["config"].get("device") == "cuda":  # this machine may have no GPU
            record["config"]["device"] = device or ("cuda" if devices.gpu() else "auto")
        return cls.from_record(record, env, oracle=oracle, restart=restart, trust=trust)

    @classmethod
    def from_record(
        cls,
        record: Record,
        env: str | EnvFactory | None = None,
        *,
        oracle: type[Oracle] | None = None,
        restart: Restart | None = None,
        trust: Trust = False,
    ) -> Self:
        """`load`, from what `checkpoint.read` returned. The agent keeps the record's tensors."""
        if "learner" not in record:
            raise UsageError("This checkpoint holds only a policy. Open it with load_policy.")
        learner, config = record["learner"], Config.from_dict(record["config"])
        if learner["restart_function"] and restart is None:
            raise UsageError("This run had a restart function. Pass it to VRCPI.load as restart=.")
        names = EnvSource.of(config.env, env, restart).user_names(besides=env)
        checkpoint.require_trust(names + ([] if oracle else config.oracle.user_names()), trust)

        agent = cls(env, oracle=oracle, restart=restart, config=config)
        with ExitStack() as on_error:
            on_error.callback(agent.close)
            Spaces.restored(record["spaces"]).require_same(agent.envs.spaces)
            agent.envs.load_state_dict(learner["envs"])
            agent.algorithm.load_state_dict(learner["algorithm"])
            on_error.pop_all()
        agent.policy.mixture = agent.algorithm.result
        return agent
