"""One network or one tree in place of a mixture."""

import math
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np
from torch import Tensor

from vrcpi_torch.actions.factored import Factored
from vrcpi_torch.actions.table import as_table, centred, gain_unit
from vrcpi_torch.checkpoints.trust import Trust
from vrcpi_torch.config import Config, CriticConfig, NeuralConfig, OracleConfig, TreeConfig
from vrcpi_torch.data.dataset import Dataset, Rows, fixed_row_dataset
from vrcpi_torch.data.mixture import Mixture
from vrcpi_torch.data.nearness import nearness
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
from vrcpi_torch.tools.small_tree import small_tree

ROUNDS = {"mlp": 4, "tree": 10}  # a tree slips more often
FINALISTS, FINAL_EPISODES = 5, 20  # trees of the last rounds, which can differ much in their return
STUDENT = NeuralConfig(
    width=64, stem="fitted", updates=1500, lr=4e-3, tau=0.05, tau_cools_over=10**9
)
STREAM = 3  # keeps these random numbers apart from training's and evaluation's


def distil(
    policy: Policy,
    kind: Literal["mlp", "tree"] = "mlp",
    env: EnvLike | None = None,
    steps: int = 20_000,
    depth: int = 8,
    seed: int = 0,
    trust: Trust = False,
    leaves: int | None = None,
    pairs: bool = True,
) -> Policy:
    """Return a policy of one network, or of one tree, that imitates the mixture.

    It plays `steps` steps in `env`, or else in the policy's own environment. The mixture drives
    first and the student later, so that the student learns to mend its own slips. `trust` is as for
    `evaluate`.

    A tree has at most that `depth` and that many `leaves`. With `pairs`, a question may weigh two
    inputs together. The last five trees play 20 more episodes each, and the best is kept.
    """
    if kind not in ROUNDS:
        raise UsageError(f"A policy cannot be distilled into {kind!r}. {suggestion(kind, ROUNDS)}")
    if not steps >= 1:
        raise UsageError(f"Cannot distil from {steps} steps. Ask for 1 or more.")
    if leaves is not None and leaves < 2:
        raise UsageError(f"A tree cannot choose with leaves={leaves}. Allow 2 or more.")
    teacher, format, count = policy.on_host().mixture, policy.spaces.format, policy.config.env.count
    if kind == "tree":
        as_table(format.kind, "distil=tree")
        require_extra("sklearn", "tree", "distil=tree")
    for_envs, rng = np.random.default_rng([seed, STREAM]).spawn(2)
    rounds, source = ROUNDS[kind], policy.source(trust, env, restarts=True)
    length = math.ceil(steps / (rounds * count))
    dataset, driver = fixed_row_dataset(format, rounds * length * count, nearness(format)), teacher
    students = []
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
            if isinstance(settings, TreeConfig):
                fitted = small_tree(dataset, format, settings, leaves, pairs, rng)
            else:
                fitted = oracle.fit(dataset)
            students.append(Mixture.uniform(oracle, 0.0).mixed_with(fitted, 1.0, 0.0))
            driver = replace(students[-1], floor=teacher.floor)
        student = students[-1]
        if kind == "tree":
            student = max(students[::-1][:FINALISTS], key=partial(_mean_return, envs, rng))
    pinned = Config.from_dict(policy.config.to_dict())  # or other parts would imply other values
    config = replace(pinned, oracle=settings, estimator=CriticConfig(), encoder=None)
    return Policy(student, policy.spaces, config.with_values({"algo.floor": 0.0}))


def _mean_return(envs: Environments, rng: np.random.Generator, policy: Mixture) -> float:
    envs.rewind()
    envs.forget()
    played = Collector(envs, following(policy, np.zeros(FINAL_EPISODES), rng)).play(FINAL_EPISODES)
    return float(np.mean([episode.total_reward for episode in played]))


def _gains(teacher: Mixture, inputs: Inputs, kind: str) -> Tensor:
    if isinstance(actions := teacher.format.kind, Factored):
        return actions.encode(actions.greedy(teacher.at(inputs)))
    pi = teacher.probabilities(inputs)
    return centred(pi.clamp(min=1e-6).log() if kind == "mlp" else pi, inputs.masks)


def _student(dataset: Dataset, kind: str, depth: int, rng: np.random.Generator) -> OracleConfig:
    if kind == "tree":
        return TreeConfig(depth=depth, rows=len(dataset), leaf_rows=4)
    if dataset.q is not None:
        return replace(STUDENT, tau=0.01, tau_cools_over=1)  # which narrows the Gaussians
    # With gains ln π and an entropy term of 1, the best answer is π.
    inputs, gains, _ = dataset.sample(8192, rng)
    return replace(STUDENT, tau=1 / max(float(gain_unit(gains, inputs.masks)), 1e-6))
