"""From an estimator's settings to the estimator."""

from collections.abc import Callable

import numpy as np
import torch

from vrcpi_torch.config import Config
from vrcpi_torch.envs.vector import Environments
from vrcpi_torch.estimators.base import Estimator
from vrcpi_torch.estimators.critic import CriticEstimator
from vrcpi_torch.estimators.paper import PaperEstimator
from vrcpi_torch.estimators.trajectory import TrajectoryEstimator

BUILT_IN: dict[str, Callable[..., Estimator]] = {
    "critic": CriticEstimator,
    "trajectory": TrajectoryEstimator,
    "paper": PaperEstimator,
}


def build_estimator(
    config: Config, envs: Environments, rng: np.random.Generator, device: torch.device
) -> Estimator:
    return BUILT_IN[config.estimator.name](envs, config.algo, config.estimator, rng, device)
