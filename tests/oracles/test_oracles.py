import numpy as np
import pytest

from tests.support import box_format, dataset_of
from vrcpi_torch import UsageError
from vrcpi_torch.actions.table import Table
from vrcpi_torch.config import NeuralConfig, TabularConfig, TreeConfig
from vrcpi_torch.data.mixture import Mixture
from vrcpi_torch.data.states import Leaf, StateFormat
from vrcpi_torch.oracles.catalogue import build_oracle
from vrcpi_torch.oracles.improvement import measure_improvement

RNG = np.random.default_rng


def quadrants():
    """The best action is 0 on the left, and 1 or 2 on the right. Features are badly scaled."""
    points = RNG(0).uniform(-1, 1, (2000, 2))
    best = np.where(points[:, 0] < 0, 0, 1 + (points[:, 1] > 0))
    return dataset_of(box_format(2, 3), [points * [1e-3, 1e3] + [0, 1e4]], np.eye(3)[best])


@pytest.mark.parametrize(
    ("config", "tolerance"),
    [
        (NeuralConfig(updates=300, tau=0), 0.02),
        (NeuralConfig(updates=300, tau=0.3), 0.02 + 0.3 * np.log(3)),
        (TreeConfig(depth=2), 0.005),
    ],
)
def test_the_oracle_meets_its_tolerance(config, tolerance):
    dataset, oracle = quadrants(), build_oracle(config, box_format(2, 3), RNG(0))
    policy = oracle.fit(dataset)
    assert (
        0
        <= measure_improvement(dataset, Mixture.uniform(oracle, 0), policy, True, RNG(0)).shortfall
        < tolerance
    )


def test_the_network_is_warm_started_and_its_copies_are_frozen():
    dataset, oracle = (
        quadrants(),
        build_oracle(NeuralConfig(updates=5, tau=0), box_format(2, 3), RNG(0)),
    )
    policies = [oracle.fit(dataset) for _ in range(12)]
    first, last = (
        measure_improvement(
            dataset, Mixture.uniform(oracle, 0), policies[i], True, RNG(0)
        ).shortfall
        for i in (0, -1)
    )
    assert last < first / 2


@pytest.mark.parametrize(
    "config", [NeuralConfig(updates=200, tau=0), TreeConfig(), TabularConfig()]
)
def test_weights_and_costs_decide_not_majorities(config):
    format = StateFormat([Leaf((), (2,), "int32", (-1, 3), (2, 3))], Table.numbered(3), True)
    states = np.array([[-1, 5]] * 3 + [[0, 3]] * 2 + [[0, 4]])
    gains = np.array([[1, 0, 0], [1, 0, 0], [0, 9, 0], [1, 0, 0], [0, 0, 1], [0, -2, -1]])
    masks = np.array([[1, 1, 1]] * 5 + [[0, 1, 1]], bool)
    dataset = dataset_of(format, [states, masks], gains, [1, 1, 1, 1, 4, 2])
    oracle = build_oracle(config, format, RNG(0))
    [(inputs, _, _)] = dataset.batches()
    assert oracle.probabilities(oracle.fit(dataset), inputs).argmax(1).tolist() == [
        1,
        1,
        1,
        2,
        2,
        2,
    ]


@pytest.mark.parametrize(("cools_over", "factor"), [(10**9, 1), (1, 3), (2, 2)])
def test_the_answer_is_the_soft_optimum_cooled(cools_over, factor):
    format = box_format(1, 2)
    dataset = dataset_of(format, [np.zeros((4, 1))], np.array([[7.0, 3.0]] * 4))
    config = NeuralConfig(updates=400, lr=1e-3, tau=4, tau_cools_over=cools_over)
    oracle, [(inputs, _, _)] = build_oracle(config, format, RNG(0)), dataset.batches()
    oracle.fit(dataset)
    best, other = oracle.probabilities(oracle.fit(dataset), inputs)[0].log().tolist()
    assert best - other == pytest.approx(factor * 2 / config.tau, rel=0.05)  # gains become ±1


def test_a_tree_prints_as_rules():
    points = np.float32([[0, 0], [2, 0], [2, 1], [0, 1]] * 20)
    dataset = dataset_of(box_format(2, 3), [points], np.eye(3)[[0, 1, 2, 0] * 20])
    oracle = build_oracle(TreeConfig(), box_format(2, 3), RNG(0))
    assert oracle.describe(oracle.fit(dataset)).splitlines() == [
        "if x[0] <= 1:",
        "    action 0",
        "else:",
        "    if x[1] <= 0.5:",
        "        action 1",
        "    else:",
        "        action 2",
    ]


def test_a_table_needs_discrete_observations():
    with pytest.raises(UsageError, match="oracle=mlp"):
        build_oracle(TabularConfig(), box_format(2, 2), RNG(0))
