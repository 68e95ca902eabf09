"""Training with a folder: logs, evaluations and checkpoints around `VRCPI.learn`."""

import time
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from vrcpi_torch.agent import VRCPI, Callback, stops
from vrcpi_torch.checkpoints import archive
from vrcpi_torch.checkpoints.archive import Record
from vrcpi_torch.checkpoints.trust import Trust
from vrcpi_torch.config import Config, frozen_changes
from vrcpi_torch.errors import UsageError
from vrcpi_torch.evaluation import Evaluation, Evaluator
from vrcpi_torch.experiment import folder as run_folder
from vrcpi_torch.experiment.dashboard import Averages, Dashboard
from vrcpi_torch.experiment.folder import Metrics
from vrcpi_torch.experiment.progress import Progress
from vrcpi_torch.stats import Stats
from vrcpi_torch.system.files import BEST, LAST, write_text
from vrcpi_torch.system.interrupts import deferred_stops
from vrcpi_torch.system.locks import locked
from vrcpi_torch.tools import video
from vrcpi_torch.tools.truth import Truth

SAVE_EVERY_SECONDS = 30.0
WORK_PER_SAVE = 40  # a slow disk stretches the interval, so that saving stays a small share
ROWS_PER_DOUBLING = 128  # of t: the logs grow only as the logarithm of a run's length


@dataclass(frozen=True)
class Summary:
    folder: Path
    config: Config
    env_steps: int
    evaluation: Evaluation | None  # of the last policy
    complete: bool  # False if a signal, the time limit or a callback stopped it
    signal: int | None
    best_score: float | None  # of the policy in `best.pt`


def train(agent: VRCPI, callback: Callback | None = None, quiet: bool = False) -> Summary:
    """Begin a run of `agent.config.steps` steps in `agent.config.run_dir`."""
    if agent.config.evaluation.video:
        video.require_renderer(agent.envs.source)
    folder = run_folder.create(agent.config)
    with locked(folder):
        run_folder.refuse_existing(folder)
        agent.save(folder / LAST)
        return Run(agent, folder, callback).finish(quiet)


def resume(
    folder: Path,
    load: Callable[[Path], VRCPI],
    callback: Callback | None = None,
    quiet: bool = False,
) -> Summary:
    """Go on with the agent that `load` makes of the folder's last checkpoint."""
    file = archive.locate(folder, LAST)
    folder = file.parent.parent
    if not file.match(LAST) and (not file.match(BEST) or archive.is_resumable(folder / LAST)):
        raise UsageError(
            f"resume= takes a run's folder, or its best.pt if last.pt is damaged, but not {file}."
        )
    with locked(folder), closing(load(file)) as agent:
        if agent.env_steps < agent.config.steps:
            agent.save(folder / LAST)  # so that a kill cannot undo a new total
        return Run(agent, folder, callback).finish(quiet)


def train_or_resume(config: Config, callback: Callback | None = None) -> Summary:
    """Quietly bring the run in `config.run_dir` to its end, from wherever it stands."""
    folder = run_folder.of(config)
    if not run_folder.holds_run(folder):
        with closing(VRCPI(config=config)) as agent:
            return train(agent, callback, quiet=True)

    # Only the names in `config` are imported, and the user gave those.
    def load(last: Path) -> VRCPI:
        return load_changed(archive.read(last), config, trust=True)

    return resume(folder, load, callback, quiet=True)


def load_changed(record: Record, config: Config, trust: Trust) -> VRCPI:
    """The saved agent with `config`, which may differ only in what learning does not depend on."""
    saved = Config.from_dict(record["config"])
    if config.steps != saved.steps and config.steps < record.get("env_steps", 0):
        raise UsageError(
            f"steps is the run's total, and it has taken {record['env_steps']:,}. Give more."
        )
    if changed := frozen_changes(saved, config):
        raise UsageError(
            f"{changed[0]} differs from the saved run's, and would make it another run. Leave it "
            "out, or begin a new run."
        )
    return VRCPI.from_record(record | {"config": config.to_dict()}, trust=trust)


class Run:
    def __init__(self, agent: VRCPI, folder: Path, callback: Callback | None) -> None:
        self._agent, self._config, self._folder = agent, agent.config, folder
        self._callback, self._truth = callback, Truth.of(agent)
        self._averages, self._returns = Averages(), deque[float](maxlen=20)
        self._evaluation: Evaluation | None = None  # of the current policy
        self._last_score: float | None = None
        self._step = self._logged_step = agent.env_steps
        self._began = self._logged_at = self._saved_at = time.perf_counter()
        self._save_seconds = 0.0
        self._evaluator: Evaluator | None = None
        self._progress: Progress | None = None
        best = folder / BEST
        self._best = archive.read(best).get("score") if best.exists() else None

    def finish(self, quiet: bool) -> Summary:
        agent, config = self._agent, self._config
        write_text(self._folder / run_folder.CONFIG, run_folder.config_text(config))
        with ExitStack() as stack:
            self._stops = stack.enter_context(deferred_stops())
            dashboard = Dashboard(self._folder, config, self._step, exact=self._truth is not None)
            self._dashboard = stack.enter_context(closing(dashboard))
            self._learning_seconds = dashboard.last_row.get("seconds", 0.0)
            if config.evaluation.episodes:
                evaluator = Evaluator(agent.envs.source, config.evaluation.episodes, config.seed)
                self._evaluator = stack.enter_context(closing(evaluator))
            if not quiet:
                self._progress = stack.enter_context(closing(Progress(self._step, config.steps)))
            self._complete = run_folder.is_complete(config, dashboard.last_row | self._position())
            if not self._complete:
                agent.learn(config.steps - self._step, self._after_iteration)
            if self._complete and self._evaluation is None and self._evaluator:
                self._evaluation = self._evaluator(agent.policy)
            if self._complete and config.evaluation.video:
                greedy = self._evaluation is None or self._evaluation.greedy_is_better
                clip = video.record(agent.policy, agent.envs.source, greedy, config.seed)
                dashboard.show(self._step, clip)
        signal = self._stops[0] if self._stops else None
        return Summary(
            self._folder, config, self._step, self._evaluation, self._complete, signal, self._best
        )

    def _after_iteration(self, agent: VRCPI, stats: Stats) -> bool:
        config, before, self._step = self._config, self._step, stats.env_steps

        def passed(every: int) -> bool:
            return before // every < self._step // every

        self._note(stats)
        self._complete = run_folder.is_complete(config, self._position())
        overdue = config.max_seconds and time.perf_counter() - self._began >= config.max_seconds
        halted = bool(overdue) or (
            self._callback is not None and stops(self._callback(agent, stats))
        )

        scores: Metrics = {}
        self._evaluation = None
        due = passed(config.evaluation.every or -(-config.steps // 5))
        if self._evaluator and (self._complete or ((due or overdue) and not self._stops)):
            self._evaluation = self._evaluator(agent.policy)
            self._last_score = self._evaluation.score
            scores = {f"{mode}_return": each.mean for mode, each in self._evaluation.modes.items()}
            self._complete |= run_folder.is_complete(config, scores)

        ending = self._complete or halted or bool(self._stops)
        stride = 1 << (stats.iteration // (2 * ROWS_PER_DOUBLING)).bit_length()
        if scores or ending or stats.iteration % stride == 0:
            self._log(scores)
        self._keep_if_best()
        if config.checkpoint_every:
            save_due = passed(config.checkpoint_every)
        else:
            interval = max(SAVE_EVERY_SECONDS, WORK_PER_SAVE * self._save_seconds)
            save_due = time.perf_counter() - self._saved_at >= interval
        if ending or save_due:
            self._save()
        return not ending

    def _position(self) -> Metrics:
        return {"step": self._step, "iteration": self._agent.algorithm.t}

    def _note(self, stats: Stats) -> None:
        self._averages.add(stats)
        self._learning_seconds += sum(stats.seconds.values())
        self._returns += [episode.total_reward for episode in stats.episodes]
        if self._progress:
            played = self._returns and not self._agent.envs.censored
            self._progress.update(self._step, fmean(self._returns) if played else self._last_score)

    def _log(self, scores: Metrics) -> None:
        now = time.perf_counter()
        row = self._averages.row(self._step - self._logged_step, now - self._logged_at)
        if self._truth:
            row |= self._truth.gaps() | {"gradient_error": self._truth.gradient_error()}
        self._dashboard.log(self._position() | {"seconds": self._learning_seconds} | scores | row)
        self._averages, self._logged_step, self._logged_at = Averages(), self._step, now

    def _keep_if_best(self) -> None:
        if self._evaluation and (self._best is None or self._evaluation.score >= self._best):
            self._best = self._evaluation.score
            record = self._agent.record() | {"score": self._best}
            archive.write(self._folder / BEST, record)

    def _save(self) -> None:
        began = time.perf_counter()
        self._dashboard.writer.flush()  # a resumed run will not log these steps again
        self._agent.save(self._folder / LAST)
        self._saved_at = time.perf_counter()
        self._save_seconds = self._saved_at - began
