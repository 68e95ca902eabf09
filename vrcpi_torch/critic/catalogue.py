"""From an estimator's settings to its critic."""

import numpy as np

from vrcpi_torch.config import AlgoConfig, QFunctionConfig
from vrcpi_torch.critic.bonus import Bonus
from vrcpi_torch.critic.learner import Critic
from vrcpi_torch.critic.q_function import QFunction
from vrcpi_torch.critic.replay import Replay
from vrcpi_torch.data.states import StateFormat
from vrcpi_torch.networks.catalogue import build_encoder
from vrcpi_torch.networks.network import Network
from vrcpi_torch.networks.optimiser import Optimiser
from vrcpi_torch.networks.rotation import small_matrices


def build_critic(
    config: QFunctionConfig,
    algo: AlgoConfig,
    format: StateFormat,
    rings: int,
    curiosity: float,
    rng: np.random.Generator,
) -> Critic:
    replay = Replay(algo.capacity, rings, format)
    network = Network(format, build_encoder(format, config), config.width, 1 + format.actions, True)
    parameters = network.initial(rng)
    q = QFunction(network, Optimiser(parameters, config, small_matrices(parameters)))
    return Critic(q, replay, Bonus(curiosity, algo.gamma), algo.gamma, config, rng)
