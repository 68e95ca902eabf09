"""Mixtures of factored policies against exact values."""

import itertools

import numpy as np
import pytest
import torch
from gymnasium import spaces
from scipy import stats

from vrcpi_torch.actions.base import Mixed
from vrcpi_torch.actions.factored import Factored
from vrcpi_torch.actions.layout import Layout

SIZES = [3, 3, 2]
KIND = Factored(Layout.of(spaces.Tuple([spaces.Box(-1, 1, (1,)), spaces.MultiDiscrete(SIZES)])))
MASK = torch.tensor([[1, 0, 1, 1, 1, 1, 1, 1]]).bool()
SHARES = np.array([[0.3, 0.2, 0.4, 0.1], [0.5, 0.35, 0.0, 0.15]])
LOGITS = torch.tensor(np.random.default_rng(0).normal(size=(3, 1, KIND.outputs))).float()
EACH = torch.cat([KIND.distribution(LOGITS, MASK), KIND.uniform(MASK.float(), MASK)[None]])


def by_hand(actions, weights):
    total = 0
    for (*probabilities, mean, deviation), weight in zip(EACH[:, 0].tolist(), weights, strict=True):
        chosen = np.array(probabilities)[actions[:, :3].astype(int) + np.array([0, 3, 6])]
        total += weight * chosen.prod(1) * stats.norm.pdf(actions[:, 3], mean, deviation)
    return total


def drawn(count, b):
    mixed = Mixed(EACH.expand(-1, count, -1), SHARES)
    return KIND.draw(mixed, np.full(count, b), np.random.default_rng(1))


def test_a_mixtures_density_integrates_to_1():
    points = np.linspace(-8, 8, 1601)
    actions = torch.tensor(list(itertools.product(*map(range, SIZES), points))).float()
    densities = KIND.log_density(EACH.expand(-1, len(actions), -1), actions).exp().double().numpy()
    assert densities.sum(1) * 0.01 == pytest.approx(1, abs=1e-5)
    assert SHARES[0] @ densities == pytest.approx(by_hand(actions.numpy(), SHARES[0]), abs=1e-6)


@pytest.mark.parametrize("b", [0.0, 0.4, 0.9])
def test_the_hessians_scores_are_the_finite_differences_of_the_log_density(b):
    actions, chances, scores = drawn(200, b)

    def density(b):
        return by_hand(actions, SHARES[0] - b * (SHARES[0] - SHARES[1]))

    assert chances**4 == pytest.approx(density(b), rel=1e-4)
    assert scores == pytest.approx(np.log(density(b - 1e-6) / density(b + 1e-6)) / 2e-6, abs=1e-4)


def test_draws_follow_the_joint_density_and_the_mask():
    """The axes of a mixture are not independent, so the whole table of choices is compared."""
    actions, weights = drawn(60_000, 0.5).actions, SHARES.mean(0)
    counts = np.histogramdd(actions[:, :3], [np.arange(n + 1) for n in SIZES])[0]
    axes = EACH[:, 0, :8].split(SIZES, 1)
    expected = np.einsum("k,ka,kb,kc->abc", weights, *(axis.numpy() for axis in axes))
    assert counts / 60_000 == pytest.approx(expected, abs=0.004)
    assert not counts[1].any()
    means, deviations = EACH[:, 0, 8:].numpy().T
    exact = lambda x: stats.norm.cdf(x[:, None], means, deviations) @ weights  # noqa: E731
    assert stats.kstest(actions[:, 3], exact).statistic < 0.007


def test_the_greedy_action_is_one_that_a_component_would_take():
    """Each axis's likeliest choice would make (0, 0), and the mean of the reals would be near 0."""
    kind = Factored(
        Layout.of(spaces.Tuple([spaces.MultiDiscrete([3, 3]), spaces.Box(-1, 1, (1,))]))
    )
    choices = torch.eye(3)[torch.tensor([[0, 1], [2, 0], [0, 2], [1, 0]])].flatten(1)
    reals = torch.tensor([[0.9, 0.1], [-0.9, 0.1], [0.9, 0.1], [-0.9, 0.1]])
    mixed = Mixed(torch.cat([choices, reals], 1)[:, None], np.array([[0.3, 0.26, 0.22, 0.22]] * 2))
    assert kind.greedy(mixed)[0].tolist() == pytest.approx([0, 1, 0.9], abs=0.01)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_draws_are_clipped_to_the_bounds_exactly(dtype):
    space = spaces.Box(np.array([0.1, -7, 3], dtype), np.array([0.3, 1e4, 3], dtype), dtype=dtype)
    draws = np.float32([[-5, -1, 0], [1, 9, 1], [0, 0, 0]])
    low, high, middle = Factored(Layout.of(space)).batch(draws)
    assert (low.tolist(), high.tolist()) == (space.low.tolist(), space.high.tolist())
    assert middle.dtype == dtype and middle == pytest.approx([0.2, 4996.5, 3], rel=1e-3)
