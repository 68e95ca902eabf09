"""A run in its folder: iterate, then evaluate, log and save whenever each is due."""

import time
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from vrcpi_torch.agent import VRCPI, Callback
from vrcpi_torch.checkpoints import archive, store
from vrcpi_torch.checkpoints.archive import LAST
from vrcpi_torch.config import Config
from vrcpi_torch.config.text import to_yaml
from vrcpi_torch.errors import UsageError
from vrcpi_torch.evaluation import Evaluation, Evaluator
from vrcpi_torch.experiment import folder as run_folder
from vrcpi_torch.experiment.best import Best
from vrcpi_torch.experiment.diagnosis import diagnose
from vrcpi_torch.experiment.logbook import Logbook
from vrcpi_torch.experiment.triggers import EverySteps, Timer, row_due, save_timer
from vrcpi_torch.system.files import write_text
from vrcpi_torch.system.interrupts import deferred_stops
from vrcpi_torch.system.threads import torch_threads
from vrcpi_torch.tools import video


@dataclass(frozen=True)
class Summary:
    """What `train` returns."""

    folder: Path
    config: Config
    env_steps: int
    evaluation: Evaluation | None  # of the last policy
    complete: bool  # False if a signal, the time limit or a callback stopped it
    signal: int | None
    best_score: float | None  # of the policy in `best.pt`
    advice: str | None = None  # why a complete run seems to have failed, and what to try


class Run:
    def __init__(self, agent: VRCPI, config: Config, folder: Path) -> None:
        """`folder` is locked. `config` is the agent's, but for what learning does not depend on."""
        # Saved at once, so that a kill cannot undo a new total.
        store.advance(folder, agent.record() | {"config": config.to_dict()})
        agent.config, agent.policy.config, agent.folder = config, config, folder.absolute()
        write_text(folder / run_folder.CONFIG, to_yaml(config))
        write_text(folder / run_folder.TASK, f"{agent.envs.task}\n")
        self._agent, self._folder, self._best = agent, folder, Best(agent, folder)
        self._evaluator: Evaluator | None = None
        self._evaluation: Evaluation | None = None  # of the current policy
        self._saved_step = agent.env_steps

    def finish(self, go_on: Callback, quiet: bool) -> Summary:
        agent, config = self._agent, self._agent.config
        with (
            deferred_stops(pass_on=True) as signals,
            torch_threads(config.threads),
            closing(Logbook(agent, self._folder, quiet)) as log,
            ExitStack() as stack,
        ):
            if log.complete and not quiet:
                print(f"This run is complete already. To go on, {_way_on(agent)}.", flush=True)
            if config.evaluation.episodes:
                evaluator = Evaluator(agent.envs.source, config.evaluation.episodes, config.seed)
                self._evaluator = stack.enter_context(closing(evaluator))
            try:
                self._loop(log, go_on, signals)
            except BaseException as error:
                self._rescue(log, error)
                raise
            if log.complete:
                self._conclude(log)
        signal, best = signals[0] if signals else None, self._best.score
        advice = diagnose(run_folder.read_metrics(self._folder), config) if log.complete else None
        if advice and not quiet:
            print(advice, flush=True)
        return Summary(
            self._folder,
            config,
            agent.env_steps,
            self._evaluation,
            log.complete,
            signal,
            best,
            advice,
        )

    def _loop(self, log: Logbook, go_on: Callback, signals: list[int]) -> None:
        agent, config = self._agent, self._agent.config
        start, fifth = agent.env_steps, -(-config.steps // 5)
        evaluation_due = EverySteps(config.evaluation.every or fifth, start)
        by_steps = EverySteps(config.checkpoint_every, start) if config.checkpoint_every else None
        save_due, out_of_time = by_steps or save_timer(0), Timer(config.max_seconds)
        if agent.env_steps == 0 and agent.algorithm.anchor:  # so that best.pt is never worse
            self._evaluate(log)
            log.write()
        ending = log.complete
        while not ending:
            stats = agent.iterate()
            self._evaluation = None
            log.note(stats)
            late = out_of_time(stats)
            halted = not go_on(agent, stats) or late
            log.note_recorded(stats)
            if log.complete or ((evaluation_due(stats) or late) and not signals):
                self._evaluate(log)
            ending = log.complete or halted or bool(signals)
            if self._evaluation or row_due(stats):
                log.write()
            if save_due(stats) or ending:
                seconds = self._save(log)
                save_due = by_steps or save_timer(seconds)

    def _conclude(self, log: Logbook) -> None:
        """A run that was complete when it was opened may not have compared its last policy."""
        agent, config = self._agent, self._agent.config
        if self._evaluator and self._evaluation is None:
            if run_folder.score(log.position) is None or not self._best.compares:
                self._evaluate(log)
                self._save(log)
            else:
                self._evaluation = self._evaluator(agent.policy)
        if config.evaluation.video:
            greedy = self._evaluation is None or self._evaluation.greedy_is_better
            clip = video.record(agent.policy, agent.envs.source, greedy, config.seed)
            log.dashboard.show(agent.env_steps, clip)

    def _rescue(self, log: Logbook, error: BaseException) -> None:
        """Keep the finished iterations, unless the agent has gone into another."""
        if self._saved_step < self._agent.env_steps == log.position["step"]:
            try:
                self._save(log)
            except UsageError as failure:
                error.add_note(str(failure))
        error.add_note(f"The run is saved in {self._folder} at step {self._saved_step:,}.")

    def _evaluate(self, log: Logbook) -> None:
        if self._evaluator:
            evaluation = self._evaluator(self._agent.policy)
            self._best.challenge(evaluation.score, self._evaluator)
            log.note_evaluation(evaluation)
            self._evaluation = evaluation

    def _save(self, log: Logbook) -> float:
        """The seconds that it took. The log goes first: a resumed run will not repeat its steps."""
        began, beaten_by = time.perf_counter(), self._best.history if self._evaluation else None
        log.write()
        archive.write(self._folder / LAST, self._agent.record() | {"beaten_by": beaten_by})
        self._saved_step = self._agent.env_steps
        return time.perf_counter() - began


def _way_on(agent: VRCPI) -> str:
    if agent.algorithm.finished:
        return "begin a new one from it with start_from="
    target = "" if agent.config.target_return is None else ", and target_return=null"
    return f"give a total above {agent.env_steps:,} as steps={target}"
