"""The neural oracle: a few warm-started gradient steps on the dataset's linear objective."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from vrcpi_torch.arrays import Tensors
from vrcpi_torch.config import NeuralConfig
from vrcpi_torch.dataset import Dataset
from vrcpi_torch.errors import UsageError
from vrcpi_torch.networks import (
    InputMoments,
    Network,
    Trainer,
    centred,
    minibatches,
    softmax,
    standardise,
)
from vrcpi_torch.oracles.base import Oracle, stacked
from vrcpi_torch.states import Inputs, StateFormat
from vrcpi_torch.stem import Stem

TUNE = {"pergain": 0.0, "cool": 100.0, "owd": 0.0}


class NeuralOracle(Oracle):
    saved = ("rng", "_trainer", "_inputs")
    config: NeuralConfig

    def __init__(self, format: StateFormat, config: NeuralConfig, rng: np.random.Generator) -> None:
        super().__init__(format, config, rng)
        stem = None if config.name == "mlp" else Stem.of(format)
        if config.name == "conv" and stem is None:
            raise UsageError(
                "oracle=conv needs an image of at least 8 by 8 pixels. Use oracle=mlp."
            )
        self._network = Network(format, stem, config.width, format.actions, layer_norm=False)
        self._trainer = Trainer(self._network.initial(rng))
        self._inputs = InputMoments(format.reals, stem)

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
                log_pi = softmax(self._network(leaves, batch), batch.masks, log=True)
                loss = (
                    log_pi.exp()
                    * torch.add(
                        -gain,
                        log_pi,
                        alpha=config.tau
                        * (0.25 + 0.75 / (1 + self._inputs._batches / TUNE["cool"])),
                    )
                ).mean()
                self._trainer.descend(loss, leaves, config.lr, TUNE["owd"])
        frozen = {name: value.clone() for name, value in self._trainer.parameters.items()}
        return frozen | self._inputs.scaling

    def probabilities(self, policy: Tensors, inputs: Inputs) -> Tensor:
        return softmax(self._network(policy, standardise(inputs, policy)), inputs.masks)

    def stack(self, policies: Sequence[Tensors]) -> Callable[[Inputs], Tensor]:
        return partial(self.probabilities, stacked(policies))
