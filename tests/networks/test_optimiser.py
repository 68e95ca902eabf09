import numpy as np
import pytest
import torch

from vrcpi_torch.config import NeuralConfig
from vrcpi_torch.data.states import Inputs
from vrcpi_torch.networks.optimiser import SQUARES_DECAY, Optimiser

RNG = np.random.default_rng(0)
# Least squares on inputs that are nearly copies of each other.
REALS = torch.tensor(RNG.normal(size=(200, 1)) + 0.05 * RNG.normal(size=(200, 8))).float()
TARGETS = REALS @ torch.tensor(RNG.normal(size=(8, 3))).float()


def loss(parameters, inputs, targets):
    return (inputs.reals @ parameters["w"] - targets).square().mean()


def loss_of(weights):
    return loss({"w": weights}, Inputs(REALS, None, None), TARGETS)


def trainer_for(weights, rotated=(), **settings):
    config = NeuralConfig(**{"lr": 0.1, "lr_halved_after": 2} | settings)
    return Optimiser({"w": weights}, config, rotated)


def trained(trainer, numbers):
    for number in numbers:
        with trainer.iteration(number):
            trainer.descend(
                loss, 10, Inputs(REALS.repeat(10, 1), None, None), TARGETS.repeat(10, 1)
            )
    return trainer.parameters["w"]


@pytest.mark.parametrize("rotated", [[], ["w"]])
@pytest.mark.parametrize(("number", "rate"), [(0, 0.1), (2, 0.05), (6, 0.025), (10**6, 0.005)])
def test_until_a_basis_turns_it_is_torchs_adamw_at_a_falling_rate(rotated, number, rate):
    weights = torch.ones(8, 3, requires_grad=True)
    adamw = torch.optim.AdamW([weights], lr=rate, betas=(0.6, SQUARES_DECAY), weight_decay=0.3)
    for _ in range(10):
        adamw.zero_grad()
        loss_of(weights).backward()
        adamw.step()
    trainer = trainer_for(torch.ones(8, 3), rotated, weight_decay=0.3, momentum=0.6)
    torch.testing.assert_close(trained(trainer, [number]), weights.detach())


def test_rotation_learns_the_weak_directions():
    def least_loss(names):  # near the optimum, Adam's loss jumps about with the rounding
        trainer = trainer_for(torch.zeros(8, 3), names)
        return min(loss_of(trained(trainer, [number])) for number in range(150))

    assert least_loss(["w"]) < least_loss([]) / 1000


@pytest.mark.parametrize(
    ("averaged_over", "number", "newest"), [(1, 1000, 1), (4, 1000, 1 / 4), (4, 25, 1 / 2)]
)
def test_the_average_remembers_more_as_the_run_goes_on(averaged_over, number, newest):
    trainer = trainer_for(torch.ones(8, 3), averaged_over=averaged_over)
    weights = trained(trainer, [number])
    torch.testing.assert_close(trainer.average["w"], newest * weights + 1 - newest)
