"""The agent that users hold: Algorithm 1 with its parts, built from settings."""

import warnings
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

import numpy as np

from vrcpi_torch.algorithm import Diverged
from vrcpi_torch.assembly import assemble
from vrcpi_torch.checkpoints import store
from vrcpi_torch.checkpoints.archive import LAST, Record
from vrcpi_torch.checkpoints.history import History, Stretch
from vrcpi_torch.checkpoints.trust import Trust, require_trusted
from vrcpi_torch.config import Config
from vrcpi_torch.config.keywords import with_keywords
from vrcpi_torch.config.sb3 import explains_keywords
from vrcpi_torch.data.states import UserEncoder
from vrcpi_torch.envs.source import EnvLike, EnvSource, Restart
from vrcpi_torch.envs.spaces import Spaces
from vrcpi_torch.errors import UsageError
from vrcpi_torch.oracles.base import Oracle
from vrcpi_torch.policy import Policy
from vrcpi_torch.starts.trial import try_out
from vrcpi_torch.stats import Stats
from vrcpi_torch.system import devices
from vrcpi_torch.system.files import PathLike
from vrcpi_torch.system.interrupts import deferred_stops
from vrcpi_torch.system.threads import torch_threads

Callback = Callable[["VRCPI", Stats], object]
Callbacks = Callback | Iterable[Callback] | None


def as_one(callbacks: Callbacks) -> Callable[[VRCPI, Stats], bool]:
    """Calls each of them, and says whether to go on: whether none of them returned False."""
    listed = list(callbacks) if isinstance(callbacks, Iterable) else [callbacks]
    if not all(each is None or callable(each) for each in listed):
        raise UsageError("A callback is a function (agent, stats). Give one, or a list of them.")

    def go_on(agent: VRCPI, stats: Stats) -> bool:
        verdicts = [each(agent, stats) for each in listed if each is not None]
        return all(verdict for verdict in verdicts if isinstance(verdict, bool | np.bool_))

    return go_on


class VRCPI:
    """Variance-Reduced Conservative Policy Iteration on one environment.

    `env` is a Gymnasium id, an environment, a vector environment, or a function that makes one.
    `config` holds every setting, and the other keywords override it. They stand for the settings of
    the same names, and `num_envs` for `env.count`.

    `oracle` may also be your own subclass of `Oracle`, and `encoder` your own `nn.Module` class,
    which is built as `encoder(observation_space)`. `restart` gives training episodes another start:
    it is options for `reset`, or a function `(env, rng) -> (observation, info)`. `start_from` is a
    run or a file with the first policy, and `data` has logged steps.
    """

    @explains_keywords
    def __init__(
        self,
        env: EnvLike | None = None,
        *,
        seed: int | None = None,
        gamma: float | None = None,
        eta: float | None = None,
        lam: float | None = None,
        num_envs: int | None = None,
        estimator: str | None = None,
        oracle: str | type[Oracle] | None = None,
        encoder: UserEncoder | None = None,
        restart: Restart | dict[str, Any] | None = None,
        start_from: PathLike | None = None,
        trust: bool | None = None,
        data: PathLike | None = None,
        device: str | None = None,
        memory: bool | None = None,
        info_keys: list[str] | None = None,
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
            encoder=encoder,
            start_from=start_from,
            trust=trust,
            data=data,
            device=device,
            memory=memory,
            info_keys=info_keys,
        )
        own_oracle = oracle if isinstance(oracle, type) else None
        self._open(EnvSource.of(config.env, env, restart), config, own_oracle, encoder)
        if num_envs not in (None, self.envs.count):
            self.close()
            raise UsageError(
                f"num_envs is {num_envs}, but what you gave is {self.envs.count}. Leave it out, or "
                "give a function that makes one environment: lambda: MyEnv()."
            )

    def _open(
        self,
        source: EnvSource,
        config: Config,
        oracle: type[Oracle] | None,
        encoder: UserEncoder | None,
        spaces: Spaces | None = None,
        history: History | None = None,
    ) -> None:
        self._stretch, self._diverged = Stretch(history or {}), False
        self.folder: Path | None = None  # where it was last trained, or loaded from
        self.config, self.envs, self.algorithm, self.device = assemble(
            source, config, oracle, encoder, spaces
        )
        self.policy = Policy(self.algorithm.result, self.envs.spaces, self.config)

    @property
    def env_steps(self) -> int:
        """The number of steps that were taken for learning, in all environments together."""
        return self.envs.steps

    @explains_keywords
    def learn(self, steps: float, callback: Callbacks = None) -> Self:
        """Take `steps` more steps, rounded up to whole iterations.

        `callback(agent, stats)`, or each in a list, follows every iteration, and stops learning by
        returning False. Ctrl-C lets the iteration end, so that going on gives the unbroken run.
        """
        if not steps >= 0:
            raise UsageError(f"Cannot learn for {steps} steps. Give a number from 0 up.")
        goal, go_on = self.env_steps + steps, as_one(callback)
        with torch_threads(self.config.threads):
            while self.env_steps < goal and not self.algorithm.finished:
                with deferred_stops(pass_on=True):
                    if not go_on(self, self.iterate()):
                        break
        return self

    def iterate(self) -> Stats:
        """Take one iteration, and return its `Stats`."""
        if self.env_steps == 0 and self.algorithm.anchor:
            try_out(self.algorithm)
        try:
            stats = self.algorithm.iterate()
        except Diverged:
            self._diverged = True
            raise
        self.policy.mixture = self.algorithm.result
        return stats

    def close(self) -> None:
        """Close the environments and their workers. The policy stays usable."""
        self.envs.close()

    def save(self, path: PathLike) -> None:
        """Save everything that `load` needs to go on as if there had been no break.

        `path` is a file or a folder. A folder takes only a continuation of the run that it holds.
        """
        store.save(path, self.record())

    def record(self) -> Record:
        if self._diverged:
            raise UsageError("This agent has diverged, and cannot be saved. Load a checkpoint.")
        learner = {
            "envs": self.envs.state_dict(),
            "algorithm": self.algorithm.state_dict(),
            "restart_function": self.envs.source.restart is not None,
        }
        run = {"env_steps": self.env_steps, "history": self._stretch.history(self.env_steps)}
        return self.policy.record() | run | {"task": self.envs.task, "learner": learner}

    @classmethod
    @explains_keywords
    def load(
        cls,
        path: PathLike,
        env: EnvLike | None = None,
        *,
        oracle: type[Oracle] | None = None,
        encoder: UserEncoder | None = None,
        restart: Restart | None = None,
        trust: Trust = False,
        device: str | None = None,
    ) -> Self:
        """The agent in a checkpoint file, or in a run's `last.pt`.

        Functions and classes are not saved: pass them again. Modules that the checkpoint names are
        imported only if you repeat the name, or with `trust=True`.
        """
        file, record = store.Checkpoint.at(path)
        if device or record["config"].get("device") == "cuda":  # this machine may have no GPU
            record["config"]["device"] = device or ("cuda" if devices.gpu() else "auto")
        agent = cls.from_record(
            record, env, oracle=oracle, encoder=encoder, restart=restart, trust=trust
        )
        agent.folder = store.folder_of(file.absolute()) if file.absolute().match(LAST) else None
        return agent

    @classmethod
    def from_record(
        cls,
        record: Record,
        env: EnvLike | None = None,
        *,
        oracle: type[Oracle] | None = None,
        encoder: UserEncoder | None = None,
        restart: Restart | None = None,
        trust: Trust = False,
    ) -> Self:
        """`load`, from what `archive.read` returned. The agent keeps the record's tensors."""
        if "learner" not in record:
            raise UsageError("This checkpoint holds only a policy. Open it with load_policy.")
        learner, config = record["learner"], Config.from_dict(record["config"])
        if learner["restart_function"] and restart is None:
            raise UsageError("This run had a restart function. Pass it to VRCPI.load as restart=.")
        require_trusted(config, trust, env=env, restart=restart, oracle=oracle, encoder=encoder)
        source = EnvSource.of(config.env, env, restart)

        agent = cls.__new__(cls)
        spaces = Spaces.restored(record["spaces"])
        agent._open(source, config, oracle, encoder, spaces, record["history"])
        with ExitStack() as on_error:
            on_error.callback(agent.close)
            task = record.get("task") or config.env.id  # before format 4, only an id is known
            if env not in (None, config.env.id) and task not in (None, agent.envs.task):
                warnings.warn(
                    f"{agent.envs.task} is not {task}, and the agent goes on with the old task's "
                    "replay and critic. If the tasks really differ, begin a new run with "
                    "start_from=, which learns better.",
                    stacklevel=4,
                )
            agent.envs.load_state_dict(learner["envs"])
            agent.algorithm.load_state_dict(learner["algorithm"])
            on_error.pop_all()
        agent.policy.mixture = agent.algorithm.result
        return agent
