"""What the dataset says of the oracle's answer."""

from typing import NamedTuple

import numpy as np
import torch

from vrcpi_torch.arrays import Tensors
from vrcpi_torch.data.dataset import Dataset
from vrcpi_torch.data.mixture import Mixture

SAMPLED_ROWS = 128


class Improvement(NamedTuple):
    advantage: float  # Â_t = Σ_i l_i·(π′(s_i) − π_t(s_i))
    shortfall: float  # Σ_i (max_a l_i(a) − l_i·π′(s_i)) / Σ_i ‖l_i‖∞, which bounds ε_ERM
    entropy: float  # of π_t, averaged over the rows by weight


def measure_improvement(
    dataset: Dataset,
    policy: Mixture,
    candidate: Tensors | None,
    exact: bool,
    rng: np.random.Generator,
) -> Improvement:
    """Over all rows if `exact` or if they are few; otherwise over rows drawn by weight."""
    if candidate is None:
        return Improvement(0.0, 0.0, 0.0)
    whole = exact or len(dataset) <= SAMPLED_ROWS
    sums = torch.zeros(4, dtype=torch.float64)
    for inputs, gains, weights in (
        dataset.batches() if whole else [dataset.sample(SAMPLED_ROWS, rng)]
    ):
        current, proposed = policy.probabilities(inputs), policy.member(candidate, inputs)
        legal = gains if inputs.masks is None else gains.masked_fill(~inputs.masks, -torch.inf)
        terms = [
            (gains * (policy.floored(proposed, inputs) - current)).sum(1),
            legal.amax(1) - (gains * proposed).sum(1),
            gains.abs().amax(1),
            torch.special.entr(current).sum(1),
        ]
        sums += (torch.stack(terms).double() @ weights).cpu()
    advantage, missed, norm, entropy = sums.tolist()
    return Improvement(advantage, missed / norm if norm else 0.0, entropy / dataset.weight)
