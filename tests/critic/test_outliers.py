"""One wild value must not spoil a scale."""

import itertools

import numpy as np
import pytest
import torch
from gymnasium import spaces

from tests import zoo
from tests.support import agent_for, box_format
from vrcpi_torch.critic.scale import ValueScale
from vrcpi_torch.networks.encoder import Flat
from vrcpi_torch.networks.scaling import InputMoments
from vrcpi_torch.system.devices import HOST

BIT = spaces.Box(-np.inf, np.inf, (1,)), np.array([[0.0], [1.0]], np.float32)


def glitching(method, value):
    """The bit task, in which `method` gives `value` once."""
    calls = itertools.count()

    def replaced(self, *arguments):
        usual = getattr(zoo.Bit, method)(self, *arguments)
        return usual * 0 + value if next(calls) == 100 else usual

    return lambda: type("Glitching", (zoo.Bit,), {method: replaced})(*BIT)


@pytest.mark.parametrize(("method", "value"), [("reward", 1e6), ("observe", 9999)])
def test_the_bit_is_learnt_despite_one_wild_value(method, value):
    policy = agent_for(glitching(method, value)).learn(2000).policy
    assert policy.probabilities(BIT[1]).diagonal().min() > 0.85


def admitted(*batches, ended=False):
    """The scale after these rewards, and what the first batch counts for then."""
    scale = ValueScale(2, HOST)
    for batch in batches:
        scale.admit(np.array(batch, float), np.full(len(batch), ended))
    first = torch.tensor(batches[0], dtype=torch.float64)
    return scale.unit, scale.believed(first, torch.full(first.shape, ended)).tolist()


def test_a_large_reward_counts_in_full_once_it_recurs():
    assert admitted([1, 0, 1, -1e6], [1]) == (10, [1, 0, 1, -10])
    assert admitted([1, 0, 1, -1e6], [1], [-3e5]) == (3e5, [1, 0, 1, -1e6])
    assert admitted([1, 1e6, 1e9]) == (10, [1, 10, 10])


def test_a_first_reward_or_prize_counts_at_once():
    assert admitted([0, 0, 1e6]) == (1e6, [0, 0, 1e6])
    assert admitted([-0.1, 100], ended=True) == (100, [-0.1, 100])
    assert admitted([1, 1e6], ended=True) == (10, [1, 10])


def test_a_wild_first_reward_does_not_stay_the_unit():
    assert admitted([0, 1e6], [0, 1]) == (1, [0, 10])


def test_moments_leave_out_wild_values_but_not_rare_or_common_ones():
    batch = (torch.arange(200.0) % 2)[:, None].repeat(1, 3)
    batch[[1, 3, 5], 0] = 9999  # a sample can hold one row several times
    batch[:, 1] = torch.eye(200)[0] * 9999
    batch[:40, 2] = 9999
    moments = InputMoments(box_format(3, 2), Flat(3))
    moments.update(batch)
    expected = [2, *(1 / batch[:, 1:].std(0, correction=0)).tolist()]
    assert moments.scaling["scale"][0].tolist() == pytest.approx(expected)
