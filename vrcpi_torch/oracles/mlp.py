"""The neural oracle: a few warm-started gradient steps on the dataset's linear objective."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from vrcpi_torch.arrays import Tensors
from vrcpi_torch.config import NeuralConfig
from vrcpi_torch.dataset import Dataset
from vrcpi_torch.networks import (
    InputMoments,
    Trainer,
    centred,
    initial_mlp,
    minibatches,
    mlp,
    softmax,
    standardise,
)
from vrcpi_torch.oracles.base import Oracle, stacked
from vrcpi_torch.states import Inputs, StateFormat

TUNE = {"pergain": 0.0}


class MlpOracle(Oracle):
    saved = ("rng", "_trainer", "_inputs")
    config: NeuralConfig

    def __init__(self, format: StateFormat, config: NeuralConfig, rng: np.random.Generator) -> None:
        super().__init__(format, config, rng)
        self._trainer = Trainer(initial_mlp(format, config.width, format.actions, rng))
        self._inputs = InputMoments(format.reals)

    def fit(self, dataset: Dataset) -> Tensors:
        config = self.config
        inputs, gains, _ = dataset.sample(config.updates * config.batch, self.rng)
        self._inputs.update(inputs.reals)
        # Neither a constant in a row nor a common factor changes which policy is best.
        gains = centred(gains, inputs.masks)
        sizes = gains.abs().amax(1, keepdim=True)
        gains = gains / ((1 - TUNE["pergain"]) * sizes.mean() + TUNE["pergain"] * sizes).clamp(
            min=1e-35
        )
        batches = minibatches(standardise(inputs, self._inputs.scaling), config.updates)
        leaves = self._trainer.differentiable()
        with torch.enable_grad():
            for batch, gain in zip(batches, gains.split(config.batch), strict=True):
                log_pi = softmax(mlp(leaves, batch), batch.masks, log=True)
                loss = (log_pi.exp() * torch.add(-gain, log_pi, alpha=config.tau)).mean()
                self._trainer.descend(loss, leaves, config.lr)
        frozen = {name: value.clone() for name, value in self._trainer.parameters.items()}
        return frozen | self._inputs.scaling

    def probabilities(self, policy: Tensors, inputs: Inputs) -> Tensor:
        return softmax(mlp(policy, standardise(inputs, policy)), inputs.masks)

    def stack(self, policies: Sequence[Tensors]) -> Callable[[Inputs], Tensor]:
        return partial(self.probabilities, stacked(policies))
