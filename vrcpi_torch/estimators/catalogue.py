"""From an estimator's settings to the estimator."""

from functools import partial

import numpy as np

from vrcpi_torch.config import AlgoConfig, CriticConfig, PaperConfig, TrajectoryConfig
from vrcpi_torch.config.parts import EstimatorConfig
from vrcpi_torch.critic.catalogue import build_critic
from vrcpi_torch.data.states import StateFormat
from vrcpi_torch.envs.vector import Environments
from vrcpi_torch.estimators.base import Estimator
from vrcpi_torch.estimators.critic import CriticEstimator
from vrcpi_torch.estimators.paper import PaperEstimator
from vrcpi_torch.estimators.trajectory import TrajectoryEstimator
from vrcpi_torch.exploration.explorer import Explorer, FitterMaker
from vrcpi_torch.exploration.scout import Scout


def build_estimator(
    config: EstimatorConfig,
    algo: AlgoConfig,
    envs: Environments,
    format: StateFormat,
    make_oracle: FitterMaker,
    rng: np.random.Generator,
) -> Estimator:
    """`make_oracle` is for an explorer."""
    match config:
        case CriticConfig():
            critic = build_critic(config, algo, format, envs.count, rng)
            explorer = partial(Explorer, critic, make_oracle, algo=algo, config=config, rng=rng)
            scout = Scout(envs, critic, explorer if config.curiosity else None, config.patience)
            return CriticEstimator(envs, critic, scout, algo, config, rng)
        case TrajectoryConfig():
            control = build_critic(config, algo, format, envs.count, rng) if config.critic else None
            return TrajectoryEstimator(envs, format, control, algo, config.episodes, rng)
    assert isinstance(config, PaperConfig)
    return PaperEstimator(envs, format, algo, config, rng)
