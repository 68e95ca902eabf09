import numpy as np
import pytest
import torch

from tests.support import box_format
from vrcpi_torch import UsageError
from vrcpi_torch.data.dataset import Dataset, Rows


def numbered(capacity, tilt=None):
    """A dataset whose gains are the rows' serial numbers."""
    return Dataset(
        capacity,
        {"number": ((), "int64")},
        lambda row: (None, row["number"]),
        box_format(1, 2),
        tilt=tilt,
    )


def add(dataset, first, weights):
    numbers = torch.arange(first, first + len(weights))
    dataset.add(Rows(torch.tensor(weights, dtype=torch.float64), {"number": numbers}))


def contents(dataset):
    return {
        number: weight
        for batch in dataset.batches()
        for number, weight in zip(batch.gains.tolist(), batch.weights.tolist(), strict=True)
    }


@pytest.mark.parametrize("seed", range(10))
def test_lazy_decay_equals_eager_decay(seed):
    rng = np.random.default_rng(seed)
    capacity = int(rng.integers(1, 30))
    dataset, eager, first = numbered(capacity), np.zeros(0), 0
    for _ in range(300):
        if rng.random() < 0.5:
            factor = rng.choice([0.0, 1e-40, 0.5, 0.99, 1.0], p=[0.03, 0.17, 0.3, 0.4, 0.1])
            dataset.decay(factor)
            eager, first = (eager * factor, first) if factor else (eager[:0], first + len(eager))
        else:
            weights = rng.random(rng.integers(0, 40))
            add(dataset, first + len(eager), weights)
            eager = np.append(eager, weights)
        kept = dict(list(enumerate(eager, first))[-capacity:])
        assert contents(dataset) == pytest.approx(kept, rel=1e-9, abs=1e-200)
        assert dataset.weight == pytest.approx(sum(kept.values()), rel=1e-9, abs=1e-200)
        if eager.sum() > 1e-200:
            assert dataset.evicted_share == pytest.approx(eager[:-capacity].sum() / eager.sum())


def test_a_million_decays():
    dataset = numbered(8)
    for block in range(100):
        add(dataset, block, [1.0])
        for _ in range(10_000):
            dataset.decay(0.999)
    expected = {block: 0.999 ** (10_000 * (100 - block)) for block in range(92, 100)}
    assert contents(dataset) == pytest.approx(expected, rel=1e-8, abs=0)


def test_rows_are_drawn_by_weight_around_the_ring():
    dataset = numbered(4)
    add(dataset, 0, [9, 9, 2])
    dataset.decay(0.5)
    add(dataset, 3, [0, 3, 4])
    batch = dataset.sample(40_000, np.random.default_rng(0))
    totals = np.bincount(batch.gains, batch.weights)
    assert totals == pytest.approx([0, 0, 1, 0, 3, 4], rel=0.04, abs=0)
    assert dataset.effective_size(np.random.default_rng(0)) == pytest.approx(64 / 26, rel=0.06)


@pytest.mark.parametrize(("count", "draws"), [(20_000, 1), (20, 1000)])
def test_a_tilt_changes_the_weights_of_each_cells_rows(count, draws):
    dataset, rng = numbered(4, lambda: torch.tensor([0.25, 1.5]).double()), np.random.default_rng(0)
    fields = {"number": torch.arange(4), "cells": torch.tensor([0, 1, 1, 0])}
    dataset.add(Rows(torch.tensor([1.0, 2, 4, 3]).double(), fields))
    assert contents(dataset) == {0: 0.25, 1: 3, 2: 6, 3: 0.75}
    batches = [dataset.sample(count, rng) for _ in range(draws)]
    totals = np.mean([np.bincount(b.gains, b.weights, 4) for b in batches], axis=0)
    assert totals == pytest.approx([0.25, 3, 6, 0.75], rel=0.1)


def test_a_dataset_larger_than_memory_is_refused():
    with pytest.raises(UsageError, match=r"GiB.*algo.capacity"):
        numbered(10**13)
