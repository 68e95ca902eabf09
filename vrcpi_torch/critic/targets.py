"""Targets for Q^π from steps that older policies took (Munos et al., 2016)."""

import torch
from torch import Tensor

from vrcpi_torch.critic.replay import Windows


def retrace(windows: Windows, q: Tensor, pi: Tensor, gamma: float, trace: float) -> Tensor:
    """y_i = r_i + γ(V(s_{i+1}) + c_{i+1}(y_{i+1} − Q(s_{i+1}, a_{i+1}))), c = trace·min(1, π/μ).

    `q` and `pi` are (L + 1, B, A), and the result is (L, B). A termination stops the sum. A time
    limit or the window's end only stops the trace, so that V of the last state stands for the rest.
    """
    taken = windows.actions[1:, :, None]
    chances = windows.chances[1:]
    ratios = (pi[1:].gather(2, taken)[..., 0] / chances).clamp(max=1)
    cuts = torch.where(chances > 0, trace * ratios, 0)
    cuts[-1] = 0
    discounts = gamma * ~windows.terminated[:-1]
    values = torch.einsum("lba,lba->lb", q[1:], pi[1:])
    targets = windows.rewards[:-1] + discounts * (values - cuts * q[1:].gather(2, taken)[..., 0])
    rows, carries = targets.unbind(), (discounts * cuts).unbind()
    for i in reversed(range(len(rows) - 1)):
        rows[i].addcmul_(carries[i], rows[i + 1])
    return targets
