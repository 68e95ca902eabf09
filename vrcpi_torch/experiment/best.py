"""A run's `best.pt`: the policy that has scored highest on the same episodes."""

from pathlib import Path

from vrcpi_torch.agent import VRCPI
from vrcpi_torch.checkpoints import archive, store
from vrcpi_torch.checkpoints.archive import BEST, Record
from vrcpi_torch.evaluation import Evaluator


class Best:
    def __init__(self, agent: VRCPI, folder: Path) -> None:
        self._agent, self._file = agent, folder / BEST
        self._note(store.whole_best(folder))

    @property
    def compares(self) -> bool:
        """Whether there is a score, and it is from the episodes that evaluations play now."""
        episodes, task = self._agent.config.evaluation.episodes, self._agent.envs.task
        return self.score is not None and self._terms in ((episodes, task), (episodes, None))

    def challenge(self, score: float, evaluator: Evaluator) -> None:
        """The agent's policy takes the place if `score` is no worse."""
        if self.score is not None and not self.compares:  # or a lucky score would stand for good
            record: Record = archive.read(self._file) | {"task": self._agent.envs.task}
            record["config"]["evaluation"]["episodes"] = self._agent.config.evaluation.episodes
            self._keep(record | {"score": evaluator(self._agent.policy.like(record)).score})
        if self.score is None or score >= self.score:
            self._keep(self._agent.record() | {"score": score})

    def _keep(self, record: Record) -> None:
        archive.write(self._file, record)
        self._note(record)

    def _note(self, record: Record) -> None:
        self.score: float | None = record.get("score")
        self.history = record.get("history")
        self._terms = record and (record["config"]["evaluation"]["episodes"], record.get("task"))
