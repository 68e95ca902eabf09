"""A policy that does what some logs show, fitted by an ordinary oracle."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from torch import Tensor

from vrcpi_torch.arrays import Array, Tensors
from vrcpi_torch.config import NeuralConfig, OracleConfig
from vrcpi_torch.data.dataset import Rows, fixed_row_dataset
from vrcpi_torch.data.mixture import Mixture
from vrcpi_torch.data.nearness import nearness
from vrcpi_torch.envs.collector import Steps
from vrcpi_torch.oracles.base import Oracle
from vrcpi_torch.system.devices import fetched, sent

ROUNDS, UPDATES = 30, 64  # at most, and a network's gradient steps in each
PATIENCE, PROGRESS = 3, 1.005  # rounds in which the agreement may fail to grow by this factor
HELD_OUT = 32, 2048  # an eighth of the steps, within these bounds
SURE = 3.5  # standard errors, by which an agreement must be above 0


class Imitation(NamedTuple):
    policy: Tensors
    foretells: bool  # the actions of steps that it had not seen, as it cannot in random logs


def imitate(
    steps: Steps,
    config: OracleConfig,
    build: Callable[[OracleConfig], Oracle],
    rng: np.random.Generator,
) -> Imitation:
    """Too few steps to spare any are taken on trust."""
    oracle = build(config)
    format, order = oracle.format, rng.permutation(len(steps.states))
    if isinstance(config, NeuralConfig):
        tau = 1 / (3 + math.log(format.kind.outputs))  # a sure action gets 95% or more
        cools = 1 if format.kind.has_reals else 10**9  # only that narrows a Gaussian
        oracle = build(replace(config, updates=UPDATES, tau=tau, tau_cools_over=cools))
    held = min(len(order) // 8, HELD_OUT[1])
    taught, tested = (order[held:], order[:held]) if held >= HELD_OUT[0] else (order, order)
    dataset = fixed_row_dataset(format, len(order), nearness(format))

    def encoded(rows: Array) -> Tensor:
        return format.kind.encode(sent(steps.actions[rows], format.device))

    dataset.add(Rows.alike(steps.states[taught], encoded(taught)))
    best, sure, stalled = 0.0, taught is tested, 0
    for _ in range(ROUNDS):
        agreement = _agreement(oracle, oracle.fit(dataset), steps.states[tested], encoded(tested))
        mean, error = agreement.mean(), agreement.std() / math.sqrt(len(tested))
        sure |= bool(mean > SURE * error)
        best, stalled = (mean, 0) if mean > PROGRESS * best else (best, stalled + 1)
        if stalled == PATIENCE:
            break
    dataset.add(Rows.alike(steps.states[tested], encoded(tested)))
    return Imitation(oracle.fit(dataset), sure)


def _agreement(oracle: Oracle, policy: Tensors, states: Array, actions: Tensor) -> Array:
    """For each step, the product of how the policy and the action depart from a uniform choice."""
    inputs, kind = oracle.format.decode(states), oracle.format.kind
    pi = Mixture.uniform(oracle, 0.0).member(policy, inputs)
    # A distribution begins with the mean of the encoded action.
    uniform = kind.uniform(pi, inputs.masks).to(pi.device).expand_as(pi)[:, : kind.encoded]
    return fetched(((pi[:, : kind.encoded] - uniform) * (actions - uniform)).sum(1))
