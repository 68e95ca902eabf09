"""One network or one tree in place of a mixture, fitted by the same oracles that built it."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import torch

from vrcpi_torch.actions.table import centred, mean_gain
from vrcpi_torch.config import CriticConfig, NeuralConfig, OracleConfig, TreeConfig
from vrcpi_torch.data.dataset import Rows, fixed_row_dataset
from vrcpi_torch.data.mixture import Mixture
from vrcpi_torch.envs.collector import Collector, Steps
from vrcpi_torch.envs.source import EnvSource
from vrcpi_torch.envs.vector import Environments
from vrcpi_torch.estimators.base import following
from vrcpi_torch.oracles.catalogue import build_oracle
from vrcpi_torch.policy import Policy
from vrcpi_torch.system.imports import require_extra
from vrcpi_torch.system.threads import torch_threads

ROUNDS = {"mlp": 4, "tree": 16}  # a tree slips more often, and is quicker to fit again
STUDENT = NeuralConfig(width=64, updates=1500, lr=4e-3, tau_cools_over=10**9)
STREAM = 3  # keeps these random numbers apart from training's and evaluation's


def distil(
    policy: Policy, source: EnvSource, kind: str, steps: int, depth: int, seed: int
) -> Policy:
    """The teacher drives first and the student later, so that it learns to mend its own slips."""
    if kind == "tree":
        require_extra("sklearn", "tree", "distil=tree")
    for_envs, rng = np.random.default_rng([seed, STREAM]).spawn(2)
    teacher, format, count = policy.on_host().mixture, policy.spaces.format, policy.config.env.count
    rounds = ROUNDS[kind]
    length = -(-steps // (rounds * count))
    dataset, driver = fixed_row_dataset(format, rounds * length * count), teacher
    with (
        closing(Environments(source, count, for_envs, policy.spaces)) as envs,
        torch_threads(policy.config.threads),
    ):
        for _ in range(rounds):
            collector = Collector(envs, following(driver, np.zeros(count), rng))
            states = Steps.joined(collector.block(length)).states
            inputs = format.decode(states)
            gains = teacher.probabilities(inputs)
            if kind == "mlp":
                gains = gains.clamp(min=1e-6).log()
            fields = {"states": torch.from_numpy(states), "gains": centred(gains, inputs.masks)}
            dataset.add(Rows(torch.ones(len(states), dtype=torch.float64), fields))
            settings: OracleConfig = TreeConfig(depth=depth, rows=2 * len(dataset), leaf_rows=4)
            if kind == "mlp":  # with gains ln π and an entropy term of 1, the best answer is π
                size = float(mean_gain(dataset.sample(8192, rng).gains))
                settings = replace(STUDENT, tau=1 / max(size, 1e-6))
            oracle = build_oracle(settings, format, rng)
            student = Mixture.uniform(oracle, 0.0).mixed_with(oracle.fit(dataset), 1.0, 0.0)
            driver = replace(student, floor=teacher.floor)
    config = replace(policy.config, oracle=settings, estimator=CriticConfig())
    return Policy(student, policy.spaces, config.with_values({"algo.floor": 0.0}))
