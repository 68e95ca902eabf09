"""Moving Q towards Q^{π_t}, in rounds of fresh targets from replayed steps."""

from abc import ABC, abstractmethod
from functools import partial
from typing import ClassVar, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from vrcpi_torch.arrays import Tensors
from vrcpi_torch.checkpoints.resumable import Resumable
from vrcpi_torch.config import QFunctionConfig
from vrcpi_torch.critic.horizon import Horizon, offsets
from vrcpi_torch.critic.loss import equations
from vrcpi_torch.critic.noise import Noise
from vrcpi_torch.critic.q_function import QFunction
from vrcpi_torch.critic.replay import Replay, Windows
from vrcpi_torch.critic.targets import Reading, retrace, uncorrected
from vrcpi_torch.data.mixture import Mixture
from vrcpi_torch.data.states import Inputs
from vrcpi_torch.system.devices import fetched, sent

COMPONENTS_DRAWN = 6  # to stand for π_t in a round's targets
SCALE_RATE = 0.2  # at which the outputs' scales follow the targets'
UNTAUGHT = 3  # fits, in which V's differences say nothing yet
NOISE_DECAY = 0.6  # the weight decay that is added where the targets are all noise


class Examples(NamedTuple):
    inputs: Inputs  # standardised
    actions: Tensor
    pi: Tensor
    targets: Tensor  # of Q(s, a), for each trace: (1 or 2, N)
    values: Tensor  # V(s) and Q(s, a) as they stand
    estimates: Tensor


class QFitter(Resumable, ABC):
    saved: ClassVar[tuple[str, ...]] = ("q", "noise", "_fits")

    def __init__(
        self,
        q: QFunction,
        replay: Replay,
        horizon: Horizon,
        config: QFunctionConfig,
        rng: np.random.Generator,
    ) -> None:
        self.q, self.replay, self.horizon, self.noise = q, replay, horizon, Noise()
        self._config, self._rng = config, rng
        self._fits = 0

    @abstractmethod
    def rewards(self, windows: Windows, inputs: Inputs) -> Tensor:
        """Each step's reward in Q's unit. `inputs` are the windows' states."""

    @property
    def trace(self) -> float:
        return 1 - self.noise.share if self._config.trace is None else self._config.trace

    def _measures_noise(self) -> bool:
        return self._config.trace is None and self._fits > UNTAUGHT

    def label(self, rows: Tensors) -> tuple[Inputs, Tensor]:
        """A dataset's rows, which are places in the replay: their states and their gains."""
        inputs = self.q.format.decode(self.replay.states(rows["places"]))
        return inputs, rows["gains"] if "gains" in rows else self.q.labels(inputs)

    def fit(self, policy: Mixture) -> float:
        """Returns the share of the targets' variance that Q had missed."""
        config, q = self._config, self.q
        self._fits += 1
        rounds = min(config.rounds, config.updates)
        updates, rate = -(-config.updates // rounds), max(SCALE_RATE, 1 / self._fits)
        with q.optimiser.iteration(self._fits):
            for number in range(rounds):
                inputs, actions, pi, targets, values, estimates = self.examples(
                    policy, updates * config.batch, number == 0 and self._measures_noise()
                )
                if not len(values):  # tiny windows can hold only last states
                    return 0.0
                error = (targets[0] - estimates).mean()
                q.rescale(*q.scale.follow(targets[0], targets[-1] - values, error, rate))
                inputs, deviations = q.posed(inputs, actions, pi)
                q.optimiser.decay(NOISE_DECAY * self.noise.share * updates)
                q.descend(updates, inputs, equations(deviations, targets, values, q.scale))
        return float(F.mse_loss(estimates, targets[0]) / q.scale.spreads[0] ** 2)

    def examples(self, policy: Mixture, count: int, measures_noise: bool = False) -> Examples:
        """`count` transitions with their targets, shuffled, or none."""
        config, q, rng = self._config, self.q, self._rng
        windows = self.replay.sample(-(-count // config.window), config.window, config.recency, rng)
        shape, actions = windows.acted.shape, windows.actions.flatten(0, 1)
        inputs = q.format.decode(windows.states.flatten(0, 1))
        pi = policy.estimate(inputs, COMPONENTS_DRAWN, rng)
        windows = windows._replace(rewards=self.rewards(windows, inputs))
        inputs = q.standardised(inputs)
        can_fall = q.can_fall(windows)
        reading = q.read(inputs, actions, pi, rng)
        by_time = Reading(*(column.view(shape) for column in reading))
        cuts = getattr(config, "retrace", True) and not can_fall
        traced = by_time if cuts else uncorrected(windows, by_time)
        returns = partial(retrace, windows, traced, self.horizon.gamma)
        if self.horizon.fixed:
            windows.rewards[:-1] -= offsets(returns(0) - by_time.taken[:-1], windows)
        first = returns(self.trace)
        if self.noise.share:
            first.lerp_(returns(1), self.noise.late_signal)
        second = [] if config.advantage_trace is None else [returns(config.advantage_trace)]
        targets = torch.stack([first, *second])
        played = rng.permutation(np.flatnonzero(fetched(windows.acted[:-1])))
        rows = sent(np.resize(played, count if len(played) else 0), pi.device)  # a few repeat
        examples = Examples(
            inputs.select(rows),
            actions[rows],
            pi[rows],
            targets.flatten(1)[:, rows],
            reading.baselines[rows],
            reading.taken[rows],
        )
        if measures_noise and len(rows):
            near = returns(0).flatten()[rows]
            self.noise.add_errors(near - examples.estimates, examples.values)
            if self.noise.share:
                kind, halves = q.format.kind, windows.halves.flatten()[rows]
                deviations = kind.encode(examples.actions) - examples.pi[:, : kind.encoded]
                later = returns(1).flatten()[rows] - near
                self.noise.add_later_errors(later, examples.inputs, deviations, halves)
        return examples
