"""Cost-sensitive decision trees, grown by scikit-learn and kept as arrays.

A tree is complete: node n has children 2n + 1 and 2n + 2. A node that does not split has an
infinite threshold, which sends every state left.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from vrcpi_torch.actions.table import centred
from vrcpi_torch.arrays import Tensors
from vrcpi_torch.config import TreeConfig
from vrcpi_torch.data.dataset import Dataset
from vrcpi_torch.data.states import Inputs
from vrcpi_torch.networks.network import stacked
from vrcpi_torch.oracles.base import Oracle, greedy


class TreeOracle(Oracle):
    config: TreeConfig

    def fit(self, dataset: Dataset) -> Tensors:
        from sklearn.tree import DecisionTreeClassifier  # an extra, and not needed to load a tree

        inputs, gains, _ = dataset.sample(self.config.rows, self.rng)
        features, gains = self.format.features(inputs), centred(gains, inputs.masks).double()
        inner = 2**self.config.depth - 1
        tree = {
            "feature": torch.zeros(inner, dtype=torch.int64),
            "threshold": torch.full((inner,), torch.inf),
        }
        # Splits: each action better than its row's mean is an example, weighing what it gains.
        rows, actions = torch.nonzero(gains > 0, as_tuple=True)
        if len(rows):
            classifier = DecisionTreeClassifier(
                max_depth=self.config.depth,
                min_samples_leaf=self.config.leaf_rows,
                random_state=int(self.rng.integers(2**31)),
            )
            weights = (gains[rows, actions] / gains.max()).numpy()
            classifier.fit(features[rows].numpy(), actions.numpy(), sample_weight=weights)
            _copy_splits(classifier.tree_, 0, tree, 0)
        # Leaves: the exact totals, so that each takes its best legal action.
        leaves = _leaves(stacked([tree]), features)[0]
        totals = torch.zeros(inner + 1, self.format.actions, dtype=torch.float64)
        return tree | {"gains": totals.index_add_(0, leaves, gains).float()}

    def probabilities(self, policy: Tensors, inputs: Inputs) -> Tensor:
        return self._forest(stacked([policy]), inputs)[0]

    def stack(self, policies: Sequence[Tensors]) -> Callable[[Inputs], Tensor]:
        return partial(self._forest, stacked(policies))

    def _forest(self, trees: Tensors, inputs: Inputs) -> Tensor:
        leaves = _leaves(trees, self.format.features(inputs))
        gains = trees["gains"].gather(1, leaves[..., None].expand(-1, -1, self.format.actions))
        return greedy(gains, inputs.masks)

    def describe(self, policy: Tensors) -> str:
        return "\n".join(self._rules(policy, 0))

    def _rules(self, tree: Tensors, node: int) -> Iterator[str]:
        inner = len(tree["threshold"])
        if node >= inner:
            best = np.flatnonzero(greedy(tree["gains"][node - inner], None).numpy())
            yield "action " + " or ".join(map(str, best))
            return
        left = list(self._rules(tree, 2 * node + 1))
        threshold = float(tree["threshold"][node])
        right = left if threshold == torch.inf else list(self._rules(tree, 2 * node + 2))
        if left == right:
            yield from left
        else:
            feature = int(tree["feature"][node])
            origin = dict(enumerate(self.format.origins())).get(feature)
            yield f"if x[{feature}]{f' - {origin!r}' if origin else ''} <= {threshold:.6g}:"
            yield from (f"    {line}" for line in left)
            yield "else:"
            yield from (f"    {line}" for line in right)


def _copy_splits(source: Any, source_node: int, tree: Tensors, node: int) -> None:
    if source.children_left[source_node] >= 0:
        tree["feature"][node] = int(source.feature[source_node])
        tree["threshold"][node] = float(source.threshold[source_node])
        _copy_splits(source, source.children_left[source_node], tree, 2 * node + 1)
        _copy_splits(source, source.children_right[source_node], tree, 2 * node + 2)


def _leaves(trees: Tensors, features: Tensor) -> Tensor:
    """The leaf that each of N states reaches in each of K trees: (K, N)."""
    count, inner = trees["threshold"].shape
    nodes = torch.zeros(count, features.shape[0], dtype=torch.int64)
    for _ in range(inner.bit_length()):
        values = features.T.gather(0, trees["feature"].gather(1, nodes))
        nodes = 2 * nodes + 1 + (values > trees["threshold"].gather(1, nodes))
    return nodes - inner
