import numpy as np
import pytest
import torch
import torch.nn.functional as F
from gymnasium import spaces

from tests import zoo
from tests.support import agent_for
from vrcpi_torch.actions.table import Table
from vrcpi_torch.data.states import Inputs, StateFormat
from vrcpi_torch.envs.layout import leaves_of
from vrcpi_torch.networks.network import Network, stacked
from vrcpi_torch.networks.scaling import InputMoments, standardise
from vrcpi_torch.networks.vision import Vision
from vrcpi_torch.system.precision import rounding_allowed

TINY = {"env.count": 2, "estimator.updates": 2, "estimator.batch": 16, "oracle.updates": 1}


def format_of(space):
    return StateFormat(leaves_of(space), Table.numbered(2), False)


def box(*shape):
    return spaces.Box(0, 1, shape)


@pytest.mark.parametrize(
    ("space", "layouts"),
    [
        (box(40, 40), [(1, 40, 40, 1)]),
        (box(10, 10, 10), [(1, 10, 10, 10)]),
        (box(4, 84, 84), [(4, 84, 84, 1)]),
        (box(4, 56, 64, 3), [(4, 56, 64, 3)]),
        (box(4, 3, 56, 64), [(12, 56, 64, 1)]),
        (spaces.MultiBinary((9, 8)), [(1, 9, 8, 1)]),
        (spaces.Tuple([box(8, 8), box(3), box(9, 9)]), [(1, 8, 8, 1), (1, 9, 9, 1)]),
        (spaces.Box(0, 255, (7, 7, 3), np.uint8), [(1, 7, 7, 3)]),
        (spaces.Box(0, 255, (7, 7), np.uint8), []),
        (box(7, 7, 3), []),
        (box(100), []),
        (spaces.Box(-np.inf, np.inf, (8, 17)), []),
        (spaces.MultiDiscrete(np.full((8, 8), 3)), []),
        (spaces.Box(0, np.tile(np.arange(1, 9, dtype=np.float32), (8, 1))), []),
    ],
)
def test_what_is_an_image(space, layouts):
    assert [image[1:5] for image in format_of(space).images] == layouts


def test_a_stack_of_colour_frames_beside_numbers_against_plain_torch():
    stem = Vision(format_of(spaces.Tuple([box(2), box(2, 16, 30, 3)])), 8)
    rng = np.random.default_rng(0)
    networks = [stem.initial(rng) for _ in range(2)]
    reals = torch.from_numpy(rng.normal(size=(2, 5, 2882))).float()
    for own, inputs, features in zip(networks, reals, stem(stacked(networks), reals), strict=True):
        x = inputs[:, 2:].view(5, 2, 16, 30, 3).permute(0, 1, 4, 2, 3).flatten(1, 2)
        x = F.conv2d(x, own["kernel0_0"].T.view(16, 6, 2, 3), stride=(2, 3)).relu()
        x = F.conv2d(x, own["kernel0_1"].T.view(32, 16, 4, 4), stride=2).relu()
        x = x.permute(0, 2, 3, 1).flatten(1) @ own["dense0"] + 3 * x.amax((2, 3)) @ own["maxima0"]
        expected = torch.cat([F.layer_norm(x, (8,)).relu(), inputs[:, :2]], 1)
        torch.testing.assert_close(features, expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("shape", [(8, 14), (15, 15), (30, 30), (8, 101), (31, 17)])
def test_no_two_cells_look_alike(shape):
    format = format_of(box(*shape))
    stem, cells = Vision(format, 32), torch.eye(format.reals)
    features = stem(stem.initial(np.random.default_rng(0)), torch.cat([10 * cells, 0 * cells[:1]]))
    assert torch.pdist(features).min() > 0.1


def test_small_integers_are_symbols_as_well_as_numbers():
    board = spaces.Box(-9, 99, (5, 5, 2), np.int64)
    format = format_of(spaces.Tuple([board, box(1), board]))
    network = Network(format, Vision(format, 8), 8, 2, True)
    parameters, values = network.initial(np.random.default_rng(0)), torch.tensor([-1, 0, 5, 11, 50])
    reals = torch.zeros(5, format.reals)
    reals[:, -1] = values
    inputs, blind = Inputs(reals, None, None), dict.fromkeys(["shift", "scale"], 0 * reals[:1])
    symbols = network.first(parameters, network.scaled(inputs, blind))
    assert torch.pdist(symbols[:4]).min() > 0.01 and torch.allclose(symbols[3], symbols[4])
    both = network.first(parameters, network.scaled(inputs, blind | {"scale": reals[:1] * -0.1}))
    assert torch.pdist(both).min() > 0.01


def test_only_learning_rounds(monkeypatch):
    stem = Vision(format_of(box(10, 10)), 8)
    parameters, reals = stem.initial(np.random.default_rng(0)), torch.eye(100)
    exact = stem(parameters, reals)
    monkeypatch.setattr("vrcpi_torch.system.precision.low_precision", lambda _: torch.bfloat16)
    with rounding_allowed():
        assert 0 < (stem(parameters, reals) - exact).abs().max() < 0.05
    assert torch.equal(stem(parameters, reals), exact)


def test_a_screen_loses_its_background_and_a_rare_number_beside_it_counts():
    format = format_of(spaces.Tuple([box(20, 20), box(1)]))
    background = np.random.default_rng(0).random(400)
    pictures, flags = background + np.eye(400), np.arange(400) == 1
    inputs, moments = (
        format.decode(format.pack([pictures, flags])),
        InputMoments(format, Vision(format, 8)),
    )
    moments.update(inputs.reals)
    reals = standardise(inputs, moments.scaling).reals.numpy()
    assert np.array_equal(reals > 5, np.column_stack([np.eye(400), flags]))
    assert np.abs(reals[reals < 5]).max() < 0.7


@pytest.mark.parametrize("actions", [spaces.Discrete(3), box(2), spaces.MultiBinary(20)])
def test_images_choose_their_defaults_for_any_actions(actions):
    space = spaces.Dict(a=box(40, 40), b=box(2), c=spaces.Box(0, 9, (5, 5, 1), np.uint8))
    agent = agent_for(lambda: zoo.AnySpaces(space, actions), TINY).learn(1)
    critic = agent.algorithm.estimator.critic.q.optimiser.parameters
    assert "kernel0_1" in critic and "kernel0_1" in agent.policy.mixture.components[0]
