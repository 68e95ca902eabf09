"""The agent that users hold: Algorithm 1 with its parts, built from settings."""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

import numpy as np

from vrcpi_torch.assembly import assemble
from vrcpi_torch.checkpoints import archive
from vrcpi_torch.checkpoints.archive import Record
from vrcpi_torch.checkpoints.trust import Trust, require_trusted
from vrcpi_torch.config import Config, frozen_changes
from vrcpi_torch.config.keywords import with_keywords
from vrcpi_torch.envs.source import EnvFactory, EnvSource, Restart
from vrcpi_torch.envs.spaces import Spaces
from vrcpi_torch.errors import UsageError
from vrcpi_torch.oracles.base import Oracle
from vrcpi_torch.policy import Policy
from vrcpi_torch.stats import Stats
from vrcpi_torch.system import devices
from vrcpi_torch.system.files import LAST, PathLike
from vrcpi_torch.system.locks import locked
from vrcpi_torch.system.threads import torch_threads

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
        config = with_keywords(
            config,
            seed=seed,
            gamma=gamma,
            eta=eta,
            lam=lam,
            num_envs=num_envs,
            estimator=estimator,
            oracle=oracle,
            device=device,
        )
        own_oracle = oracle if isinstance(oracle, type) else None
        self._open(EnvSource.of(config.env, env, restart), config, own_oracle)

    def _open(
        self,
        source: EnvSource,
        config: Config,
        oracle: type[Oracle] | None,
        spaces: Spaces | None = None,
    ) -> None:
        self.config, self.envs, self.algorithm, self.device = assemble(
            source, config, oracle, spaces
        )
        self.policy = Policy(self.algorithm.result, self.envs.spaces, self.config)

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
                stats = self.iterate()
                if callback is not None and stops(callback(self, stats)):
                    break
        return self

    def iterate(self) -> Stats:
        """One iteration of Algorithm 1."""
        stats = self.algorithm.iterate()
        self.policy.mixture = self.algorithm.result
        return stats

    def close(self) -> None:
        """Close the environments and their workers. The policy stays usable."""
        self.envs.close()

    def save(self, path: PathLike) -> None:
        """Everything that `load` needs to go on as if there had been no break.

        To a file, or to `last.pt` in a folder, unless that holds another run.
        """
        path = Path(path).expanduser()
        if not path.is_dir():
            archive.write(path, self.record())
            return
        with locked(path):
            if (path / LAST).exists():
                saved = Config.from_dict(archive.read(path)["config"])
                if changed := frozen_changes(saved, self.config):
                    raise UsageError(
                        f"{path} holds a run with another {changed[0]}. Save elsewhere."
                    )
            archive.write(path / LAST, self.record())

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
        record = archive.read(path)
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
        """`load`, from what `archive.read` returned. The agent keeps the record's tensors."""
        if "learner" not in record:
            raise UsageError("This checkpoint holds only a policy. Open it with load_policy.")
        learner, config = record["learner"], Config.from_dict(record["config"])
        if learner["restart_function"] and restart is None:
            raise UsageError("This run had a restart function. Pass it to VRCPI.load as restart=.")
        require_trusted(config, trust, env=env, restart=restart, oracle=oracle)
        source = EnvSource.of(config.env, env, restart)

        agent = cls.__new__(cls)
        agent._open(source, config, oracle, Spaces.restored(record["spaces"]))
        with ExitStack() as on_error:
            on_error.callback(agent.close)
            agent.envs.load_state_dict(learner["envs"])
            agent.algorithm.load_state_dict(learner["algorithm"])
            on_error.pop_all()
        agent.policy.mixture = agent.algorithm.result
        return agent
