"""The critic of the task's own rewards, with all that it keeps of the steps so far."""

from typing import Any

import numpy as np
from torch import Tensor

from vrcpi_torch.arrays import Array
from vrcpi_torch.config import QFunctionConfig
from vrcpi_torch.critic.bonus import Bonus
from vrcpi_torch.critic.counts import Counts
from vrcpi_torch.critic.fitting import COMPONENTS_DRAWN, QFitter
from vrcpi_torch.critic.horizon import Horizon
from vrcpi_torch.critic.q_function import QFunction
from vrcpi_torch.critic.replay import Replay, Windows
from vrcpi_torch.data.mixture import Mixture
from vrcpi_torch.data.states import Inputs
from vrcpi_torch.envs.collector import Steps
from vrcpi_torch.system.devices import fetched, sent

STEPS_A_FIT, MOST_FITS = 64, 20  # when it catches up
READ_AT_ONCE = 1024  # steps, to bound the memory
LEAST_CHANCE = 0.02  # of a logged action, which was taken however unlikely the policy finds it


class Critic(QFitter):
    saved = (*QFitter.saved, "replay", "counts", "bonus", "horizon")

    def __init__(
        self,
        q: QFunction,
        replay: Replay,
        bonus: Bonus,
        horizon: Horizon,
        config: QFunctionConfig,
        rng: np.random.Generator,
    ) -> None:
        super().__init__(q, replay, horizon, config, rng)
        self.bonus, self.counts = bonus, Counts(q.format, replay, q.moments)

    def adopt(self, q: dict[str, Any], age: int) -> None:
        """Go on from another run's saved Q, at the learning rate that follows `age` fits."""
        self.q.load_state_dict(q)
        self._fits = age

    def remember(self, steps: Steps, counted: bool = False) -> Tensor:
        """Store new steps, and return the place of each in `replay`.

        Visits are counted while the bonus lasts, and if they are to be `counted`.
        """
        self.q.scale.admit(steps.rewards, steps.terminated)
        self.q.moments.update(self.q.format.decode(steps.states).reals)
        self.bonus.observe(steps)
        places = self.replay.add(steps)
        if counted or self.bonus.strength:
            self.counts.add(places)
        else:
            self.counts.skip()
        return places

    def _measures_noise(self) -> bool:
        """While rewards are rare, each looks like noise, and is all there is to learn from."""
        return super()._measures_noise() and not self.bonus.strength

    def rewards(self, windows: Windows, inputs: Inputs) -> Tensor:
        scale = self.q.scale
        rewards = (scale.believed(windows.rewards, windows.terminated) / scale.unit).float()
        if self.bonus.strength:
            rewards[:-1] += self.bonus(self.counts.rarity(inputs, windows.acted), scale.unit)[1:]
        return rewards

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
