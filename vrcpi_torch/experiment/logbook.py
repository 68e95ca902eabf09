"""What a run has done so far, as rows for its dashboard and as its progress bar."""

import time
from collections import defaultdict, deque
from pathlib import Path
from statistics import fmean

from vrcpi_torch.agent import VRCPI
from vrcpi_torch.evaluation import Evaluation
from vrcpi_torch.experiment.dashboard import Dashboard
from vrcpi_torch.experiment.folder import SCORES, Metrics, is_complete
from vrcpi_torch.experiment.progress import Progress
from vrcpi_torch.stats import SUCCESS, InfoMetrics, Stats
from vrcpi_torch.tools.truth import Truth


class Logbook:
    def __init__(self, agent: VRCPI, folder: Path, quiet: bool) -> None:
        self._agent, self._truth, step = agent, Truth.of(agent), agent.env_steps
        self.dashboard = Dashboard(folder, agent.config, step, exact=self._truth is not None)
        self._progress = None if quiet else Progress(step, agent.config.steps)
        self._infos = InfoMetrics(agent.config.env.info_keys, SUCCESS in self.dashboard.last_row)
        self._averages, self._returns = Averages(self._infos), deque[float](maxlen=20)
        self._score: float | None = None  # of the latest evaluation
        # Where the run stands: its step, iteration and seconds, and that policy's scores if any.
        last = self.dashboard.last_row
        self.position: Metrics = {"step": step, "iteration": agent.algorithm.t}
        self.position["seconds"] = last.get("seconds", 0.0)
        if last.get("step") == step:
            self.position |= {name: last[name] for name in SCORES if name in last}
        self._written, self._written_at = dict(self.position), time.perf_counter()

    @property
    def complete(self) -> bool:
        return is_complete(self._agent.config, self.position)

    def note(self, stats: Stats) -> None:
        seconds = self.position["seconds"] + sum(stats.seconds.values())
        self.position = {"step": stats.env_steps, "iteration": stats.iteration, "seconds": seconds}
        self._averages.add(stats)
        self._returns += [episode.total_reward for episode in stats.episodes]
        if self._progress:
            played = self._returns and not self._agent.envs.censored
            self._progress.update(stats.env_steps, fmean(self._returns) if played else self._score)

    def note_recorded(self, stats: Stats) -> None:
        """After the callbacks."""
        self._averages.add_values(stats.recorded)

    def note_evaluation(self, evaluation: Evaluation) -> None:
        self._score = evaluation.score
        for mode, returns in evaluation.modes.items():
            values = {"return": returns.mean} | returns.metrics
            self.position |= {f"{mode}_{name}": value for name, value in values.items()}

    def write(self) -> None:
        """One row for whatever has happened since the last."""
        if self.position == self._written:
            return
        row, now = dict(self.position), time.perf_counter()
        if steps := row["step"] - self._written["step"]:
            row |= self._averages.row(steps, now - self._written_at)
        if steps and self._truth:
            row |= self._truth.gaps() | {"gradient_error": self._truth.gradient_error()}
        self._averages = Averages(self._infos)
        self._written, self._written_at = dict(self.position), now
        self.dashboard.log(row)

    def close(self) -> None:
        if self._progress:
            self._progress.close()


class Averages:
    """The iterations since the last row, as one row."""

    def __init__(self, infos: InfoMetrics) -> None:
        self._infos, self._readings = infos, list[Metrics]()
        self._values: defaultdict[str, list[float]] = defaultdict(list)
        self._phases: defaultdict[str, float] = defaultdict(float)

    def add(self, stats: Stats) -> None:
        self._values["train_return"] += [episode.total_reward for episode in stats.episodes]
        self._values["episode_length"] += [episode.length for episode in stats.episodes]
        measures = {
            "advantage": stats.advantage,
            "oracle_shortfall": stats.shortfall,
            "entropy": stats.entropy,
            "mixture_size": stats.mixture_size,
            "pruned_weight": stats.pruned_weight,
            "dataset_rows": stats.dataset_rows,
            "effective_rows": stats.effective_rows,
            "evicted_weight": stats.evicted_weight,
            "eta": stats.eta,
            "lambda": stats.lam,
        }
        self.add_values(measures | stats.estimator)
        self._readings += self._infos.read(stats.episodes)
        for phase, seconds in stats.seconds.items():
            self._phases[phase] += seconds

    def add_values(self, values: Metrics) -> None:
        for name, value in values.items():
            self._values[name].append(value)

    def row(self, steps: float, seconds: float) -> Metrics:
        """`steps` and `seconds` have passed meanwhile. Evaluation and saving are bookkeeping."""
        phases = self._phases | {"bookkeeping": seconds - sum(self._phases.values())}
        return {
            **{name: fmean(values) for name, values in self._values.items() if values},
            **self._infos.means(self._readings),
            **{f"time_{phase}": part / seconds for phase, part in phases.items()},
            "steps_per_second": steps / seconds,
        }
