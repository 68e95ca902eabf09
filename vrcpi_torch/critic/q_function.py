"""The critic: a network that follows Q^{π_t}, learnt from replayed transitions."""

from functools import partial
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from vrcpi_torch.arrays import Tensors
from vrcpi_torch.checkpoints.resumable import Resumable
from vrcpi_torch.config import AlgoConfig, QFunctionConfig
from vrcpi_torch.critic.bonus import Curiosity
from vrcpi_torch.critic.replay import Replay, Steps
from vrcpi_torch.critic.targets import retrace
from vrcpi_torch.data.mixture import Mixture
from vrcpi_torch.data.states import Inputs, StateFormat
from vrcpi_torch.networks.network import (
    InputMoments,
    Network,
    centred,
    small_matrices,
    standardise,
)
from vrcpi_torch.networks.optimiser import Trainer
from vrcpi_torch.networks.stem import Stem
from vrcpi_torch.system.devices import fetched, sent

COMPONENTS_DRAWN = 6  # to stand for π_t in a round's targets
SCALE_RATE = 0.2  # at which the outputs' scales follow the targets'
ADVANTAGE_SHARE = 0.25  # their scale at most, beside V's; a larger surprise is mostly noise
LARGEST_REWARD = 1000  # in units; a larger one becomes the unit, which keeps float32 in range


class Examples(NamedTuple):
    inputs: Inputs  # standardised
    readouts: Tensor  # e_a − π(s), which picks A(s, a) − π·A from the advantages
    targets: Tensor  # of Q(s, a), for each trace: (1 or 2, N)
    values: Tensor  # V(s) and Q(s, a) as they stand
    estimates: Tensor


class QFunction(Resumable):
    """Q(s, a) = V(s) + A(s, a) − π(s)·A(s, ·), from one network.

    Rewards are counted in units of the first that is not 0, and both heads are scaled to their
    targets. So neither the size of rewards matters, nor how small advantages are beside values.
    """

    saved = ("replay", "curiosity", "_trainer", "_inputs", "_fits", "_unit", "_mean", "_scales")

    def __init__(
        self,
        format: StateFormat,
        rings: int,
        algo: AlgoConfig,
        config: QFunctionConfig,
        curiosity: float,
        rng: np.random.Generator,
    ) -> None:
        self._format = format
        self._gamma, self._config, self._rng = algo.gamma, config, rng
        self.replay = Replay(algo.capacity, rings, format.row_bytes, format.device)
        self.curiosity = Curiosity(curiosity, algo.gamma)
        stem = Stem.of(format, config)
        self._network = Network(format, stem, config.width, 1 + format.actions, layer_norm=True)
        parameters = self._network.initial(rng)
        loss = partial(_loss, self._network)
        self._trainer = Trainer(parameters, loss, config, small_matrices(parameters))
        self._inputs = InputMoments(format, stem)
        self._fits = 0
        self._unit, self._mean = 0.0, 0.0
        # Of V, then of each advantage.
        self._scales = torch.ones(1 + format.actions, device=format.device)

    def __call__(self, inputs: Inputs, pi: Tensor) -> Tensor:
        """Q(s, ·), given the policy's probabilities: (N, A)."""
        return self._v_and_q(standardise(inputs, self._inputs.scaling), pi)[1] * (self._unit or 1)

    def advantages(self, inputs: Inputs) -> Tensor:
        """Q(s, ·) less its mean over the legal actions, from the averaged weights."""
        outputs = self._outputs(self._trainer.average, standardise(inputs, self._inputs.scaling))
        return centred(outputs[:, 1:], inputs.masks) * (self._unit or 1)

    def remember(self, steps: Steps) -> Tensor:
        """Store new steps, and return the place of each in `replay`."""
        largest = float(np.abs(steps.rewards).max())
        if largest > LARGEST_REWARD * self._unit:
            shrink = self._unit / largest if self._unit else 1.0
            self._unit, self._mean, self._scales = (
                largest,
                self._mean * shrink,
                self._scales * shrink,
            )
        self._inputs.update(self._format.decode(steps.states).reals)
        self.curiosity.observe(steps)
        return self.replay.add(steps)

    def fit(self, policy: Mixture) -> float:
        """Move towards Q^policy. Returns the share of the targets' variance that Q had missed."""
        config = self._config
        self._fits += 1
        rounds = min(config.rounds, config.updates)
        updates = -(-config.updates // rounds)
        with self._trainer.iteration(self._fits):
            for _ in range(rounds):
                examples = self._examples(policy, updates * config.batch)
                if not len(examples.values):  # tiny windows can hold only last states
                    return 0.0
                self._rescale(examples)
                self._descend(examples, updates)
        return float(F.mse_loss(examples.estimates, examples.targets[0]) / self._scales[0] ** 2)

    def _examples(self, policy: Mixture, count: int) -> Examples:
        """`count` transitions with their Retrace targets, shuffled, or none."""
        config, rng = self._config, self._rng
        windows = self.replay.sample(-(-count // config.window), config.window, config.recency, rng)
        shape = windows.actions.shape
        inputs = self._format.decode(windows.states.flatten(0, 1))
        pi = policy.estimate(inputs, COMPONENTS_DRAWN, rng)
        inputs = standardise(inputs, self._inputs.scaling)
        unit = self._unit or 1
        windows = windows._replace(rewards=(windows.rewards / unit).float())
        if self.curiosity.strength:
            windows.rewards[:-1] += self.curiosity.bonus(inputs, unit, rng).view(shape)[1:]
        v, q = self._v_and_q(inputs, pi)
        tables = q.unflatten(0, shape), pi.unflatten(0, shape)
        traces = (trace for trace in (config.trace, config.advantage_trace) if trace is not None)
        targets = torch.stack([retrace(windows, *tables, self._gamma, each) for each in traces])
        played = rng.permutation(np.flatnonzero(fetched(windows.chances[:-1])))
        rows = sent(np.resize(played, count if len(played) else 0), q.device)  # a few repeat
        actions = windows.actions.flatten()[rows]
        readouts = (-pi[rows]).scatter_add_(1, actions[:, None], q.new_ones(len(rows), 1))
        return Examples(
            inputs.select(rows), readouts, targets.flatten(1)[:, rows], v[rows], q[rows, actions]
        )

    def _rescale(self, examples: Examples) -> None:
        """Follow the targets' scales and leave Q as it is (van Hasselt et al., 2016), except for
        its mean error, which gradient steps would be slow to remove."""
        targets, rate = examples.targets[0], max(SCALE_RATE, 1 / self._fits)
        mean = self._mean + rate * (float(targets.mean()) - self._mean)
        least = 1e-5 * (1 + abs(mean))  # what float32 can still resolve
        spread, surprise = (
            x.std(correction=0) for x in (targets, examples.targets[-1] - examples.values)
        )
        wanted = surprise.clamp(max=ADVANTAGE_SHARE * spread).repeat(len(self._scales))
        wanted[0] = spread
        scales = self._scales.lerp(wanted + least, rate)
        shift = (self._mean - mean + (targets - examples.estimates).mean()) / scales[0]
        for head in (self._trainer.parameters, self._trainer.average):
            head["w3"] *= self._scales / scales
            head["b3"] *= self._scales / scales
            head["b3"][0, 0] += shift
        self._mean, self._scales = mean, scales

    def _descend(self, examples: Examples, updates: int) -> None:
        """Errors of Q count in units of V's scale. A second target is for the advantages alone,
        whose smaller errors count in units of the geometric mean of their scale and V's."""
        shares = self._scales / self._scales[0]
        readouts = [F.pad(examples.readouts, (1, 0), value=1.0) * shares]
        targets = [(examples.targets[0] - self._mean) / self._scales[0]]
        if len(examples.targets) > 1:
            weight = shares[1].sqrt()
            readouts.append(F.pad(examples.readouts, (1, 0)) * weight)
            targets.append((examples.targets[1] - examples.values) * (weight / self._scales[1]))
        columns = torch.stack(readouts, 1), torch.stack(targets, 1)
        self._trainer.descend(updates, examples.inputs, *columns)

    def _outputs(self, parameters: Tensors, standardised: Inputs) -> Tensor:
        return (
            self._format.in_chunks(partial(self._network, parameters), standardised) * self._scales
        )

    def _v_and_q(self, standardised: Inputs, pi: Tensor) -> tuple[Tensor, Tensor]:
        outputs = self._outputs(self._trainer.parameters, standardised)
        v, advantages = self._mean + outputs[:, 0], outputs[:, 1:]
        return v, advantages + (v - (pi * advantages).sum(1))[:, None]


def _loss(
    network: Network, parameters: Tensors, inputs: Inputs, readouts: Tensor, targets: Tensor
) -> Tensor:
    return F.mse_loss((network(parameters, inputs)[:, None] * readouts).sum(2), targets)
