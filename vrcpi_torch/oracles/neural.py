"""The neural oracle: a few warm-started gradient steps on the dataset's linear objective."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from torch import Tensor

from vrcpi_torch.actions.table import centred, mean_gain, softmax
from vrcpi_torch.arrays import Tensors
from vrcpi_torch.config import NeuralConfig
from vrcpi_torch.data.dataset import Dataset
from vrcpi_torch.data.states import Inputs, StateFormat
from vrcpi_torch.networks.catalogue import build_encoder
from vrcpi_torch.networks.network import Network, stacked
from vrcpi_torch.networks.optimiser import Optimiser
from vrcpi_torch.networks.scaling import InputMoments, standardise
from vrcpi_torch.oracles.base import Oracle

UPDATES_PER_DRAW = 32  # bounds the memory of a long call
MOST_COOLING = 30


class NeuralOracle(Oracle):
    saved = ("rng", "_trainer", "_inputs", "_calls")
    config: NeuralConfig

    def __init__(self, format: StateFormat, config: NeuralConfig, rng: np.random.Generator) -> None:
        super().__init__(format, config, rng)
        encoder = build_encoder(format, config)
        self._network = Network(
            format, encoder, config.width, format.kind.outputs, encoder.normalises
        )
        self._trainer = Optimiser(self._network.initial(rng), config)
        self._inputs = InputMoments(format, encoder)
        self._calls = 0

    def fit(self, dataset: Dataset) -> Tensors:
        config = self.config
        self._calls += 1
        with self._trainer.iteration(self._calls):
            for done in range(0, config.updates, UPDATES_PER_DRAW):
                self._descend(dataset, min(UPDATES_PER_DRAW, config.updates - done))
        frozen = {name: value.clone() for name, value in self._trainer.average.items()}
        # The network stays soft, so that its gradients do not vanish. Only the answer is cooled.
        cooling = min(MOST_COOLING, 1 + self._calls / config.tau_cools_over)
        self._network.rescale(frozen, cooling, 0.0)
        return frozen | self._inputs.scaling

    def _descend(self, dataset: Dataset, updates: int) -> None:
        inputs, gains, _ = dataset.sample(updates * self.config.batch, self.rng)
        self._inputs.update(inputs.reals)
        # Neither a constant in a row nor a common factor changes which policy is best.
        gains = centred(gains, inputs.masks)
        costs = -gains / mean_gain(gains).clamp(min=1e-35)
        self._trainer.descend(self._loss, updates, standardise(inputs, self._inputs.scaling), costs)

    def probabilities(self, policy: Tensors, inputs: Inputs) -> Tensor:
        logits = self._network(policy, standardise(inputs, policy))
        return self.format.kind.distribution(logits, inputs.masks)

    def stack(self, policies: Sequence[Tensors]) -> Callable[[Inputs], Tensor]:
        return partial(self.probabilities, stacked(policies))

    def _loss(self, parameters: Tensors, inputs: Inputs, costs: Tensor) -> Tensor:
        log_pi = softmax(self._network(parameters, inputs), inputs.masks, log=True)
        return (log_pi.exp() * costs.add(log_pi, alpha=self.config.tau)).mean()
