"""Which device the setting `device` means for a learner."""

import numpy as np
import torch

from vrcpi_torch.config import Config, CustomOracleConfig, NeuralConfig, QFunctionConfig
from vrcpi_torch.data.states import StateFormat
from vrcpi_torch.errors import UsageError
from vrcpi_torch.networks.catalogue import build_encoder
from vrcpi_torch.system import devices

# In one forward pass of a minibatch. Below it, launching kernels costs more than the arithmetic.
WORTH_A_GPU = 2**22


def choose_device(config: Config, format: StateFormat) -> torch.device:
    if config.device == "cpu" or (config.device == "auto" and not _is_large(config, format)):
        return devices.HOST
    if not isinstance(config.oracle, NeuralConfig | CustomOracleConfig):
        raise UsageError(f"oracle={config.oracle.name} runs only on the CPU. Use device=cpu.")
    device = devices.gpu()
    if device is None and config.device == "cuda":
        raise UsageError(
            "device=cuda needs a GPU and a CUDA build of torch, and torch finds no GPU here. Use "
            "device=cpu, or install such a build."
        )
    return device or devices.HOST


def _is_large(config: Config, format: StateFormat) -> bool:
    """Your own oracle may not expect a GPU, so it gets one only by `device=cuda`."""
    if not isinstance(config.oracle, NeuralConfig):
        return False
    parts = config.oracle, config.estimator
    return any(
        part.batch * _weights(format, part) >= WORTH_A_GPU
        for part in parts
        if isinstance(part, NeuralConfig | QFunctionConfig)
    )


def _weights(format: StateFormat, part: NeuralConfig | QFunctionConfig) -> int:
    rng = np.random.default_rng(0)
    encoder = build_encoder(format, part, rng)
    layers = (encoder.features + (part.layers - 1) * part.width) * part.width
    if encoder.own:
        return layers + encoder.own.size
    return layers + sum(each.numel() for each in encoder.initial(rng).values())
