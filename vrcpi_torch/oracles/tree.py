"""Cost-sensitive decision trees, grown by scikit-learn and kept as arrays.

A tree is complete: node n has children 2n + 1 and 2n + 2. A node that does not split has an
infinite threshold, which sends every state left. A distilled tree may also have a `partner` and a
`slope` for each node, which then compares x[feature] + slope·x[partner] with its threshold.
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
        inputs, gains, _ = dataset.sample(self.config.rows, self.rng)
        features, gains = self.format.features(inputs), centred(gains, inputs.masks).double()
        return grown(features, gains, self.config, self.rng)

    def probabilities(self, policy: Tensors, inputs: Inputs) -> Tensor:
        return self._forest(stacked([policy]), inputs)[0]

    def stack(self, policies: Sequence[Tensors]) -> Callable[[Inputs], Tensor]:
        return partial(self._forest, stacked(policies))

    def _forest(self, trees: Tensors, inputs: Inputs) -> Tensor:
        leaves = leaves_of(trees, self.format.features(inputs))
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
            asked = self._name(int(tree["feature"][node]))
            if slope := "slope" in tree and float(tree["slope"][node]):
                partner = self._name(int(tree["partner"][node]), "({})")
                asked += f" {'+-'[slope < 0]} {abs(slope):.6g}*{partner}"
            yield f"if {asked} <= {threshold:.6g}:"
            yield from (f"    {line}" for line in left)
            yield "else:"
            yield from (f"    {line}" for line in right)

    def _name(self, feature: int, bracketed: str = "{}") -> str:
        origin = dict(enumerate(self.format.origins())).get(feature)
        return bracketed.format(f"x[{feature}] - {origin!r}") if origin else f"x[{feature}]"


def grown(
    features: Tensor,
    gains: Tensor,
    config: TreeConfig,
    rng: np.random.Generator,
    leaves: int | None = None,
    share: float | None = None,
) -> Tensors:
    """From centred gains. With a limit on its `leaves`, the best splits are made first. Each split
    tries all features, or a `share` of them."""
    from sklearn.tree import DecisionTreeClassifier  # an extra, and not needed to load a tree

    inner = 2**config.depth - 1
    tree = {
        "feature": torch.zeros(inner, dtype=torch.int64),
        "threshold": torch.full((inner,), torch.inf),
    }
    # Each action better than its row's mean is an example, weighing what it gains.
    rows, actions = torch.nonzero(gains > 0, as_tuple=True)
    if len(rows):
        classifier = DecisionTreeClassifier(
            max_depth=config.depth,
            max_leaf_nodes=leaves,
            max_features=share,
            min_samples_leaf=config.leaf_rows,
            random_state=int(rng.integers(2**31)),
        )
        weights = (gains[rows, actions] / gains.max()).numpy()
        classifier.fit(features[rows].numpy(), actions.numpy(), sample_weight=weights)
        _copy_splits(classifier.tree_, 0, tree, 0)
    return tree | {"gains": totals(tree, features, gains)}


def totals(tree: Tensors, features: Tensor, gains: Tensor) -> Tensor:
    """Each leaf's exact gains, so that it takes its best legal action."""
    sums = gains.new_zeros(len(tree["threshold"]) + 1, gains.shape[1])
    return sums.index_add_(0, leaves_of(stacked([tree]), features)[0], gains).float()


def _copy_splits(source: Any, source_node: int, tree: Tensors, node: int) -> None:
    if source.children_left[source_node] >= 0:
        tree["feature"][node] = int(source.feature[source_node])
        tree["threshold"][node] = float(source.threshold[source_node])
        _copy_splits(source, source.children_left[source_node], tree, 2 * node + 1)
        _copy_splits(source, source.children_right[source_node], tree, 2 * node + 2)


def leaves_of(trees: Tensors, features: Tensor, start: int = 0) -> Tensor:
    """The leaf that each of N states reaches in each of K trees, from the node `start`: (K, N)."""
    count, inner = trees["threshold"].shape
    nodes = torch.full((count, features.shape[0]), start)
    for _ in range(inner.bit_length() + 1 - (start + 1).bit_length()):
        values = features.T.gather(0, trees["feature"].gather(1, nodes))
        if "slope" in trees:
            partners = features.T.gather(0, trees["partner"].gather(1, nodes))
            values = values + trees["slope"].gather(1, nodes) * partners
        nodes = 2 * nodes + 1 + (values > trees["threshold"].gather(1, nodes))
    return nodes - inner
