"""A tree that makes the most of few leaves, at more cost than an oracle has for each of its own."""

from itertools import combinations

import numpy as np
import torch
from torch import Tensor

from vrcpi_torch.actions.table import centred
from vrcpi_torch.arrays import Tensors
from vrcpi_torch.config import TreeConfig
from vrcpi_torch.data.dataset import Dataset
from vrcpi_torch.data.states import StateFormat
from vrcpi_torch.networks.network import stacked
from vrcpi_torch.oracles.base import greedy
from vrcpi_torch.oracles.tree import grown, leaves_of, totals

PAIRED = 8  # inputs, at most
RATIOS = -2.5, -1.0, -0.4, 0.4, 1.0, 2.5  # of a partner's weight, in standard deviations
TRIED = 0.3  # of the many similar columns, for each split while it grows
REFITS = 2


def small_tree(
    dataset: Dataset,
    format: StateFormat,
    config: TreeConfig,
    leaves: int | None,
    pairs: bool,
    rng: np.random.Generator,
) -> Tensors:
    """Each question that it may ask becomes a column, on which an ordinary tree is grown."""
    inputs, gains, _ = dataset.sample(config.rows, rng)
    features, gains = format.features(inputs), centred(gains, inputs.masks).double()
    feature, partner, slope = _questions(features, grown(features, gains, config, rng), pairs)
    columns = features[:, feature] + slope * features[:, partner]
    tree = grown(columns, gains, config, rng, leaves, TRIED if pairs else None)
    for _ in range(REFITS):
        refit(tree, 0, columns, gains, inputs.masks)
        sums = totals(tree, columns, gains)
        tree["gains"] = sums.where(sums.any(1, keepdim=True), tree["gains"])  # some are left empty
    asked = tree["feature"]
    return tree | {"feature": feature[asked], "partner": partner[asked], "slope": slope[asked]}


def _questions(features: Tensor, probe: Tensors, pairs: bool) -> tuple[Tensor, ...]:
    """The inputs that a large tree asks about, and pairs of those that it asks about first."""
    used = list(dict.fromkeys(probe["feature"][probe["threshold"].isfinite()].tolist()))
    questions, spread = [(i, i, 0.0) for i in used or [0]], features.double().std(0, correction=0)
    for i, j in combinations(sorted(used[:PAIRED]) if pairs else [], 2):
        questions += [(i, j, float(f"{ratio * spread[i] / spread[j]:.2g}")) for ratio in RATIOS]
    return tuple(map(torch.tensor, zip(*questions, strict=True)))


def refit(tree: Tensors, node: int, columns: Tensor, gains: Tensor, masks: Tensor | None) -> None:
    """From `node` down, give each node the question that gains most with its subtrees as they are.

    The other arguments are the rows that reach it.
    """
    if node >= len(tree["threshold"]) or tree["threshold"][node].isinf():
        return
    children, whole = (2 * node + 1, 2 * node + 2), stacked([tree])
    left, right = (greedy(tree["gains"][leaves_of(whole, columns, c)[0]], masks) for c in children)
    leads = ((left - right) * gains).sum(1)  # of going left
    goes_left = columns[:, tree["feature"][node]] <= tree["threshold"][node]
    if leads.count_nonzero() > 1:
        values = columns[leads != 0].T.contiguous()
        order = torch.from_numpy(values.numpy().argsort())  # several times as fast as torch's
        values, sums = values.gather(1, order), leads[leads != 0][order].cumsum(1)[:, :-1]
        sums[values[:, 1:] == values[:, :-1]] = -torch.inf  # no threshold parts equal values
        column, place = divmod(int(sums.argmax()), sums.shape[1])
        if sums[column, place] > leads[goes_left].sum():
            tree["feature"][node] = column
            tree["threshold"][node] = values[column, place : place + 2].mean()
            goes_left = columns[:, column] <= tree["threshold"][node]
    for child, rows in zip(children, (goes_left, ~goes_left), strict=True):
        refit(tree, child, columns[rows], gains[rows], None if masks is None else masks[rows])
