"""The critic: a network that follows Q^{π_t}, learnt from replayed transitions."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from vrcpi_torch.config import AlgoConfig, QFunctionConfig
from vrcpi_torch.envs.vector import Environments
from vrcpi_torch.estimators.curiosity import Curiosity
from vrcpi_torch.estimators.replay import Replay, Steps
from vrcpi_torch.estimators.retrace import retrace
from vrcpi_torch.mixture import Mixture
from vrcpi_torch.networks import InputMoments, Network, Trainer, centred, minibatches, standardise
from vrcpi_torch.stateful import Stateful
from vrcpi_torch.states import Inputs
from vrcpi_torch.stem import Stem

TUNE = {
    "gap": 0.35,
    "ln": True,
    "draws": 6,
    "rounds": 2,
    "pop": 0.2,
    "level": 1.0,
    "huber": 0,
    "wd": 0.0,
    "cb1": 0.6,
}


class QFunction(Stateful):
    """Q = unit·(mean + deviation·(value + small advantages)).

    `unit` is the size of the first reward that is not 0, and `mean` and `deviation` follow the
    targets, so learning does not depend on the scale of the rewards.
    """

    saved = ("replay", "curiosity", "_trainer", "_inputs", "_fits", "_unit", "_mean", "_deviation")

    def __init__(
        self,
        envs: Environments,
        algo: AlgoConfig,
        config: QFunctionConfig,
        curiosity: float,
        rng: np.random.Generator,
    ) -> None:
        self._format, self._gamma, self._config, self._rng = (
            envs.spaces.format,
            algo.gamma,
            config,
            rng,
        )
        self.replay = Replay(algo.capacity, envs.count, self._format.row_bytes)
        self.curiosity = Curiosity(curiosity, algo.gamma)
        stem, outputs = Stem.of(self._format), 1 + self._format.actions
        self._network = Network(self._format, stem, config.width, outputs, layer_norm=True)
        self._trainer = Trainer(self._network.initial(rng))
        self._inputs = InputMoments(self._format.reals, stem)
        self._fits = 0
        self._unit, self._mean, self._deviation = 0.0, 0.0, 1.0

    def __call__(self, inputs: Inputs) -> Tensor:
        """Q(s, ·): (N, A)."""
        return self._in_units(standardise(inputs, self._inputs.scaling)) * (self._unit or 1)

    def advantages(self, inputs: Inputs) -> Tensor:
        """Q(s, ·) less its mean over the legal actions, without the rounding of a subtraction."""
        scaled = standardise(inputs, self._inputs.scaling)
        raw = self._network(self._trainer.parameters, scaled)[:, 1:]
        return centred(raw, inputs.masks) * (TUNE["gap"] * self._deviation * (self._unit or 1))

    def remember(self, steps: Steps) -> Tensor:
        """Store new steps, and return the place of each in `replay`."""
        self._unit = self._unit or float(np.abs(steps.rewards).max())
        self._inputs.update(self._format.decode(steps.states).reals)
        steps = steps._replace(rewards=steps.rewards / (self._unit or 1))
        self.curiosity.observe(steps)
        return self.replay.add(steps)

    def fit(self, policy: Mixture) -> float:
        """Move towards Q^policy. Returns the mean squared error in units of the targets' variance."""
        self._fits += 1
        for _ in range(TUNE["rounds"]):
            error = self._round(policy)
        return error

    def _round(self, policy):
        config = self._config
        updates = config.updates // TUNE["rounds"]
        inputs, actions, targets, estimates = self._examples(policy, updates)
        if not len(targets):
            return 0.0
        self._follow(targets, estimates)
        targets = (targets - self._mean) / self._deviation
        readouts = self._readouts(actions, inputs.masks)
        rate = config.lr * max(0.1, 1 / (1 + self._fits / config.lr_halved_after))
        updates, error = min(updates, len(targets)), torch.zeros(())
        parts = (
            minibatches(inputs, updates),
            *(t.tensor_split(updates) for t in (readouts, targets)),
        )
        leaves = self._trainer.differentiable()
        with torch.enable_grad():
            for batch, readout, target in zip(*parts, strict=True):
                loss = (F.huber_loss if TUNE["huber"] else F.mse_loss)(
                    (self._network(leaves, batch) * readout).sum(1), target
                )
                self._trainer.descend(loss, leaves, rate, TUNE["wd"], TUNE["cb1"])
                error += loss.detach()
        return float(error) / updates

    def _examples(self, policy: Mixture, updates) -> tuple[Inputs, Tensor, Tensor]:
        """Standardised states, actions and targets, shuffled."""
        config, rng = self._config, self._rng
        count = -(-updates * config.batch // config.window)
        windows = self.replay.sample(count, config.window, config.recency, rng)
        shape = windows.actions.shape
        inputs = self._format.decode(windows.states.flatten(0, 1))
        pi = policy.estimate(inputs, TUNE["draws"], rng).unflatten(0, shape)
        inputs = standardise(inputs, self._inputs.scaling)
        if self.curiosity.strength:
            windows.rewards[:-1] += self.curiosity.bonus(inputs, rng).view(shape)[1:]
        q = self._in_units(inputs).unflatten(0, shape)
        targets = retrace(windows, q, pi, self._gamma, config.trace)
        rows = torch.from_numpy(rng.permutation(np.flatnonzero(windows.chances[:-1].numpy())))
        actions = windows.actions.flatten()[rows]
        return inputs.select(rows), actions, targets.flatten()[rows], q.flatten(0, 1)[rows, actions]

    def _in_units(self, standardised: Inputs) -> Tensor:
        raw = self._network(self._trainer.parameters, standardised)
        q = raw[:, :1] + TUNE["gap"] * centred(raw[:, 1:], standardised.masks)
        return self._mean + self._deviation * q

    def _readouts(self, actions: Tensor, masks: Tensor | None) -> Tensor:
        """For each action, the weights that turn the network's outputs into its normalised Q."""
        one_hot = torch.zeros(len(actions), self._format.actions).scatter_(1, actions[:, None], 1.0)
        return F.pad(TUNE["gap"] * centred(one_hot, masks), (1, 0), value=1.0)

    def _follow(self, targets: Tensor, estimates: Tensor) -> None:
        """Move the output's scale towards the targets', leaving Q as it is (van Hasselt, 2016)."""
        rate = max(TUNE["pop"], 1 / self._fits)
        mean = self._mean + rate * (float(targets.mean()) - self._mean)
        offset = float((targets - estimates).mean())
        spread = (
            float(targets.std(correction=0))
            + 1e-4 * (1 + abs(mean))
            + abs(offset) * (1 - TUNE["level"])
        )
        deviation = self._deviation + rate * (spread - self._deviation)
        head = self._trainer.parameters
        head["w3"] *= self._deviation / deviation
        head["b3"] *= self._deviation / deviation
        head["b3"][0, 0] += (self._mean - mean + TUNE["level"] * offset) / deviation
        self._mean, self._deviation = mean, deviation
