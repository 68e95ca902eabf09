"""A pull towards the first policy of a run that had a head start.

A young critic's advantages are mostly noise, and an oracle follows noise as eagerly as signal. So
the first policy's actions gain a multiple of the mean advantage, and only larger ones move it.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from vrcpi_torch.actions.base import ActionValues
from vrcpi_torch.actions.table import centred
from vrcpi_torch.data.dataset import Dataset
from vrcpi_torch.data.mixture import Mixture
from vrcpi_torch.data.nearness import Nearness, nearness
from vrcpi_torch.data.states import Inputs

STRENGTH = 1.5  # that multiple, at first
HALVINGS = 6  # after which it ends
COMPONENTS_DRAWN = 4  # to stand for the first policy
REACH = 0.25  # the pull on a real axis has its nominal strength at this distance
SAVED = "halved_after", "from_logs", "critic"


@dataclass(frozen=True)
class Anchor:
    policy: Mixture
    halved_after: float = 1  # iterations
    from_logs: bool = False  # nothing says that it is hard to improve, so it pulls half as much
    critic: dict[str, Any] | None = None  # the state of its Q, until a trial has shown its worth

    def state_dict(self) -> dict[str, Any]:
        return self.policy.state_dict() | {name: getattr(self, name) for name in SAVED}

    @classmethod
    def restored(cls, like: Mixture, state: dict[str, Any]) -> Anchor:
        return cls(like.restored(state), **{name: state[name] for name in SAVED})

    def holds(self, t: int) -> bool:
        return t < HALVINGS * self.halved_after

    def view(self, dataset: Dataset, t: int, rng: np.random.Generator) -> Dataset:
        """The dataset as the oracle reads it in iteration t."""
        format = self.policy.format
        strength = STRENGTH * 0.5 ** (self.from_logs + t / self.halved_after)

        def pulled(inputs: Inputs, gains: Tensor) -> Tensor:
            # A distribution begins with the mean of the encoded action.
            usual = self.policy.estimate(inputs, COMPONENTS_DRAWN, rng)[:, : format.kind.encoded]
            if dataset.q is None:
                unit = _unit(centred(gains, inputs.masks))
                return gains.addcmul(unit, centred(usual, inputs.masks), value=strength)
            # The strength is a column too, since a CUDA graph would keep its first value.
            more = F.pad(usual, (0, 1), value=strength)[:, None].expand(-1, gains.shape[1], -1)
            return torch.cat([gains, more], -1)

        near = nearness(format)
        return dataset.seen_through(pulled, dataset.q and near and _Pulled(dataset.q, near))


def _unit(gains: Tensor) -> Tensor:
    """The mean size of centred gains over their last axis. Many poor actions would inflate it, so
    it is at most twice the best action's mean lead."""
    best, second = F.pad(gains, (0, 1), value=-1e30).topk(2).values.unbind(-1)
    return gains.abs().amax(-1).mean().minimum(2 * (best - second).mean())


@dataclass(frozen=True)
class _Pulled:
    """Reads Q's gains, followed by the first policy's mean action and the strength."""

    q: ActionValues
    near: Nearness

    def values(self, gains: Tensor, actions: Tensor, pi: Tensor) -> Tensor:
        """The pull has only slopes."""
        return self.q.values(gains[..., : -self.near.kind.encoded - 1], actions, pi)

    def slopes(self, gains: Tensor, actions: Tensor) -> Tensor:
        kind = self.near.kind
        own, usual, strength = gains.tensor_split([-kind.encoded - 1, -1], -1)
        slopes, pull = self.q.slopes(own, actions), self.near.slopes(usual[:, 0], actions)
        choices, reals = slopes.tensor_split([len(kind)], 1)
        runs = kind.heads.by_axis(choices) if len(kind) else []
        units = [_unit(run - run.mean(-1, True)).expand(run[0].numel()) for run in runs]
        units.append((reals.abs().mean() / REACH).expand(reals.shape[1]))
        return slopes + strength[:, 0] * torch.cat(units) * pull
