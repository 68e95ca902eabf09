"""From a part's settings to its encoder."""

import numpy as np

from vrcpi_torch.config import NeuralConfig, QFunctionConfig
from vrcpi_torch.data.states import StateFormat
from vrcpi_torch.errors import UsageError
from vrcpi_torch.networks.encoder import Encoder, Flat
from vrcpi_torch.networks.own import OwnEncoder
from vrcpi_torch.networks.stem import Stem


def build_encoder(
    format: StateFormat, config: NeuralConfig | QFunctionConfig, rng: np.random.Generator
) -> Encoder:
    if format.encoder is not None:
        return OwnEncoder(format.encoder, format, rng)
    stem = None if config.name == "mlp" else Stem.of(format, config.stem == "pooled")
    if config.name == "conv" and stem is None:
        raise UsageError("oracle=conv needs an image of at least 8 by 8 pixels. Use oracle=mlp.")
    return stem or Flat(format.reals)
