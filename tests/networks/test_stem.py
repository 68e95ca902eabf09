import numpy as np
import pytest
import torch
import torch.nn.functional as F
from gymnasium.spaces import Box, Discrete

from tests import zoo
from tests.support import agent_for
from vrcpi_torch import make_agent
from vrcpi_torch.actions.table import Table
from vrcpi_torch.data.states import Leaf, StateFormat
from vrcpi_torch.networks.network import Network, stacked
from vrcpi_torch.networks.scaling import InputMoments, standardise
from vrcpi_torch.networks.stem import Stem


@pytest.mark.parametrize(
    ("shape", "first", "kind", "pooled"),
    [
        ((10, 9, 4), False, "plain", False),
        ((10, 9, 4), False, "pooled", True),
        ((3, 40, 44), True, "pooled", False),
    ],
)
def test_the_stem_is_a_convolution_and_stacks(shape, first, kind, pooled):
    format = StateFormat(
        [Leaf(("x",), (2,), "float32"), Leaf(("image",), shape, "uint8")], Table.numbered(2), False
    )
    stem, rng = Stem.of(format, kind == "pooled"), np.random.default_rng(0)
    networks = [Network(format, stem, 4, 2, False).initial(rng) for _ in range(2)]
    reals = torch.from_numpy(rng.normal(size=(2, 5, format.reals))).float()
    together = stem(stacked(networks), reals)
    for parameters, inputs, features in zip(networks, reals, together, strict=True):
        image = inputs[:, 2:].view(5, *shape)
        image = image if first else image.permute(0, 3, 1, 2)
        for i, (kernel, stride, channels) in enumerate(stem.layers):
            weight = parameters[f"kernel{i}"].view(kernel, kernel, -1, channels).permute(3, 2, 0, 1)
            image = F.conv2d(image, weight, stride=stride).relu()
        expected = image.permute(0, 2, 3, 1).flatten(1)
        if pooled:
            expected = torch.cat([expected, 3 * image.amax((2, 3))], 1)
            expected = F.layer_norm(expected, expected.shape[1:])
        expected = torch.cat([expected, inputs[:, :2]], 1)
        torch.testing.assert_close(features, expected, atol=1e-4, rtol=0)
        torch.testing.assert_close(stem(parameters, inputs), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("kind", ["pooled", "plain"])
def test_a_speck_on_a_bright_background_stays_visible(kind):
    format = StateFormat([Leaf((), (10, 10), "uint8")], Table.numbered(2), False)
    images = np.full((100, 100), 128) + 127 * np.eye(100)
    inputs = format.decode(format.pack([images]))
    moments = InputMoments(format, Stem.of(format, kind == "pooled"))
    moments.update(inputs.reals)
    assert standardise(inputs, moments.scaling).reals.numpy() == pytest.approx(
        10 * np.eye(100), abs=0.11
    )


@pytest.mark.parametrize(("name", "convolves"), [("neural", True), ("conv", True), ("mlp", False)])
def test_images_choose_convolutions_by_themselves(name, convolves):
    small = {"env.count": 1, "estimator.updates": 1, "oracle.updates": 1, "oracle.name": name}
    agent = agent_for(lambda: zoo.AnySpaces(Box(0, 1, (8, 8, 2)), Discrete(2)), small).learn(1)
    assert ("kernel0_0" in agent.policy.mixture.components[0]) == convolves


def test_atari_takes_an_iteration_with_the_standard_wrappers():
    small = "env.count=1", "estimator.block=8", "estimator.updates=2", "estimator.batch=8"
    agent = make_agent("env=Atari", *small, "oracle.batch=4", "algo.capacity=100").learn(1)
    assert agent.envs.spaces.format.row_bytes == 4 * 84 * 84
    assert agent.policy.probabilities(np.zeros((4, 84, 84), np.uint8)).sum() == pytest.approx(1)
