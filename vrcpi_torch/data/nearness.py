"""The objective of imitation, for actions that are not listed."""

from dataclasses import dataclass

from torch import Tensor

from vrcpi_torch.actions.factored import Factored
from vrcpi_torch.data.states import StateFormat


@dataclass(frozen=True)
class Nearness:
    """Q(s, a) = −‖a − a*‖²/2 between encoded actions, for gains that are a teacher's a*."""

    kind: Factored

    def values(self, gains: Tensor, actions: Tensor, pi: Tensor) -> Tensor:
        return -(self.kind.encode(actions) - gains).square().sum(1) / 2

    def slopes(self, gains: Tensor, actions: Tensor) -> Tensor:
        encoded = self.kind.encode(actions)
        encoded[:, : len(self.kind)] = 0  # a choice gains the same whichever was drawn
        return gains - encoded


def nearness(format: StateFormat) -> Nearness | None:
    return Nearness(format.kind) if isinstance(format.kind, Factored) else None
