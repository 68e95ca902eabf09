"""A large penalty on one action must not drown the differences between the others."""

import pytest
import torch
from gymnasium import spaces

from tests import zoo
from tests.critic.test_outliers import BIT
from tests.support import agent_for
from vrcpi_torch.actions.table import centred, gain_unit


class Penalised(zoo.Bit):
    action_space = spaces.Discrete(3)

    def reward(self, action):
        return -100.0 if action == 2 else super().reward(action)


def test_the_bit_is_learnt_beside_an_action_that_costs_a_hundred():
    policy = agent_for(lambda: Penalised(*BIT)).learn(7000).policy
    assert policy.probabilities(BIT[1]).diagonal().min() > 0.9


@pytest.mark.parametrize(
    ("gains", "legal", "unit"),
    [
        ([1, 0, -4], [1, 1, 1], 3),
        ([1, 0, -100], [1, 1, 1], 0.5),
        ([1, 1, -101], [1, 1, 1], 68),
        ([1, 0, -100, 7], [1, 1, 1, 0], 0.5),
        ([1, 0, -100], [1, 0, 1], 50.5),
    ],
)
def test_the_unit_of_gains_against_literal_numbers(gains, legal, unit):
    masks = torch.tensor([legal]).bool()
    assert gain_unit(centred(torch.tensor([gains]).float(), masks), masks) == pytest.approx(unit)
