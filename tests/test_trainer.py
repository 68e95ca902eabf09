import numpy as np
import pytest
import torch

from vrcpi_torch.states import Inputs
from vrcpi_torch.trainer import BETAS, Trainer, falling

RNG = np.random.default_rng(0)
# Least squares on inputs that are nearly copies of each other.
REALS = torch.tensor(RNG.normal(size=(200, 1)) + 0.05 * RNG.normal(size=(200, 8))).float()
TARGETS = REALS @ torch.tensor(RNG.normal(size=(8, 3))).float()


def loss(parameters, inputs, targets):
    return (inputs.reals @ parameters["w"] - targets).square().mean()


def loss_of(weights):
    return loss({"w": weights}, Inputs(REALS, None, None), TARGETS)


def trained(weights, weight_decay, rotated, rounds):
    trainer = Trainer({"w": weights}, loss, weight_decay, rotated)
    inputs = Inputs(REALS.repeat(10, 1), None, None)
    for i in range(rounds):
        trainer.realign()
        trainer.descend(10, falling(0.1, i, 2), inputs, TARGETS.repeat(10, 1))
    return trainer.parameters["w"]


@pytest.mark.parametrize("rotated", [[], ["w"]])
def test_until_a_basis_turns_it_is_torchs_adamw(rotated):
    weights = torch.ones(8, 3, requires_grad=True)
    adamw = torch.optim.AdamW([weights], lr=0.1, betas=BETAS, weight_decay=0.3)
    for _ in range(10):
        adamw.zero_grad()
        loss_of(weights).backward()
        adamw.step()
    torch.testing.assert_close(trained(torch.ones(8, 3), 0.3, rotated, 1), weights.detach())


def test_rotation_learns_the_weak_directions():
    plain, rotated = (loss_of(trained(torch.zeros(8, 3), 0, names, 150)) for names in ([], ["w"]))
    assert rotated < plain / 100


def test_the_rate_halves_and_then_stops_falling():
    assert [falling(8, calls, 10) for calls in (0, 10, 30, 10**6)] == pytest.approx([8, 4, 2, 0.4])
