"""A run in its folder: iterate, then evaluate, log and save whenever each is due."""

import time
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from vrcpi_torch.agent import VRCPI, Callback, stops
from vrcpi_torch.checkpoints import archive
from vrcpi_torch.config import Config
from vrcpi_torch.evaluation import Evaluation, Evaluator
from vrcpi_torch.experiment import folder as run_folder
from vrcpi_torch.experiment.logbook import Logbook
from vrcpi_torch.experiment.triggers import EverySteps, Timer, row_due, save_timer
from vrcpi_torch.system.files import BEST, LAST, write_text
from vrcpi_torch.system.interrupts import deferred_stops
from vrcpi_torch.system.threads import torch_threads
from vrcpi_torch.tools import video


@dataclass(frozen=True)
class Summary:
    folder: Path
    config: Config
    env_steps: int
    evaluation: Evaluation | None  # of the last policy
    complete: bool  # False if a signal, the time limit or a callback stopped it
    signal: int | None
    best_score: float | None  # of the policy in `best.pt`


class Run:
    def __init__(self, agent: VRCPI, folder: Path) -> None:
        self._agent, self._folder = agent, folder
        self._evaluator: Evaluator | None = None
        self._evaluation: Evaluation | None = None  # of the current policy
        best = folder / BEST
        self._best = archive.read(best).get("score") if best.exists() else None

    def finish(self, callback: Callback | None, quiet: bool) -> Summary:
        agent, config = self._agent, self._agent.config
        write_text(self._folder / run_folder.CONFIG, run_folder.config_text(config))
        with deferred_stops() as signals, torch_threads(config.threads), ExitStack() as stack:
            log = self._log = stack.enter_context(closing(Logbook(agent, self._folder, quiet)))
            if config.evaluation.episodes:
                evaluator = Evaluator(agent.envs.source, config.evaluation.episodes, config.seed)
                self._evaluator = stack.enter_context(closing(evaluator))
            self._loop(callback, signals)
            if log.complete and self._evaluation is None and self._evaluator:
                self._evaluation = self._evaluator(agent.policy)
            if log.complete and config.evaluation.video:
                greedy = self._evaluation is None or self._evaluation.greedy_is_better
                clip = video.record(agent.policy, agent.envs.source, greedy, config.seed)
                log.dashboard.show(agent.env_steps, clip)
        outcome = self._evaluation, log.complete, signals[0] if signals else None, self._best
        return Summary(self._folder, config, agent.env_steps, *outcome)

    def _loop(self, callback: Callback | None, signals: list[int]) -> None:
        agent, config, log = self._agent, self._agent.config, self._log
        start, fifth = agent.env_steps, -(-config.steps // 5)
        evaluation_due = EverySteps(config.evaluation.every or fifth, start)
        by_steps = EverySteps(config.checkpoint_every, start) if config.checkpoint_every else None
        save_due, out_of_time = by_steps or save_timer(0), Timer(config.max_seconds)
        ending = log.complete
        while not ending:
            stats, self._evaluation = agent.iterate(), None
            log.note(stats)
            late = out_of_time(stats)
            halted = late or (callback is not None and stops(callback(agent, stats)))
            if log.complete or ((evaluation_due(stats) or late) and not signals):
                self._evaluate()
            ending = log.complete or halted or bool(signals)
            if ending or self._evaluation or row_due(stats):
                log.write()
            if ending or save_due(stats):
                seconds = self._save()
                save_due = by_steps or save_timer(seconds)

    def _evaluate(self) -> None:
        if self._evaluator:
            self._evaluation = self._evaluator(self._agent.policy)
            self._log.note_evaluation(self._evaluation)
            if self._best is None or self._evaluation.score >= self._best:
                self._best = self._evaluation.score
                archive.write(self._folder / BEST, self._agent.record() | {"score": self._best})

    def _save(self) -> float:
        """The seconds that it took."""
        began = time.perf_counter()
        self._log.dashboard.writer.flush()  # a resumed run will not log these steps again
        self._agent.save(self._folder / LAST)
        return time.perf_counter() - began
