"""From an estimator's settings to its critic."""

from functools import partial

import numpy as np

from vrcpi_torch.actions.factored import Factored
from vrcpi_torch.arrays import Tensors
from vrcpi_torch.config import AlgoConfig, CriticConfig, QFunctionConfig
from vrcpi_torch.critic.bonus import Bonus
from vrcpi_torch.critic.factored_q import MEMBERS, FactoredQ, WithAction
from vrcpi_torch.critic.horizon import Horizon
from vrcpi_torch.critic.learner import Critic
from vrcpi_torch.critic.q_function import QFunction
from vrcpi_torch.critic.replay import Replay
from vrcpi_torch.critic.table_q import TableQ
from vrcpi_torch.data.states import StateFormat
from vrcpi_torch.errors import UsageError
from vrcpi_torch.networks.catalogue import build_encoder
from vrcpi_torch.networks.network import Network, stacked
from vrcpi_torch.networks.optimiser import Optimiser
from vrcpi_torch.networks.rotation import small_matrices
from vrcpi_torch.networks.units import Units
from vrcpi_torch.system.precision import low_precision


def build_critic(
    config: QFunctionConfig,
    algo: AlgoConfig,
    format: StateFormat,
    rings: int,
    rng: np.random.Generator,
) -> Critic:
    if config.advantage_trace is not None and not format.actions:
        raise UsageError(
            "estimator.advantage_trace trains the advantages of choices, and these actions are "
            "all real-valued. Set it to null."
        )
    replay = Replay(algo.capacity, rings, format)
    bonus, horizon = Bonus(0.0, algo.gamma), Horizon(algo.gamma)
    if isinstance(config, CriticConfig):  # a control variate must estimate the true Q
        bonus = Bonus(config.curiosity, algo.gamma)
        horizon = Horizon(algo.gamma, config.finite_horizon)
    return Critic(build_q(config, format, rng), replay, bonus, horizon, config, rng)


def build_q(config: QFunctionConfig, format: StateFormat, rng: np.random.Generator) -> QFunction:
    kind, encoder = format.kind, build_encoder(format, config, rng)
    build = partial(Network, format, width=config.width, layer_norm=True, layers=config.layers)

    def optimiser(parameters: Tensors) -> Optimiser:
        return Optimiser(parameters, config, small_matrices(parameters), encoder.own)

    if not isinstance(kind, Factored):
        network = build(encoder, outputs=1 + len(kind))
        return TableQ(network, optimiser(network.initial(rng)))
    joint = WithAction(encoder, kind)
    outputs, precision = 1 + len(kind) + joint.interactions, low_precision(format.device)
    network = build(joint, outputs=outputs, precision=precision, units=Units.of(format, encoder, 1))
    members = stacked([network.initial(rng) for _ in range(MEMBERS)])
    return FactoredQ(network, optimiser(members), kind)
