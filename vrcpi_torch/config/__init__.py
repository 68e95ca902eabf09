"""Every setting, declared once, and how a run's values are checked."""

from vrcpi_torch.config.by_space import SPACE_DEFAULTS
from vrcpi_torch.config.identity import continued, frozen, frozen_changes
from vrcpi_torch.config.parts import (
    ESTIMATORS,
    ORACLES,
    CriticConfig,
    CustomOracleConfig,
    NeuralConfig,
    OptimiserConfig,
    OracleConfig,
    PaperConfig,
    QFunctionConfig,
    TabularConfig,
    TrajectoryConfig,
    TreeConfig,
)
from vrcpi_torch.config.run import SECTIONS, Config
from vrcpi_torch.config.sections import AlgoConfig, EnvConfig, EvaluationConfig

__all__ = [
    "ESTIMATORS",
    "ORACLES",
    "SECTIONS",
    "SPACE_DEFAULTS",
    "AlgoConfig",
    "Config",
    "CriticConfig",
    "CustomOracleConfig",
    "EnvConfig",
    "EvaluationConfig",
    "NeuralConfig",
    "OptimiserConfig",
    "OracleConfig",
    "PaperConfig",
    "QFunctionConfig",
    "TabularConfig",
    "TrajectoryConfig",
    "TreeConfig",
    "continued",
    "frozen",
    "frozen_changes",
]
