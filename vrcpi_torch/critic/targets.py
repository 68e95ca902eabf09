"""Targets for Q^π from steps that older policies took: Retrace (Munos et al., 2016)."""

from typing import NamedTuple

import torch
from torch import Tensor

from vrcpi_torch.critic.replay import Windows


class Reading(NamedTuple):
    """What the critic and π say of some steps."""

    values: Tensor  # V(s) = E_{a∼π} Q(s, a)
    taken: Tensor  # Q(s, a) of the action that was taken
    chances: Tensor  # π(a|s) of that action
    baselines: Tensor  # the network's own output for V(s), without the rounding of a sum


def uncorrected(windows: Windows, reading: Reading) -> Reading:
    """With it, `retrace` gives the targets of Peng's Q(λ), which trust the actions that were taken.

    Their bias is towards what older policies did, which teaches a policy early to avoid a fall.
    """
    return reading._replace(taken=reading.values, chances=windows.chances)


def retrace(windows: Windows, reading: Reading, gamma: float, trace: float) -> Tensor:
    """y_i = r_i + γ(V(s_{i+1}) + c_{i+1}(y_{i+1} − Q(s_{i+1}, a_{i+1}))), c = trace·min(1, π/μ).

    The arguments are (L + 1, B), and the result is (L, B). A termination stops the sum. A time
    limit or the window's end only stops the trace, so that V of the last state stands for the rest.
    """
    ratios = (reading.chances[1:] / windows.chances[1:]).clamp(max=1)
    cuts = torch.where(windows.acted[1:], trace * ratios, 0)
    cuts[-1] = 0
    discounts = gamma * ~windows.terminated[:-1]
    targets = windows.rewards[:-1] + discounts * (reading.values[1:] - cuts * reading.taken[1:])
    rows, carries = targets.unbind(), (discounts * cuts).unbind()
    for i in reversed(range(len(rows) - 1)):
        rows[i].addcmul_(carries[i], rows[i + 1])
    return targets
