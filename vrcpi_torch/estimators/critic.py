"""The default estimator: every step gives a row, which the current critic labels when it is read.

Lemma 14's Hessian has two halves. The change of Q needs no sample, since old rows are relabelled.
The change of the visit distribution goes into the weights of the fresh states.
"""

import numpy as np
import torch
from torch import Tensor

from vrcpi_torch.arrays import Array, Tensors
from vrcpi_torch.config import AlgoConfig, CriticConfig
from vrcpi_torch.critic.q_function import QFunction
from vrcpi_torch.critic.replay import Steps
from vrcpi_torch.data.dataset import Dataset, Rows
from vrcpi_torch.data.mixture import Mixture
from vrcpi_torch.data.states import Inputs
from vrcpi_torch.envs.vector import Environments
from vrcpi_torch.estimators.base import Estimator, choose, share
from vrcpi_torch.system.devices import HOST
from vrcpi_torch.system.stopwatch import Stopwatch


class CriticEstimator(Estimator):
    saved = ("rng", "q")

    def __init__(
        self,
        envs: Environments,
        algo: AlgoConfig,
        config: CriticConfig,
        rng: np.random.Generator,
        device: torch.device = HOST,
    ) -> None:
        super().__init__(envs, algo, rng, device)
        self._config = config
        self.q = QFunction(self.format, envs.count, algo, config, config.curiosity, rng)

    def empty_dataset(self) -> Dataset:
        return Dataset(
            self.algo.capacity, {"places": ((), "int64")}, self._label, self.format.device
        )

    def _label(self, fields: Tensors) -> tuple[Inputs, Tensor]:
        inputs = self.format.decode(self.q.replay.states(fields["places"]))
        return inputs, self.q.advantages(inputs)

    def rows(self, policy: Mixture, lam: float, watch: Stopwatch) -> Rows:
        hessian = self.uses_hessian(lam)
        with self.playing(watch):
            b = self.rng.random(self.envs.count) * hessian
            steps, scores = roll_out(self.envs, policy, self._config.block, b, self.rng)
            places = self.q.remember(steps)
        with watch.timing("critic"):
            error = self.q.fit(policy)
        wanted = hessian * (1 - lam * b[steps.slots]) * scores
        bound = self._config.clip * lam
        correction = wanted.clip(-bound, bound)
        self.report = {
            "critic_error": error,
            "curiosity": self.q.curiosity.strength,
            "hessian_share": share(float(np.abs(correction).mean()), lam),
            "hessian_clipped": float((wanted != correction).mean()),
            "hessian_kept": float(correction @ wanted / (wanted @ wanted)) if wanted.any() else 1.0,
        }
        weights = (lam + correction) / (len(places) * (1 - self.algo.gamma))
        return Rows(torch.from_numpy(weights), {"places": places})


def roll_out(
    envs: Environments, policy: Mixture, length: int, b: Array, rng: np.random.Generator
) -> tuple[Steps, Array]:
    """`length` steps of π̄_b in every environment, and each state's c_i = Σ_{k<i} Δ(a_k|s_k)/p_k.

    The sum runs over the episode's steps in this call. c_i is the derivative, along Δ, of the
    logarithm of the probability of getting to s_i.
    """
    slots, score = np.arange(envs.count), np.zeros(envs.count)
    steps, scores = [], []
    for _ in range(length):
        first = ~envs.running
        envs.reset(slots[first])
        score = np.where(first, 0, score)
        states = envs.states.copy()
        choice = choose(policy, states, b, rng)
        successors, rewards, terminated, _ = envs.step(slots, choice.actions)
        steps.append(
            Steps(
                slots,
                first,
                states,
                choice.actions,
                choice.chances,
                rewards,
                terminated,
                successors,
            )
        )
        scores.append(score)
        score = score + choice.scores
    return Steps.joined(steps), np.concatenate(scores)
