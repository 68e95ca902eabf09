"""The critic: it moves Q towards Q^{π_t}, in rounds of fresh targets from replayed steps."""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from vrcpi_torch.arrays import Array
from vrcpi_torch.checkpoints.resumable import Resumable
from vrcpi_torch.config import QFunctionConfig
from vrcpi_torch.critic.bonus import Bonus
from vrcpi_torch.critic.loss import equations
from vrcpi_torch.critic.q_function import QFunction
from vrcpi_torch.critic.replay import Replay
from vrcpi_torch.critic.targets import Reading, retrace
from vrcpi_torch.data.mixture import Mixture
from vrcpi_torch.data.states import Inputs
from vrcpi_torch.envs.collector import Steps
from vrcpi_torch.networks.scaling import standardise
from vrcpi_torch.system.devices import fetched, sent

COMPONENTS_DRAWN = 6  # to stand for π_t in a round's targets
STEPS_A_FIT, MOST_FITS = 64, 20  # when it catches up
READ_AT_ONCE = 1024  # steps, to bound the memory
LEAST_CHANCE = 0.02  # of a logged action, which was taken however unlikely the policy finds it
SCALE_RATE = 0.2  # at which the outputs' scales follow the targets'


class Examples(NamedTuple):
    inputs: Inputs  # standardised
    actions: Tensor
    pi: Tensor
    targets: Tensor  # of Q(s, a), for each trace: (1 or 2, N)
    values: Tensor  # V(s) and Q(s, a) as they stand
    estimates: Tensor


class Critic(Resumable):
    saved = ("q", "replay", "bonus", "_fits")

    def __init__(
        self,
        q: QFunction,
        replay: Replay,
        bonus: Bonus,
        gamma: float,
        config: QFunctionConfig,
        rng: np.random.Generator,
    ) -> None:
        self.q, self.replay, self.bonus = q, replay, bonus
        self._gamma, self._config, self._rng = gamma, config, rng
        self._fits = 0

    def remember(self, steps: Steps) -> Tensor:
        """Store new steps, and return the place of each in `replay`."""
        self.q.scale.admit(steps.rewards, steps.terminated)
        self.q.moments.update(self.q.format.decode(steps.states).reals)
        self.bonus.observe(steps)
        return self.replay.add(steps)

    def catch_up(self, steps: Steps, policy: Mixture, logged: bool = False) -> None:
        """Learn from steps that came outside an iteration.

        In `logged` ones, the policy's chances stand in for those of whoever played.
        """
        for start in range(0, len(steps.times), READ_AT_ONCE):
            part = Steps(*(column[start : start + READ_AT_ONCE] for column in steps))
            self.remember(part._replace(chances=self._chances(part, policy)) if logged else part)
        for _ in range(min(len(steps.times) // STEPS_A_FIT, MOST_FITS)):
            self.fit(policy)

    def _chances(self, steps: Steps, policy: Mixture) -> Array:
        q, inputs = self.q, self.q.format.decode(steps.states)
        pi = policy.estimate(inputs, COMPONENTS_DRAWN, self._rng)
        reading = q.read(q.standardised(inputs), sent(steps.actions, pi.device), pi, self._rng)
        return fetched(reading.chances).clip(min=LEAST_CHANCE)

    def fit(self, policy: Mixture) -> float:
        """Returns the share of the targets' variance that Q had missed."""
        config, q = self._config, self.q
        self._fits += 1
        rounds = min(config.rounds, config.updates)
        updates, rate = -(-config.updates // rounds), max(SCALE_RATE, 1 / self._fits)
        with q.optimiser.iteration(self._fits):
            for _ in range(rounds):
                inputs, actions, pi, targets, values, estimates = self.examples(
                    policy, updates * config.batch
                )
                if not len(values):  # tiny windows can hold only last states
                    return 0.0
                error = (targets[0] - estimates).mean()
                q.rescale(*q.scale.follow(targets[0], targets[-1] - values, error, rate))
                inputs, deviations = q.posed(inputs, actions, pi)
                q.descend(updates, inputs, equations(deviations, targets, values, q.scale))
        return float(F.mse_loss(estimates, targets[0]) / q.scale.spreads[0] ** 2)

    def examples(self, policy: Mixture, count: int) -> Examples:
        """`count` transitions with their targets, shuffled, or none."""
        config, q, rng = self._config, self.q, self._rng
        windows = self.replay.sample(-(-count // config.window), config.window, config.recency, rng)
        shape, actions = windows.acted.shape, windows.actions.flatten(0, 1)
        inputs = q.format.decode(windows.states.flatten(0, 1))
        pi = policy.estimate(inputs, COMPONENTS_DRAWN, rng)
        rewards = q.scale.believed(windows.rewards, windows.terminated)
        windows = windows._replace(rewards=(rewards / q.scale.unit).float())
        if self.bonus.strength:
            # With its history, every state would be rare. A user's encoder gets them unscaled.
            present = q.format.present(standardise(inputs, q.moments.scaling))
            windows.rewards[:-1] += self.bonus(present, q.scale.unit, rng).view(shape)[1:]
        inputs = q.standardised(inputs)
        reading = q.read(inputs, actions, pi, rng)
        by_time = Reading(*(column.view(shape) for column in reading))
        traces = (trace for trace in (config.trace, config.advantage_trace) if trace is not None)
        targets = torch.stack([retrace(windows, by_time, self._gamma, each) for each in traces])
        played = rng.permutation(np.flatnonzero(fetched(windows.acted[:-1])))
        rows = sent(np.resize(played, count if len(played) else 0), pi.device)  # a few repeat
        return Examples(
            inputs.select(rows),
            actions[rows],
            pi[rows],
            targets.flatten(1)[:, rows],
            reading.baselines[rows],
            reading.taken[rows],
        )
