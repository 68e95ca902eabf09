"""The neural oracle: a few warm-started gradient steps on the dataset's linear objective."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from vrcpi_torch.actions.base import ActionValues, Temperature
from vrcpi_torch.actions.table import Table, gain_unit
from vrcpi_torch.arrays import Tensors
from vrcpi_torch.config import NeuralConfig
from vrcpi_torch.data.dataset import Dataset
from vrcpi_torch.data.states import Inputs, StateFormat
from vrcpi_torch.networks.catalogue import build_encoder
from vrcpi_torch.networks.network import Network, stacked
from vrcpi_torch.networks.optimiser import Optimiser
from vrcpi_torch.networks.own import copied
from vrcpi_torch.networks.rotation import small_matrices
from vrcpi_torch.networks.scaling import InputMoments
from vrcpi_torch.networks.units import Units
from vrcpi_torch.networks.vision import Vision
from vrcpi_torch.oracles.base import Oracle
from vrcpi_torch.system.devices import moved

UPDATES_PER_DRAW, NUMBERS_PER_DRAW = 32, 2**21  # they bound the memory of a long call
MOST_COOLING = 30
LEAST_TAU = 1e-3  # of an answer that is solved for, which keeps its logits finite


class NeuralOracle(Oracle):
    saved = ("rng", "_trainer", "_inputs", "_calls")
    config: NeuralConfig

    def __init__(self, format: StateFormat, config: NeuralConfig, rng: np.random.Generator) -> None:
        super().__init__(format, config, rng)
        encoder = build_encoder(format, config, rng)
        # Where Q is read through drawn actions, the policy must follow it more closely.
        drawn = not isinstance(format.kind, Table)
        outputs, layer_norm = format.kind.outputs, encoder.normalises or drawn
        units = Units.of(format, encoder)
        self._network = Network(
            format, encoder, config.width, outputs, layer_norm, config.layers, units=units
        )
        parameters = self._network.initial(rng)
        rotated = small_matrices(parameters) if drawn else ()
        self._trainer = Optimiser(parameters, config, rotated, encoder.own)
        self._inputs = InputMoments(format, encoder)
        self._temperature = Temperature(config.tau, torch.ones((), device=format.device))
        self._calls = 0

    def fit(self, dataset: Dataset) -> Tensors:
        self._calls += 1
        cooling = min(MOST_COOLING, 1 + self._calls / self.config.tau_cools_over)
        self._temperature.cooling.fill_(cooling)
        soft = self._solved(dataset) or self._trained(dataset)
        # The network stays soft, so that its gradients do not vanish. Only the answer is cooled.
        self._network.rescale(soft, *moved(self.format.kind.cooling(cooling), self.home()))
        return soft

    def adopt(self, policy: Tensors, age: int) -> None:
        for weights in (self._trainer.parameters, self._trainer.average):
            weights.update(copied({name: policy[name] for name in weights}))
        self._inputs.adopt(policy)
        self._calls = age

    def _solved(self, dataset: Dataset) -> Tensors | None:
        """The loss is least, in every state at once, where the logits are the gains over τ.

        None, unless a network of this oracle's own class gives those gains.
        """
        sees = isinstance(self._network.encoder, Vision)  # so it normalises, as a critic does
        if not (self.config.from_critic and sees and dataset.gain_network):
            return None
        weights = dataset.gain_network()
        own = self._trainer.parameters.items()
        if not all(name in weights and weights[name].shape == x.shape for name, x in own):
            return None
        inputs, gains, _ = dataset.sample(self.config.batch, self.rng)
        unit = gain_unit(gains, inputs.masks)
        sharpness = 1 / (unit * max(self.config.tau, LEAST_TAU))
        self._network.rescale(weights, sharpness.nan_to_num(posinf=1), 0.0)
        return weights

    def _trained(self, dataset: Dataset) -> Tensors:
        config = self.config
        fitting = NUMBERS_PER_DRAW // (config.batch * max(1, self.format.reals))
        at_once = min(UPDATES_PER_DRAW, max(1, fitting))
        with self._trainer.iteration(self._calls):
            for done in range(0, config.updates, at_once):
                self._descend(dataset, min(at_once, config.updates - done))
        return copied(self._trainer.average) | self._inputs.scaling

    def _descend(self, dataset: Dataset, updates: int) -> None:
        inputs, gains, _ = dataset.sample(updates * self.config.batch, self.rng)
        self._inputs.update(inputs.reals)
        lessons = self.format.kind.lessons(gains, inputs.masks, self.rng)
        loss = partial(self._loss, dataset.q)
        inputs = self._network.scaled(inputs, self._inputs.scaling)
        self._trainer.descend(loss, updates, inputs, *lessons)

    def _loss(
        self, q: ActionValues | None, parameters: Tensors, inputs: Inputs, *lessons: Tensor
    ) -> Tensor:
        logits = self._network(parameters, inputs)
        return self.format.kind.loss(logits, inputs.masks, self._temperature, q, *lessons)

    def probabilities(self, policy: Tensors, inputs: Inputs) -> Tensor:
        logits = self._network(policy, self._network.scaled(inputs, policy))
        return self.format.kind.distribution(logits, inputs.masks)

    def stack(self, policies: Sequence[Tensors]) -> Callable[[Inputs], Tensor]:
        self._trainer.require_fit(policies[-1])
        return partial(self.probabilities, stacked(policies))
