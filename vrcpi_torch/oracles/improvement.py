"""What the dataset says of the oracle's answer."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from vrcpi_torch.actions.factored import Factored
from vrcpi_torch.arrays import Tensors
from vrcpi_torch.data.dataset import Dataset
from vrcpi_torch.data.mixture import Mixture
from vrcpi_torch.data.states import Inputs

SAMPLED_ROWS = 128
RIVALS = 3  # uniform actions that stand for all others, where actions are not listed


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
    terms_of = _drawn_terms if isinstance(policy.format.kind, Factored) else _listed_terms
    sums = torch.zeros(4, dtype=torch.float64)
    for inputs, gains, weights in (
        dataset.batches() if whole else [dataset.sample(SAMPLED_ROWS, rng)]
    ):
        terms = terms_of(dataset, policy, candidate, inputs, gains, rng)
        sums += (torch.stack(terms).double() @ weights).cpu()
    advantage, missed, norm, entropy = sums.tolist()
    return Improvement(advantage, missed / norm if norm else 0.0, entropy / dataset.weight)


def _listed_terms(
    dataset: Dataset,
    policy: Mixture,
    candidate: Tensors,
    inputs: Inputs,
    gains: Tensor,
    rng: np.random.Generator,
) -> list[Tensor]:
    """Each row's advantage, what π′ misses of its best action, ‖l‖∞, and π_t's entropy."""
    current, proposed = policy.probabilities(inputs), policy.member(candidate, inputs)
    legal = gains if inputs.masks is None else gains.masked_fill(~inputs.masks, -torch.inf)
    return [
        (gains * (policy.floored(proposed, inputs) - current)).sum(1),
        legal.amax(1) - (gains * proposed).sum(1),
        gains.abs().amax(1),
        torch.special.entr(current).sum(1),
    ]


def _drawn_terms(
    dataset: Dataset,
    policy: Mixture,
    candidate: Tensors,
    inputs: Inputs,
    gains: Tensor,
    rng: np.random.Generator,
) -> list[Tensor]:
    """The same, from one action of π′, one of π_t with the same noise, and a few uniform ones."""
    kind = policy.format.kind
    assert isinstance(kind, Factored) and dataset.q is not None
    current = policy.estimate(inputs, 1, rng)
    proposed = policy.floored(policy.member(candidate, inputs), inputs)
    uniform = kind.uniform(gains, inputs.masks)
    shared, *others = (kind.noise(len(gains), rng, gains.device) for _ in range(1 + RIVALS))
    actions = [kind.sample(current, shared), kind.sample(proposed, shared)]
    actions += [kind.sample(uniform, noise) for noise in others]
    q = torch.stack([dataset.q.values(gains, action, current) for action in actions])
    norms = (q - q.mean(0)).abs().amax(0)
    return [q[1] - q[0], q.amax(0) - q[1], norms, -kind.log_density(current, actions[0])]
