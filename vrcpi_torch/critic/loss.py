"""The critic's loss, which is a squared error of linear combinations of the network's outputs y:

    (V + (e_a − π)·A − target)² / spread(V)²,

and with a second target, which trains only the advantages and does so at their smaller scale,

    ((e_a − π)·A − (second target − V))² / (spread(V)·spread(A)).
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from vrcpi_torch.critic.scale import ValueScale


class Equations(NamedTuple):
    """coefficients·y ≈ goals, with one equation for each of a row's one or two targets."""

    coefficients: Tensor  # (N, targets, outputs)
    goals: Tensor  # (N, targets)


def equations(deviations: Tensor, targets: Tensor, values: Tensor, scale: ValueScale) -> Equations:
    """From e_a − π(s), the targets of each trace, and V(s) as it stands."""
    spreads = scale.spreads
    shares = spreads / spreads[0]
    coefficients = [F.pad(deviations, (1, 0), value=1.0) * shares]
    goals = [(targets[0] - scale.mean) / spreads[0]]
    if len(targets) > 1:
        weight = shares[1].sqrt()
        coefficients.append(F.pad(deviations, (1, 0)) * weight)
        goals.append((targets[1] - values) * (weight / spreads[1]))
    return Equations(torch.stack(coefficients, 1), torch.stack(goals, 1))


def squared_error(outputs: Tensor, coefficients: Tensor, goals: Tensor) -> Tensor:
    sums = (outputs.unsqueeze(-2) * coefficients).sum(-1)
    return F.mse_loss(sums, goals.expand_as(sums))
