import numpy as np
import pytest
import torch

from tests.support import agent_for, box_format
from vrcpi_torch.actions.base import sample_rows
from vrcpi_torch.actions.table import Table
from vrcpi_torch.config import NeuralConfig, TabularConfig
from vrcpi_torch.data import states
from vrcpi_torch.data.mixture import Mixture
from vrcpi_torch.data.states import Inputs, Leaf, StateFormat
from vrcpi_torch.networks.encoder import Flat
from vrcpi_torch.networks.network import Network
from vrcpi_torch.oracles.neural import NeuralOracle
from vrcpi_torch.oracles.tabular import TabularOracle

MIXED = StateFormat(
    [Leaf(("x",), (3,), "float32"), Leaf(("k",), (), "int32", (0,), (5,))], Table.numbered(4), True
)


def random_network(format, rng):
    shapes = {
        name: value.shape
        for name, value in Network(format, Flat(format.reals), 8, format.actions, False)
        .initial(rng)
        .items()
    }
    shapes |= dict.fromkeys(["shift", "scale"], (1, format.reals))
    return {k: torch.tensor(rng.normal(size=shape) / 2).float() for k, shape in shapes.items()}


def by_hand(network, inputs):
    w = {name: value.double().numpy() for name, value in network.items()}
    hidden = (inputs.reals.numpy() - w["shift"]) * w["scale"] @ w["w1"] + w["b1"]
    hidden = np.maximum(hidden + w["embedding"][inputs.codes[:, 0]], 0) @ w["w2"] + w["b2"]
    odds = np.exp(np.maximum(hidden, 0) @ w["w3"] + w["b3"]) * inputs.masks.numpy()
    return odds / odds.sum(1, keepdims=True)


def random_inputs(count, rng):
    masks = rng.random((count, 4)) < 0.5
    masks[:, 0] = True
    return MIXED.decode(
        MIXED.pack([rng.normal(size=(count, 3)), rng.integers(5, size=count), masks])
    )


@pytest.mark.parametrize("count", [1, 3000])
def test_the_stack_equals_the_weighted_sum_of_its_networks(count):
    rng = np.random.default_rng(0)
    inputs = random_inputs(count, rng)
    uniform = inputs.masks.numpy() / inputs.masks.numpy().sum(1, keepdims=True)
    mixture, expected = Mixture.uniform(NeuralOracle(MIXED, NeuralConfig(), rng), 0.1), uniform
    for eta in (0.5, 0.2, 0.3, 0.1):
        network = random_network(MIXED, rng)
        previous, expected = expected, (1 - eta) * expected + eta * by_hand(network, inputs)
        mixture = mixture.mixed_with(network, eta, prune=0)
        both = mixture.last_two(inputs).numpy()
        assert both == pytest.approx(0.9 * np.stack([expected, previous]) + 0.1 * uniform, abs=1e-6)
        assert not both[:, ~inputs.masks].any()


def test_the_cheap_estimate_is_unbiased():
    rng = np.random.default_rng(1)
    mixture = Mixture.uniform(NeuralOracle(MIXED, NeuralConfig(), rng), 0.1)
    for _ in range(6):
        mixture = mixture.mixed_with(random_network(MIXED, rng), 0.3, 0)
    inputs = random_inputs(4, rng)
    copies = inputs.select(torch.arange(4).repeat(50))
    mean = np.mean([mixture.estimate(copies, 3, rng).view(50, 4, 4).mean(0) for _ in range(300)], 0)
    assert mean == pytest.approx(mixture.probabilities(inputs).numpy(), abs=0.015)


@pytest.mark.parametrize("eta", [0.005, 0.3, 1.0])
def test_pruning_drops_the_oldest_and_keeps_delta_exact(eta):
    rng, format = np.random.default_rng(2), box_format(1, 2)
    mixture = Mixture.uniform(NeuralOracle(format, NeuralConfig(), rng), 0)
    networks = [random_network(format, rng) for _ in range(7)]
    for t in range(int(9 / eta)):
        before, mixture = mixture, mixture.mixed_with(networks[t % 7], eta, prune=0.01)
    kept = mixture.weights[0][mixture.weights[0] > 0]
    assert (1 - eta) ** len(kept) <= 0.01 < mixture.pruned + kept[0]  # enough, and none to spare
    assert mixture.components[-1] is networks[t % 7]
    assert mixture.weights[0, -1] == pytest.approx(eta, rel=0.011)
    assert 0.01 * (1 - eta) ** 2 <= mixture.pruned <= 0.01
    inputs = Inputs(torch.randn(5, 1), None, None)
    torch.testing.assert_close(mixture.last_two(inputs)[1], before.probabilities(inputs))


def test_chunks_give_what_one_pass_does(monkeypatch):
    rng = np.random.default_rng(4)
    mixture = Mixture.uniform(NeuralOracle(MIXED, NeuralConfig(), rng), 0.1)
    for _ in range(3):
        mixture = mixture.mixed_with(random_network(MIXED, rng), 0.3, 0)
    inputs, newest = random_inputs(21, rng), mixture.components[-1]
    whole = mixture.last_two(inputs), mixture.member(newest, inputs)
    monkeypatch.setattr(states, "CHUNK_NUMBERS", 1)
    torch.testing.assert_close((mixture.last_two(inputs), mixture.member(newest, inputs)), whole)


def test_tables_sum_exactly_into_two_components():
    rng, format = (
        np.random.default_rng(3),
        StateFormat([Leaf((), (), "int32", (0,), (4,))], Table.numbered(3), False),
    )
    mixture = Mixture.uniform(TabularOracle(format, TabularConfig(), rng), 0)
    expected = np.full((4, 3), 1 / 3)
    for _ in range(500):
        table = rng.dirichlet(np.ones(3), 4)
        mixture = mixture.mixed_with({"table": torch.tensor(table)}, 0.002, prune=0.01)
        expected = 0.998 * expected + 0.002 * table
    assert (len(mixture.components), mixture.pruned) == (2, 0)
    probabilities = mixture.probabilities(format.decode(format.pack([np.arange(4)])))
    assert probabilities.numpy() == pytest.approx(expected, abs=1e-6)


def test_sampling_follows_the_probabilities():
    probabilities = np.tile(np.float32([0, 0.25, 0, 0.75, 0]), (40_000, 1))
    counts = np.bincount(sample_rows(probabilities, np.random.default_rng(0)), minlength=5)
    assert counts / 40_000 == pytest.approx(probabilities[0], rel=0.03, abs=0)


def test_the_estimate_of_real_actions_is_that_of_the_only_component_with_weight():
    values = {"algo.eta": 1, "estimator.block": 4, "estimator.updates": 4, "algo.capacity": 99}
    agent = agent_for("Pendulum-v1", values).learn(1).learn(1)
    mixture, inputs = agent.policy.mixture, agent.policy.format.decode(agent.envs.states)
    old, new = (mixture.member(each, inputs) for each in mixture.components)
    assert not torch.allclose(old, new, atol=1e-3)
    torch.testing.assert_close(mixture.estimate(inputs, 1, np.random.default_rng(0)), new)
