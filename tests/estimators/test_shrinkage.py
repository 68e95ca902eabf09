import itertools

import numpy as np
import pytest

from tests import zoo
from tests.support import agent_for, box_format
from vrcpi_torch import Config
from vrcpi_torch.actions.table import Table
from vrcpi_torch.data.states import Leaf, StateFormat
from vrcpi_torch.estimators.cells import Cells
from vrcpi_torch.estimators.shrinkage import Shrinkage, VisitShift
from vrcpi_torch.tools.truth import Truth

TABULAR = {"oracle.name": "tabular", "algo.gamma": 0.5, "algo.eta": 0.2, "env.count": 10_000}
PAPER = TABULAR | {"estimator.name": "paper", "estimator.samples": 10_000, "algo.shrink": True}
TRAJECTORY = TABULAR | {"estimator.name": "trajectory", "estimator.critic": False}


def discrete(*sizes):
    leaf = Leaf((), (len(sizes),), "int32", (0,) * len(sizes), sizes)
    return StateFormat([leaf], Table.numbered(2), False)


def cells_of(cells, format, observations):
    return cells(format.decode(format.pack([np.array(observations)])))


def test_it_is_on_by_default_except_with_the_papers_estimator():
    names = "critic", "trajectory", "paper"
    assert [Config().with_values({"estimator": n}).algo.shrinks for n in names] == [1, 1, 0]


def test_few_observations_are_a_cell_each():
    format = discrete(3, 4, 2)
    assert sorted(cells_of(Cells(format, 2), format, list(np.ndindex(3, 4, 2)))) == [*range(24)]


def test_many_observations_share_a_few_cells():
    format, rng = discrete(*[10] * 30), np.random.default_rng(0)
    assert {*cells_of(Cells(format, 2), format, rng.integers(10, size=(2000, 30)))} == {*range(64)}


def test_cells_of_numbers_ignore_units_and_stay_fixed():
    format, points = box_format(3, 2), np.random.default_rng(0).standard_normal((200, 3))
    plain, scaled = Cells(format, 1), Cells(format, 1)
    first = cells_of(plain, format, points)
    assert len({*first}) > 10
    assert (cells_of(scaled, format, points * [1e4, 1, 1e-4] + [0, 9, 0]) == first).all()
    assert (cells_of(plain, format, points[:7]) == first[:7]).all()


def test_beta_is_from_the_products_of_all_pairs_of_episodes():
    rng, shrinkage = np.random.default_rng(0), Shrinkage(discrete(3), 2)
    parts, signal, power = [], 0, 0
    for lam in (1, 0.5, 0.3, 0.2):
        cells, episodes, rows = *rng.integers(3, size=(2, 20)), rng.normal(0.3, 1, (20, 2))
        shrinkage.learn(lam, cells, episodes, np.full((20, 2), 9.0), rows)
        new = np.zeros((3, 3, 2))
        np.add.at(new, (episodes, cells), rows)
        parts = [(1 - lam) * part for part in parts] + list(new)
        products = sum(np.vdot(*pair) for pair in itertools.permutations(parts, 2))
        signal += lam * (products - signal)
        power += lam * (np.square(sum(parts)).sum() - power)
    assert 0 < shrinkage.beta == pytest.approx(signal / power)


@pytest.mark.parametrize("share", [0, 0.3, 0.9])
def test_beta_is_the_share_of_signal_even_with_one_episode_an_iteration(share):
    rng, shrinkage, lam = np.random.default_rng(0), Shrinkage(discrete(400), 1), 0.1
    mean = lam * np.sqrt(share / (1 - share) / (1 - (1 - lam) ** 2))
    for _ in range(100):
        terms = np.ones((400, 1)), rng.normal(mean, 1, (400, 1))
        shrinkage.learn(lam, np.arange(400), np.zeros(400, int), *terms)
    assert shrinkage.beta == pytest.approx(share, abs=0.06)


def test_two_huge_samples_that_agree_by_chance_do_not_swamp_the_gradient():
    shrinkage = Shrinkage(discrete(1), 1)
    shrinkage.learn(1, np.zeros(2, int), np.arange(2), np.full((2, 1), 0.5), np.full((2, 1), 500.0))
    assert 0 < shrinkage.beta * 1000 < 0.01


@pytest.mark.parametrize("values", [PAPER, TRAJECTORY | {"estimator.episodes": 256}])
def test_todays_beta_weighs_all_old_rows(values, monkeypatch):
    agent = agent_for(
        "vrcpi/CombinationLock-v0", values | {"env.kwargs": {"length": 2, "actions": 3}}
    )
    estimator, truth, sums = agent.algorithm.estimator, Truth.of(agent), np.zeros((2, 2, 3))
    make_rows, drawn = estimator.fixed_rows, []
    monkeypatch.setattr(estimator, "fixed_rows", lambda *x: drawn.append(x) or make_rows(*x))
    for _ in range(6):
        stats = agent.iterate()
        states, *terms = drawn.pop()
        sums *= 1 - stats.lam
        for total, term in zip(sums, terms, strict=True):
            np.add.at(total, states.view(np.int32)[:, 0], term)
    beta = stats.estimator["hessian_beta"]
    assert 0 < beta < 1
    assert truth.estimate(agent.algorithm.dataset) == pytest.approx(
        sums[0] + beta * sums[1], abs=1e-6
    )


def test_the_papers_estimator_draws_few_h_samples_that_it_would_not_believe():
    agent = agent_for("vrcpi/Garnet-v0", PAPER)
    for _ in range(2):
        agent.iterate()
    assert agent.envs.episodes == 2 * 10_000 + 1000


def test_a_constant_over_the_legal_actions_is_no_signal():
    agent = agent_for(zoo.MaskedByMethod, {"estimator.name": "trajectory"})
    agent.envs.reset(np.arange(agent.envs.count))
    estimator, states = agent.algorithm.estimator, np.repeat(agent.envs.states, 9, axis=0)
    legal = estimator.format.legal(states)
    assert not legal.all()
    estimator.observe(1, states, np.arange(len(states)), np.eye(*legal.shape) * legal, 1.0 * legal)
    assert estimator.report["hessian_beta"] == 0


@pytest.mark.parametrize(("clip", "expected"), [(1, [0.4, 1.6]), (0.5, [0.5, 1.5])])
def test_a_clear_shift_moves_old_weight_faster_than_it_decays(clip, expected):
    shift, cells = VisitShift(discrete(2), clip), np.arange(2000) % 2
    shift.add(1, cells, np.arange(2000), np.zeros((2000, 1)))
    assert shift.factors().tolist() == [1, 1]
    shift.add(0.01, cells, np.arange(2000), np.where(cells, 0.6, -0.6)[:, None])
    assert shift.factors().tolist() == pytest.approx(expected, abs=1e-3)
