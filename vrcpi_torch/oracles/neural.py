"""The neural oracle: a few warm-started gradient steps on the dataset's linear objective."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from torch import Tensor

from vrcpi_torch.arrays import Tensors
from vrcpi_torch.config import NeuralConfig
from vrcpi_torch.data.dataset import Dataset
from vrcpi_torch.data.states import Inputs, StateFormat
from vrcpi_torch.errors import UsageError
from vrcpi_torch.networks.network import (
    InputMoments,
    Network,
    centred,
    mean_gain,
    softmax,
    standardise,
)
from vrcpi_torch.networks.optimiser import Trainer
from vrcpi_torch.networks.stem import Stem
from vrcpi_torch.oracles.base import Oracle, stacked

UPDATES_PER_DRAW = 32  # bounds the memory of a long call
MOST_COOLING = 30


class NeuralOracle(Oracle):
    saved = ("rng", "_trainer", "_inputs", "_calls")
    config: NeuralConfig

    def __init__(self, format: StateFormat, config: NeuralConfig, rng: np.random.Generator) -> None:
        super().__init__(format, config, rng)
        stem = Stem.of(format, config)
        if config.name == "conv" and stem is None:
            raise UsageError(
                "oracle=conv needs an image of at least 8 by 8 pixels. Use oracle=mlp."
            )
        layer_norm = stem is not None and stem.pooled
        self._network = Network(format, stem, config.width, format.actions, layer_norm)
        loss = partial(_loss, self._network, config.tau)
        self._trainer = Trainer(self._network.initial(rng), loss, config)
        self._inputs = InputMoments(format, stem)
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
        frozen["w3"] *= cooling
        frozen["b3"] *= cooling
        return frozen | self._inputs.scaling

    def _descend(self, dataset: Dataset, updates: int) -> None:
        inputs, gains, _ = dataset.sample(updates * self.config.batch, self.rng)
        self._inputs.update(inputs.reals)
        # Neither a constant in a row nor a common factor changes which policy is best.
        gains = centred(gains, inputs.masks)
        costs = -gains / mean_gain(gains).clamp(min=1e-35)
        self._trainer.descend(updates, standardise(inputs, self._inputs.scaling), costs)

    def probabilities(self, policy: Tensors, inputs: Inputs) -> Tensor:
        return softmax(self._network(policy, standardise(inputs, policy)), inputs.masks)

    def stack(self, policies: Sequence[Tensors]) -> Callable[[Inputs], Tensor]:
        return partial(self.probabilities, stacked(policies))


def _loss(
    network: Network, tau: float, parameters: Tensors, inputs: Inputs, costs: Tensor
) -> Tensor:
    log_pi = softmax(network(parameters, inputs), inputs.masks, log=True)
    return (log_pi.exp() * costs.add(log_pi, alpha=tau)).mean()
