"""One network or one tree in place of a mixture, fitted by the same oracles that built it."""

import math
from contextlib import closing
from dataclasses import replace
from typing import Literal

import numpy as np
from torch import Tensor

from vrcpi_torch.actions.factored import Factored
from vrcpi_torch.actions.table import as_table, centred, gain_unit
from vrcpi_torch.checkpoints.trust import Trust
from vrcpi_torch.config import Config, CriticConfig, NeuralConfig, OracleConfig, TreeConfig
from vrcpi_torch.data.anchor import nearness
from vrcpi_torch.data.dataset import Dataset, Rows, fixed_row_dataset
from vrcpi_torch.data.mixture import Mixture
from vrcpi_torch.data.states import Inputs
from vrcpi_torch.envs.collector import Collector, Steps
from vrcpi_torch.envs.source import EnvLike
from vrcpi_torch.envs.vector import Environments
from vrcpi_torch.errors import UsageError, suggestion
from vrcpi_torch.estimators.base import following
from vrcpi_torch.oracles.catalogue import build_oracle
from vrcpi_torch.policy import Policy
from vrcpi_torch.system.imports import require_extra
from vrcpi_torch.system.threads import torch_threads

ROUNDS = {"mlp": 4, "tree": 16}  # a tree slips more often, and is quicker to fit again
STUDENT = NeuralConfig(width=64, updates=1500, lr=4e-3, tau=0.05, tau_cools_over=10**9)
STREAM = 3  # keeps these random numbers apart from training's and evaluation's


def distil(
    policy: Policy,
    kind: Literal["mlp", "tree"] = "mlp",
    env: EnvLike | None = None,
    steps: int = 20_000,
    depth: int = 8,
    seed: int = 0,
    trust: Trust = False,
) -> Policy:
    """Return a policy of one network, or of one tree of that `depth`, that imitates the mixture.

    It plays `steps` steps in `env`, or else in the policy's own environment. The mixture drives
    first and the student later, so that the student learns to mend its own slips. `trust` is as for
    `evaluate`.
    """
    if kind not in ROUNDS:
        raise UsageError(f"A policy cannot be distilled into {kind!r}. {suggestion(kind, ROUNDS)}")
    if not steps >= 1:
        raise UsageError(f"Cannot distil from {steps} steps. Ask for 1 or more.")
    teacher, format, count = policy.on_host().mixture, policy.spaces.format, policy.config.env.count
    if kind == "tree":
        as_table(format.kind, "distil=tree")
        require_extra("sklearn", "tree", "distil=tree")
    for_envs, rng = np.random.default_rng([seed, STREAM]).spawn(2)
    rounds, source = ROUNDS[kind], policy.source(trust, env, restarts=True)
    length = math.ceil(steps / (rounds * count))
    dataset, driver = fixed_row_dataset(format, rounds * length * count, nearness(format)), teacher
    with (
        closing(Environments(source, count, for_envs, policy.spaces)) as envs,
        envs.borrowed(),
        torch_threads(policy.config.threads),
    ):
        for _ in range(rounds):
            collector = Collector(envs, following(driver, np.zeros(envs.count), rng))
            states = Steps.joined(collector.block(-(-length * count // envs.count))).states
            dataset.add(Rows.alike(states, _gains(teacher, format.decode(states), kind)))
            settings = _student(dataset, kind, depth, rng)
            oracle = build_oracle(settings, format, rng)
            student = Mixture.uniform(oracle, 0.0).mixed_with(oracle.fit(dataset), 1.0, 0.0)
            driver = replace(student, floor=teacher.floor)
    pinned = Config.from_dict(policy.config.to_dict())  # or other parts would imply other values
    config = replace(pinned, oracle=settings, estimator=CriticConfig(), encoder=None)
    return Policy(student, policy.spaces, config.with_values({"algo.floor": 0.0}))


def _gains(teacher: Mixture, inputs: Inputs, kind: str) -> Tensor:
    if isinstance(actions := teacher.format.kind, Factored):
        return actions.encode(actions.greedy(teacher.at(inputs)))
    pi = teacher.probabilities(inputs)
    return centred(pi.clamp(min=1e-6).log() if kind == "mlp" else pi, inputs.masks)


def _student(dataset: Dataset, kind: str, depth: int, rng: np.random.Generator) -> OracleConfig:
    if kind == "tree":
        return TreeConfig(depth=depth, rows=2 * len(dataset), leaf_rows=4)
    if dataset.q is not None:
        return STUDENT
    # With gains ln π and an entropy term of 1, the best answer is π.
    inputs, gains, _ = dataset.sample(8192, rng)
    return replace(STUDENT, tau=1 / max(float(gain_unit(gains, inputs.masks)), 1e-6))
