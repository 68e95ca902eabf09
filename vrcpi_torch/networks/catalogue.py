"""From a part's settings to its encoder."""

import numpy as np

from vrcpi_torch.config import NeuralConfig, QFunctionConfig
from vrcpi_torch.data.states import StateFormat
from vrcpi_torch.errors import UsageError
from vrcpi_torch.networks.encoder import Encoder, Flat
from vrcpi_torch.networks.own import OwnEncoder
from vrcpi_torch.networks.stem import Stem
from vrcpi_torch.networks.vision import Vision


def build_encoder(
    format: StateFormat, config: NeuralConfig | QFunctionConfig, rng: np.random.Generator
) -> Encoder:
    if format.encoder is not None:
        return OwnEncoder(format.encoder, format, rng)
    stem: Encoder | None = None
    if config.name != "mlp" and config.stem == "fitted":
        stem = Vision(format, config.width) if format.images else None
    elif config.name != "mlp":
        stem = Stem.of(format, config.stem == "pooled")
    if config.name == "conv" and stem is None:
        raise UsageError("oracle=conv needs an image of at least 8 by 8 pixels. Use oracle=mlp.")
    return stem or Flat(format.reals)
