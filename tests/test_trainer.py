import numpy as np
import pytest
import torch

from vrcpi_torch.trainer import BETAS, Trainer, falling


def regression():
    """Least squares on inputs that are nearly copies of each other."""
    rng = np.random.default_rng(0)
    inputs = torch.tensor(rng.normal(size=(200, 1)) + 0.05 * rng.normal(size=(200, 8))).float()
    targets = inputs @ torch.tensor(rng.normal(size=(8, 3))).float()
    return lambda weights: (inputs @ weights - targets).square().mean()


def trained(trainer, loss, rounds, steps):
    for i in range(rounds):
        trainer.realign()
        leaves = trainer.differentiable()
        for _ in range(steps):
            trainer.descend(loss(leaves["w"]), leaves, falling(0.1, i, 2))
    return trainer.parameters["w"]


@pytest.mark.parametrize("rotated", [[], ["w"]])
def test_until_a_basis_turns_it_is_torchs_adamw(rotated):
    loss, weights = regression(), torch.ones(8, 3, requires_grad=True)
    adamw = torch.optim.AdamW([weights], lr=0.1, betas=BETAS, weight_decay=0.3)
    for _ in range(10):
        adamw.zero_grad()
        loss(weights).backward()
        adamw.step()
    ours = trained(Trainer({"w": torch.ones(8, 3)}, 0.3, rotated), loss, 1, 10)
    torch.testing.assert_close(ours, weights.detach())


def test_rotation_learns_the_weak_directions():
    loss = regression()
    plain, rotated = (
        loss(trained(Trainer({"w": torch.zeros(8, 3)}, 0, names), loss, 150, 10))
        for names in ([], ["w"])
    )
    assert rotated < plain / 100


def test_the_rate_halves_and_then_stops_falling():
    assert [falling(8, calls, 10) for calls in (0, 10, 30, 10**6)] == pytest.approx([8, 4, 2, 0.4])
