"""The default estimator: every step gives a row, which the current critic labels when it is read.

Lemma 14's Hessian has two halves. The change of Q needs no sample, since old rows are relabelled.
The change of the visit distribution goes into the weights of the states.
"""

import numpy as np
import torch

from vrcpi_torch.actions.table import as_table
from vrcpi_torch.arrays import Array
from vrcpi_torch.config import AlgoConfig, CriticConfig
from vrcpi_torch.critic.learner import Critic
from vrcpi_torch.critic.table_q import TableQ
from vrcpi_torch.data.dataset import Dataset, Rows, fixed_row_schema
from vrcpi_torch.data.mixture import Mixture
from vrcpi_torch.envs.collector import Collector, Steps
from vrcpi_torch.envs.vector import Environments, Episode
from vrcpi_torch.estimators.base import Estimator, following, share
from vrcpi_torch.estimators.shrinkage import VisitShift
from vrcpi_torch.exploration.scout import Outing, Scout
from vrcpi_torch.system.stopwatch import Stopwatch


class CriticEstimator(Estimator):
    saved = ("critic", "shrinkage", "scout", "rng")  # restoring an explorer draws from `rng`
    critic: Critic

    def __init__(
        self,
        envs: Environments,
        critic: Critic,
        scout: Scout,
        algo: AlgoConfig,
        config: CriticConfig,
        rng: np.random.Generator,
    ) -> None:
        super().__init__(envs, critic.q.format, algo, rng)
        self.critic, self.scout, self._config = critic, scout, config
        self._episodes: list[Episode] = []
        self.shrinkage = VisitShift(envs.spaces.format, config.clip) if algo.shrinks else None
        if not config.relabel:
            as_table(self.format.kind, "estimator.relabel=false")

    def empty_dataset(self) -> Dataset:
        schema = {"places": ((), "int64")} | (
            {} if self._config.relabel else {"gains": fixed_row_schema(self.format)["gains"]}
        )
        tilt = self.shrinkage.factors if self.shrinkage else None
        q, label = self.critic.q, self.critic.label
        network = q.gain_network if isinstance(q, TableQ) and self._config.relabel else None
        return Dataset(self.algo.capacity, schema, label, self.format, q.reader, tilt, network)

    def take_finished(self) -> list[Episode]:
        return self._episodes

    def rows(self, policy: Mixture, lam: float, watch: Stopwatch) -> Rows:
        hessian = self.uses_hessian(lam)
        with self.playing(watch):
            b = self.rng.random(self.envs.count) * hessian
            actor = following(policy, b, self.rng)
            outing = Outing(self.scout, actor, self.rng) if self.scout.is_out else None
            steps = Steps.joined(Collector(self.envs, outing or actor).block(self._config.block))
            self.critic.horizon.observe(steps)
            places = self.critic.remember(steps, counted=outing is not None)
        with watch.timing("critic"):
            self._episodes = self.scout.review(steps, places, self.envs.take_finished(), outing)
            own = policy if self._config.counts_floor else policy.without_floor()
            valued = self.scout.guide or own
            fitted = {} if self.scout.takes_turn() else {"critic_error": self.critic.fit(valued)}
        fields = {"places": places}
        if not self._config.relabel:
            fields["gains"] = self.critic.q.labels(self.format.decode(steps.states))
        wanted = hessian * (1 - lam * b[steps.slots]) * path_scores(steps, len(b))
        self.report = fitted | {
            "trace": self.critic.trace,
            "scouted": self.scout.share,
            "curiosity": self.critic.bonus.strength,
            "hessian_share": share(float(np.abs(wanted).mean()), lam),
        }
        if shift := self.shrinkage:
            cells = shift.cells(self.envs.spaces.format.decode(steps.states))
            shift.add(lam, cells, steps.slots, wanted[:, None])
            fields["cells"], wanted = torch.from_numpy(cells), lam * shift.changes()[cells]
            self.report["hessian_beta"] = shift.beta
        bound = self._config.clip * lam
        correction = wanted.clip(-bound, bound)
        self.report |= {
            "hessian_clipped": float((wanted != correction).mean()),
            "hessian_kept": float(correction @ wanted / (wanted @ wanted)) if wanted.any() else 1.0,
        }
        # With shrinkage, the dataset corrects the weights whenever it is read.
        weights = (lam + correction * (not shift)) / (len(places) * (1 - self.algo.gamma))
        return Rows(torch.from_numpy(weights), fields)


def path_scores(block: Steps, count: int) -> Array:
    """Each state's c_i = Σ_{k<i} Δ(a_k|s_k)/p_k, over its episode's steps in a block.

    c_i is the derivative, along Δ, of the logarithm of the probability of getting to s_i.
    """
    order, ranks = np.argsort(block.slots, kind="stable"), np.empty_like(block.slots)
    ranks[order] = np.arange(len(order)) - block.slots[order].searchsorted(block.slots[order])
    scores, goes_on, sums = np.zeros((3, ranks.max() + 1, count), block.scores.dtype)
    scores[ranks, block.slots], goes_on[ranks, block.slots] = block.scores, block.times > 0
    for i in range(1, len(sums)):
        sums[i] = (sums[i - 1] + scores[i - 1]) * goes_on[i]
    return np.asarray(sums[ranks, block.slots])
