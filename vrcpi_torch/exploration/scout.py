"""When an explorer plays in the policy's place.

It leads some episodes, and now and then hands one over. So it gives the policy the wide
distribution of starts that the paper calls μ. The policy's own objective stays the task's.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from torch import Tensor

from vrcpi_torch.actions.base import Choice
from vrcpi_torch.arrays import Array
from vrcpi_torch.checkpoints.resumable import Resumable
from vrcpi_torch.critic.learner import Critic
from vrcpi_torch.data.mixture import Mixture
from vrcpi_torch.envs.collector import Actor, Steps, Turn
from vrcpi_torch.envs.vector import Environments, Episode
from vrcpi_torch.exploration.explorer import Explorer
from vrcpi_torch.exploration.stall import Stall

MOST_SHARE = 0.5  # of the environments, and of the critic's turns to learn
SEATS = slice(None, None, 2)  # the environments that it may lead
LEAD = 8  # the mean length of a lead, in lengths of an episode
RATE = 0.1  # of the averages over episodes
GRACE = 8192  # steps, at most, while there is hardly a reward to learn from
PROMISING = 20_000  # steps after a prize
FADING = 100_000  # steps without a prize, after which the share falls as 1/steps
EXHAUSTED = 20_000  # steps more without a new cell than with them, after which none is left


class Outing:
    """The actor of one block. The scout changes only once the block has been played."""

    def __init__(self, scout: Scout, policy: Actor, rng: np.random.Generator) -> None:
        self._scout, self._policy, self._rng = scout, policy, rng
        self.until, self.leading, self.led = scout.until.copy(), list[Array](), list[Array]()

    def __call__(self, turn: Turn) -> Choice:
        scout, choice = self._scout, self._policy(turn)
        if len(new := turn.slots[turn.times == 0]):
            leads = self._rng.exponential(LEAD * scout.usual_length, len(new))
            self.until[new] = leads * (self._rng.random(len(new)) < scout.chances[new])
        until = self.until[turn.slots]
        leading = turn.times < until
        self.leading.append(leading)
        self.led.append(until > 0)
        if scout.explorer and leading.any():
            own = scout.explorer.draw(turn.states[leading])
            choice.actions[leading], choice.chances[leading] = own.actions, own.chances
            choice.scores[leading] = 0  # these actions do not depend on the policy
        return choice


class Scout(Resumable):
    saved = (
        *("_stall", "share", "until", "usual_length"),
        *("_led_returns", "_ceiling", "_record", "_prize_at", "_stalled_at", "_news_at", "_owed"),
    )

    def __init__(
        self,
        envs: Environments,
        critic: Critic,
        make_explorer: Callable[[], Explorer] | None,
        patience: int,
    ) -> None:
        self._patience = patience
        self._envs, self._critic, self._make_explorer = envs, critic, make_explorer
        self._stall = Stall(envs.spaces.actions)
        self.explorer: Explorer | None = None  # made when it is first needed
        self.share = 0.0  # of the environments that it leads
        self.until = np.zeros(envs.count)  # the time up to which it leads each running episode
        self.usual_length = 100.0  # of an episode
        self._led_returns = np.zeros(2)  # their recent mean and mean square
        self._ceiling = self._record = -math.inf  # the largest reward before this stall, and ever
        self._prize_at, self._stalled_at, self._news_at = -PROMISING, 0, 0  # steps
        self._owed = 0.0  # turns to learn

    @property
    def is_out(self) -> bool:
        return bool(self.share or self.until.any())

    @property
    def chances(self) -> Array:
        """That it leads a new episode, in each environment. It keeps to every second one, so that
        it gets its share of the steps however soon its episodes end."""
        seats = np.zeros(len(self.until))
        seats[SEATS] = 1
        return np.asarray(self.share * seats / seats.mean())

    def review(
        self, steps: Steps, places: Tensor, episodes: list[Episode], outing: Outing | None
    ) -> list[Episode]:
        """Take in a block, and return those of its `episodes` that the policy played alone."""
        leading = led = np.zeros(len(places), bool)
        if outing:
            leading, led = np.concatenate(outing.leading), np.concatenate(outing.led)
            self.until = outing.until
            fair = min(float(leading.mean()), MOST_SHARE)
            self._owed += self.share / MOST_SHARE if self._is_hopeful else fair
        episodes = self._own(episodes, led[steps.terminated | steps.truncated])
        now, prizes = self._envs.steps, steps.rewards > self._ceiling
        returns = [episode.total_reward for episode in episodes]
        self._stall.observe(steps, returns, bool(self.explorer and prizes[~led].any()), now)
        self._record = max(self._record, float(steps.rewards.max()))
        if not self.is_out:
            # The best of costs alone is to pay none, which is no find.
            self._ceiling = max(self._record, 0.0) if self._stall.blind else self._record
        if self.explorer and outing:
            self.explorer.remember(steps, places, leading)
        self._set_share(now, bool(prizes.any()))
        return episodes

    def _own(self, episodes: list[Episode], led: Array) -> list[Episode]:
        own = []
        for episode, was_led in zip(episodes, led, strict=False):  # none if some are abandoned
            self.usual_length += RATE * (episode.length - self.usual_length)
            if was_led:
                moments = np.power(episode.total_reward, [1, 2])
                self._led_returns += RATE * (moments - self._led_returns)
            else:
                own.append(episode)
        return own

    @property
    def guide(self) -> Mixture | None:
        """The explorer's policy, while its prizes put it ahead. If the critic values that one, the
        policy learns the whole way to them at once, and not step by step from its end."""
        mean, square = self._led_returns
        ahead = mean - max(square - mean**2, 0) ** 0.5 / 2 > self._stall.best
        prized = self._envs.steps < self._prize_at + PROMISING
        return self.explorer.policy if self.explorer and self.share and prized and ahead else None

    def _set_share(self, now: int, found_prize: bool) -> None:
        rare = self._critic.bonus.strength > 0
        stalled = self._stall.holds(min(GRACE, self._patience) if rare else self._patience)
        if not stalled:
            self._stalled_at = now
        elif found_prize and self.share:
            self._prize_at = now
        if self.share and self._critic.counts.discovered:
            self._news_at = now
        latest = max(self._news_at, self._prize_at, self._stalled_at)
        exhausted = now - latest > EXHAUSTED + latest - self._stalled_at
        if not (self._make_explorer and stalled) or exhausted:
            self.share = 0.0
            return
        if not self.share:  # long episodes would keep it waiting
            self.explorer = self.explorer or self._make_explorer()
            self.until[SEATS] = np.inf
        self.share = MOST_SHARE * FADING / max(now - max(self._prize_at, self._stalled_at), FADING)

    def takes_turn(self) -> bool:
        """Let the explorer learn if it is due, and say whether the critic should skip its turn.

        So a task that is simply solved costs no more time. Both learn where prizes are likely.
        """
        if not (self.explorer and self._owed >= 1):
            return False
        self._owed -= 1
        self.explorer.improve(self._ceiling)
        return not self._is_hopeful

    @property
    def _is_hopeful(self) -> bool:
        return bool(self._stall.blind) or self._envs.steps < self._prize_at + PROMISING

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"explorer": self.explorer and self.explorer.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        if state["explorer"] and self._make_explorer:
            self.explorer = self._make_explorer()
            self.explorer.load_state_dict(state["explorer"])
