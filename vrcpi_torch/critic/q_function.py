"""Q as a network with its scales. Its two forms differ in how the action comes in."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np
from torch import Tensor

from vrcpi_torch.actions.base import ActionValues
from vrcpi_torch.arrays import Tensors
from vrcpi_torch.checkpoints.resumable import Resumable
from vrcpi_torch.critic.loss import Equations, squared_error
from vrcpi_torch.critic.replay import Windows
from vrcpi_torch.critic.scale import ValueScale
from vrcpi_torch.critic.targets import Reading
from vrcpi_torch.data.states import Inputs
from vrcpi_torch.networks.network import Network
from vrcpi_torch.networks.optimiser import Optimiser
from vrcpi_torch.networks.scaling import InputMoments


class QFunction(Resumable, ABC):
    """Q(s, a) = V + (e_a − π)·A, from an output V and an advantage in A for each choice."""

    saved: ClassVar[tuple[str, ...]] = ("optimiser", "moments", "scale")

    def __init__(self, network: Network, optimiser: Optimiser) -> None:
        self.network, self.optimiser, self.format = network, optimiser, network.format
        self.moments = InputMoments(self.format, network.encoder)
        self.scale = ValueScale(1 + self.format.actions, self.format.device)

    def can_fall(self, windows: Windows) -> bool:
        """Whether real-valued actions have ever ended an episode, in these `windows` or before."""
        return False

    @abstractmethod
    def read(
        self, standardised: Inputs, actions: Tensor, pi: Tensor, rng: np.random.Generator
    ) -> Reading: ...

    @abstractmethod
    def posed(self, standardised: Inputs, actions: Tensor, pi: Tensor) -> tuple[Inputs, Tensor]:
        """The network's inputs for Q(s, a), and e(a) − E_π e."""

    @abstractmethod
    def labels(self, inputs: Inputs) -> Tensor:
        """The gains of these states' rows, from the averaged weights."""

    @property
    def reader(self) -> ActionValues | None:
        """Of `labels` that are not one number for each action."""
        return None

    @abstractmethod
    def forward(self, parameters: Tensors, inputs: Inputs) -> Tensor:
        """V and A, for what `posed` gave."""

    def standardised(self, inputs: Inputs) -> Inputs:
        return self.network.scaled(inputs, self.moments.scaling)

    def rescale(self, factor: Tensor, shift: Tensor) -> None:
        for parameters in (self.optimiser.parameters, self.optimiser.average):
            self.network.rescale(parameters, factor, shift)

    def descend(self, updates: int, inputs: Inputs, equations: Equations) -> None:
        self.optimiser.descend(self._loss, updates, inputs, *equations)

    def _loss(self, parameters: Tensors, inputs: Inputs, *equations: Tensor) -> Tensor:
        return squared_error(self.forward(parameters, inputs), *equations)
