"""From an oracle's settings to the oracle."""

from dataclasses import replace

import numpy as np

from vrcpi_torch.actions.table import as_table
from vrcpi_torch.config import CustomOracleConfig, OracleConfig
from vrcpi_torch.config.keywords import name_of
from vrcpi_torch.data.states import StateFormat
from vrcpi_torch.errors import UsageError
from vrcpi_torch.oracles.base import Oracle
from vrcpi_torch.oracles.neural import NeuralOracle
from vrcpi_torch.oracles.tabular import TabularOracle
from vrcpi_torch.oracles.tree import TreeOracle
from vrcpi_torch.system.imports import import_user_object

BUILT_IN: dict[str, type[Oracle]] = {
    "neural": NeuralOracle,
    "mlp": NeuralOracle,
    "conv": NeuralOracle,
    "tabular": TabularOracle,
    "tree": TreeOracle,
}


def build_oracle(
    config: OracleConfig,
    format: StateFormat,
    rng: np.random.Generator,
    own: type[Oracle] | None = None,
) -> Oracle:
    """`own` is a user's class, given directly instead of by name."""
    kind = own or BUILT_IN.get(config.name) or import_user_object(config.name)
    if not (isinstance(kind, type) and issubclass(kind, Oracle)):
        raise UsageError(
            f"{config.name} is not an oracle. Make it a subclass of vrcpi_torch.Oracle."
        )
    if not issubclass(kind, NeuralOracle):
        as_table(format.kind, f"oracle={config.name}")
    return kind(format, config, rng)


def config_for(own: type[Oracle], config: OracleConfig) -> OracleConfig:
    """Settings that name a user's class, keeping the options that `config` has for it."""
    kept = config if isinstance(config, CustomOracleConfig) else CustomOracleConfig()
    return replace(kept, name=name_of(own))
