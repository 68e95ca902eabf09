import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium import spaces

from tests import zoo
from tests.support import agent_for, assert_identical, environments
from vrcpi_torch import VRCPI
from vrcpi_torch.evaluation import evaluate
from vrcpi_torch.networks.encoder import Flat
from vrcpi_torch.networks.network import Network, stacked
from vrcpi_torch.networks.units import Units
from vrcpi_torch.tools.export import export

FOUR = spaces.MultiDiscrete([5] * 4)


def box(*shape):
    return spaces.Box(-1, 1, shape)


def format_of(observations, actions=FOUR):
    return environments(lambda: zoo.AnySpaces(observations, actions), 1).spaces.format


class Shelves(zoo.Counter):
    """Each of 16 shelves pays for naming the largest of its own three numbers."""

    observation_space, action_space = box(48), spaces.MultiDiscrete([3] * 16)

    def observe(self):
        self.shown = self.np_random.uniform(-1, 1, 48).astype(np.float32)
        return self.shown

    def reward(self, action):
        return float(np.mean(action == self.shown.reshape(16, 3).argmax(1)))


@pytest.mark.parametrize(
    ("observations", "of_the_second"),
    [
        (box(4), [1]),
        (box(8), [1, 2, 3, 5]),
        (box(5), [0, 1, 2, 4]),
        (spaces.Dict(cash=box(3), day=spaces.Discrete(7), stock=box(4)), [0, 1, 2, 4]),
    ],
)
def test_a_unit_reads_its_numbers_in_each_usual_order_and_the_shared_ones(
    observations, of_the_second
):
    format = format_of(observations)
    assert sorted(Units.of(format, Flat(format.reals)).columns[1].tolist()) == of_the_second


@pytest.mark.parametrize(
    ("observations", "actions"),
    [
        (box(3), FOUR),
        (box(6), FOUR),
        (box(132), FOUR),
        (spaces.Discrete(4), FOUR),
        (box(4), spaces.MultiDiscrete([5, 5, 5, 6])),
        (box(3), spaces.MultiDiscrete([5] * 3)),
        (box(4), box(4)),
    ],
)
def test_other_spaces_have_no_units(observations, actions):
    format = format_of(observations, actions)
    assert Units.of(format, Flat(format.reals)) is None


def test_stacked_and_rescaled_networks_answer_as_each_did():
    format, rng = format_of(box(8)), np.random.default_rng(0)
    network = Network(format, Flat(8), 6, 23, True, units=Units.of(format, Flat(8), 1))
    each = [{k: x + 0.1 for k, x in network.initial(rng).items()} for _ in range(2)]
    inputs = format.decode(format.pack([rng.normal(size=(5, 8))]))
    before = torch.stack([network(parameters, inputs) for parameters in each])
    both, factor = stacked(each), torch.tensor([2.0, *[3.0] * 20, 1.0, 1.0])
    network.rescale(both, factor, torch.tensor(0.5))
    after = network(both, inputs._replace(reals=inputs.reals.expand(2, -1, -1)))
    torch.testing.assert_close(after, factor * before + 0.5)


def test_like_units_are_learnt_soon_resumed_exactly_and_exported(monkeypatch):
    agent = agent_for(Shelves).learn(4000)
    agent.save("agent.pt")
    loaded = VRCPI.load("agent.pt", Shelves).learn(1)
    assert_identical(loaded.record()["learner"], agent.learn(1).record()["learner"])

    seen = np.random.default_rng(0).uniform(-1, 1, (20, 48)).astype(np.float32)
    export(agent.policy, "policy.onnx")
    [given] = onnxruntime.InferenceSession("policy.onnx").run(["action"], {"observation": seen})
    assert np.array_equal(given, agent.policy.predict(seen, deterministic=True)[0])

    monkeypatch.setattr("vrcpi_torch.networks.units.FEWEST", 17)
    shared, apart = (
        evaluate(each.policy, Shelves, 20).greedy.mean
        for each in (agent, agent_for(Shelves).learn(4000))
    )
    assert apart < 3 < 4 < shared  # of 5


def test_units_work_beside_memory_and_categories():
    observations = spaces.Dict(day=spaces.Discrete(7), stock=box(4))
    agent = agent_for(lambda: zoo.AnySpaces(observations, FOUR), {"memory": True}).learn(300)
    assert agent.policy.mixture.components[-1]["w_choices"].abs().sum() > 0
