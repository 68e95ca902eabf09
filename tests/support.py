import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import torch

from vrcpi_torch import VRCPI, Config
from vrcpi_torch.actions.table import Table
from vrcpi_torch.checkpoints import archive
from vrcpi_torch.config import EnvConfig, TabularConfig
from vrcpi_torch.config.validation import overridden
from vrcpi_torch.data.dataset import Rows, fixed_row_dataset
from vrcpi_torch.data.mixture import Mixture
from vrcpi_torch.data.states import Leaf, StateFormat
from vrcpi_torch.envs.collector import Collector, Steps
from vrcpi_torch.envs.finite import FiniteEnv
from vrcpi_torch.envs.source import EnvSource
from vrcpi_torch.envs.vector import Environments
from vrcpi_torch.estimators.base import following
from vrcpi_torch.oracles.tabular import TabularOracle
from vrcpi_torch.theory.mdp import FiniteMDP

ROOT = Path(__file__).parents[1]
REFERENCES = json.loads((ROOT / "tests/samples/reference_mdps.json").read_text())

# Every estimator and every oracle, with small iterations.
PARTS = {
    "critic": {"estimator.block": 8},
    "trajectory": {"estimator.name": "trajectory"},
    "paper": {"estimator.name": "paper", "estimator.samples": 32, "algo.gamma": 0.8},
    "tabular": {"oracle.name": "tabular", "estimator.block": 8},
    "tree": {"oracle.name": "tree", "oracle.rows": 256, "estimator.block": 8},
}


def agent_for(env, values=None, **keywords):
    return VRCPI(
        env, config=Config.from_dict(overridden({"device": "cpu"}, values or {})), **keywords
    )


def environments(env, count, seed=0, **settings):
    source = EnvSource.of(EnvConfig(**settings), env)
    return Environments(source, count, np.random.default_rng(seed))


def reference(name):
    """A reference MDP, and its exact values as arrays."""
    values = {key: np.array(value) for key, value in REFERENCES[name].items()}
    return FiniteMDP.of(values["P"], values["r"], values["mu"], float(values["gamma"])), values


def finite_environments(mdp, count, seed=0):
    return environments(lambda: FiniteEnv(mdp), count, seed)


def block_of(envs, policy, length, rng, b=None):
    actor = following(policy, np.zeros(envs.count) if b is None else b, rng)
    return Steps.joined(Collector(envs, actor).block(length))


def table_mixture(format, pi, previous):
    oracle = TabularOracle(format, TabularConfig(), np.random.default_rng(0))
    tables = tuple({"table": torch.tensor(table)} for table in (previous, pi))
    return Mixture(oracle, 0.0, tables, np.array([[0.0, 1.0], [1.0, 0.0]]), 0.0)


def per_state(format, states, rows):
    """Rows summed for each state of a Discrete observation."""
    totals = np.zeros((format.categories, format.actions))
    np.add.at(totals, format.decode(states).codes[:, 0].numpy(), np.asarray(rows))
    return totals


def centre(rows):
    return rows - rows.mean(-1, keepdims=True)


def assert_unbiased(estimates, exact, precision):
    """Within 4.5 standard errors, which must themselves be below `precision` of the exact size."""
    error = np.std(estimates, axis=0, ddof=1) / np.sqrt(len(estimates))
    assert error.max() < precision * np.abs(exact).max()
    assert np.all(np.abs(np.mean(estimates, axis=0) - exact) < 4.5 * error + 1e-6)


def box_format(size, actions, masked=False):
    return StateFormat([Leaf((), (size,), "float32")], Table.numbered(actions), masked)


def dataset_of(format, arrays, gains, weights=None):
    dataset = fixed_row_dataset(format, len(gains))
    fields = {"states": torch.from_numpy(format.pack(arrays)), "gains": torch.tensor(gains).float()}
    weights = np.ones(len(gains)) if weights is None else weights
    dataset.add(Rows(torch.tensor(weights, dtype=torch.float64), fields))
    return dataset


def assert_identical(a, b, path=""):
    """Nested tensors and plain values, bit for bit."""
    if isinstance(a, dict):
        assert a.keys() == b.keys(), path
        for key in a:
            assert_identical(a[key], b[key], f"{path}/{key}")
    elif isinstance(a, list | tuple):
        for i, (x, y) in enumerate(zip(a, b, strict=True)):
            assert_identical(x, y, f"{path}/{i}")
    else:
        assert torch.equal(a, b) if isinstance(a, torch.Tensor) else a == b, path


def assert_same_run(a, b):
    first, second = (archive.read(folder) for folder in (a, b))
    assert_identical(first["learner"], second["learner"])


def launch(*words, **options):
    """`train.py` in a process of its own."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, ROOT / "train.py", *words], **pipes | options)
