"""A search for settings with Optuna, in a study that can be continued."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

import optuna
from optuna.storages.journal import BaseJournalBackend, JournalStorage
from optuna.trial import TrialState

from vrcpi_torch.agent import VRCPI
from vrcpi_torch.algorithm import Diverged
from vrcpi_torch.config import Config, frozen_changes
from vrcpi_torch.errors import UsageError
from vrcpi_torch.evaluation import Evaluator
from vrcpi_torch.experiment import folder as run_folder
from vrcpi_torch.system.files import writing
from vrcpi_torch.system.locks import locked

STAGES = 5  # evaluations in a trial
FRESH_SEEDS = 1_000_000  # past the seed of any trial

# Two numbers are a range, and anything else is a list of choices.
Space = Mapping[str, list[Any]]
DEFAULT_SPACE: Space = {
    "algo.eta": [0.05, 0.8],
    "algo.lam": [0.02, 0.6],
    "algo.floor": [0.01, 0.2],
    "algo.gamma": [0.95, 0.99, 0.995, 0.999],
    "estimator.lr": [1e-3, 2e-2],
    "estimator.updates": [12, 64],
    "estimator.episodes": [2, 64],
    "estimator.samples": [16, 1024],
    "oracle.lr": [5e-4, 1e-2],
    "oracle.tau": [0.1, 1.5],
    "oracle.depth": [2, 10],
}


def default_space(config: Config, fixed: set[str]) -> Space:
    """The settings that `config` has and that the user has not fixed."""
    fixed = fixed | config.idle().keys() | ({"algo.lam"} if config.algo.variant == "cpi" else set())
    if getattr(config.oracle, "from_critic", False):
        fixed |= {"algo.lam", "oracle.lr"}  # one would hardly matter, and the other turn that off
    return {k: v for k, v in DEFAULT_SPACE.items() if k in config.flat() and k not in fixed}


def stages(config: Config) -> Iterator[float]:
    """The mean of the evaluations so far, which rewards learning early and staying there."""
    scores = []
    with (
        closing(VRCPI(config=config)) as agent,
        closing(Evaluator(agent.envs.source, config.evaluation.episodes, config.seed)) as evaluator,
    ):
        for stage in range(1, STAGES + 1):
            agent.learn(max(0, config.steps * stage / STAGES - agent.env_steps))
            scores.append(evaluator(agent.policy).score)
            yield fmean(scores)


def search(
    config: Config, space: Space, trials: int, folder: Path, announce: Callable[[str], None]
) -> dict[str, Any]:
    """The best trial's settings, once the study in `folder` has `trials` finished trials."""
    for key, values in space.items():
        if not isinstance(values, list) or len(values) < 2:
            raise UsageError(f"space.{key} must be a range, [low,high], or a list of choices.")
        for value in values:
            # Refuses a wrong key or value before any work. Another key may give this one effect.
            config.with_values({key: value}, allow_idle=len(space) > 1)
    VRCPI(config=config).close()
    with locked(run_folder.create(replace(config, run_dir=str(folder)))):
        study, ended = _open_study(config, space, folder), (TrialState.COMPLETE, TrialState.PRUNED)
        while (done := len(study.get_trials(False, ended))) < trials:
            outcome = _run_trial(study, config, space)
            scored = study.get_trials(False, [TrialState.COMPLETE])
            best = f" (best {study.best_value:.5g})" if scored else ""
            announce(f"trial {done + 1} of {trials}: {outcome}{best}")
        if not study.get_trials(False, [TrialState.COMPLETE]):
            raise UsageError("Every trial diverged. Search lower learning rates.")
        return study.best_params


def _run_trial(study: optuna.Study, config: Config, space: Space) -> str:
    """By `ask` and `tell`, since `optimize` turns a failed write into a failed assertion."""
    # Seeded by the trial, or a continued study would draw its first points again.
    study.sampler = optuna.samplers.TPESampler(seed=(config.seed + len(study.trials)) % 2**32)
    trial = study.ask()
    values = {key: _suggest(trial, key, values, config) for key, values in space.items()}
    seeded = config.with_values(values | {"seed": config.seed + trial.number}, allow_idle=True)
    try:
        for stage, score in enumerate(stages(seeded)):
            trial.report(score, stage)
            if stage < STAGES - 1 and trial.should_prune():
                study.tell(trial, state=TrialState.PRUNED)
                return "pruned"
    except Diverged:
        study.tell(trial, state=TrialState.PRUNED)
        return "diverged"
    study.tell(trial, score)
    return f"{score:.5g}"


def rescore(config: Config, seeds: int) -> list[float]:
    """The objective on seeds that no trial had: the winner's own score is partly luck."""
    first = config.seed + FRESH_SEEDS
    return [list(stages(config.with_values({"seed": first + i})))[-1] for i in range(seeds)]


class _Journal(BaseJournalBackend):
    """Optuna's file, for one process. Its own back end never recovers from a torn last line."""

    def __init__(self, file: Path) -> None:
        self._file, self._logs = file, list[dict[str, Any]]()
        self._size = 0  # of the whole lines
        try:
            self._note(file.read_bytes() if file.exists() else b"")
        except ValueError, TypeError:
            raise UsageError(f"{file} is damaged. Remove it, or give another output=.") from None

    def read_logs(self, log_number_from: int) -> list[dict[str, Any]]:
        return self._logs[log_number_from:]

    def append_logs(self, logs: list[dict[str, Any]]) -> None:
        lines = "".join(f"{json.dumps(log)}\n" for log in logs).encode()
        with writing(self._file), self._file.open("ab") as file:
            file.truncate(self._size)
            file.write(lines)
        self._note(lines)

    def _note(self, lines: bytes) -> None:
        self._logs += [dict(json.loads(line)) for line in lines.split(b"\n")[:-1]]
        self._size += lines.rfind(b"\n") + 1


def _open_study(config: Config, space: Space, folder: Path) -> optuna.Study:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(
        study_name="vrcpi",
        storage=JournalStorage(_Journal(folder / "study.log")),
        direction="maximize",
        pruner=optuna.pruners.MedianPruner(n_startup_trials=5, n_warmup_steps=1),
        load_if_exists=True,
    )
    terms = {"config": config.to_dict(), "space": dict(space)}
    saved = study.user_attrs.get("terms", terms)
    before = Config.from_dict(saved["config"])
    if frozen_changes(before, config) or before.steps != config.steps or saved["space"] != space:
        raise UsageError(f"{folder} holds a study with other settings. Give another output=.")
    study.set_user_attr("terms", terms)
    for trial in study.get_trials(False, (TrialState.RUNNING,)):  # its process has ended
        study.tell(trial.number, state=TrialState.FAIL)
    return study


def _suggest(trial: optuna.Trial, key: str, values: list[Any], config: Config) -> Any:
    if len(values) != 2 or any(type(value) not in (int, float) for value in values):
        return trial.suggest_categorical(key, values)
    ends = (config.with_values({key: end}, allow_idle=True).flat().get(key, end) for end in values)
    low, high = sorted(ends)
    suggest: Any = trial.suggest_int if isinstance(low, int) else trial.suggest_float
    return suggest(key, low, high, log=low > 0)
