"""Q(s, a) = V(s) + A(s, a) − π(s)·A(s, ·), from one network with an output for each action."""

from functools import partial

import torch
from torch import Tensor

from vrcpi_torch.actions.table import centred
from vrcpi_torch.arrays import Tensors
from vrcpi_torch.checkpoints.resumable import Resumable
from vrcpi_torch.critic.loss import Equations, squared_error
from vrcpi_torch.critic.scale import ValueScale
from vrcpi_torch.critic.targets import Reading
from vrcpi_torch.data.states import Inputs
from vrcpi_torch.networks.network import Network
from vrcpi_torch.networks.optimiser import Optimiser
from vrcpi_torch.networks.scaling import InputMoments, standardise


class QFunction(Resumable):
    saved = ("optimiser", "moments", "scale")

    def __init__(self, network: Network, optimiser: Optimiser) -> None:
        self.network, self.optimiser, self.format = network, optimiser, network.format
        self.moments = InputMoments(self.format, network.encoder)
        self.scale = ValueScale(network.outputs, self.format.device)

    def __call__(self, inputs: Inputs, pi: Tensor) -> Tensor:
        """Q(s, ·), given the policy's probabilities: (N, A)."""
        return self._v_and_q(self.standardised(inputs), pi)[1] * self.scale.unit

    def labels(self, inputs: Inputs) -> Tensor:
        """Q(s, ·) less its mean over the legal actions, from the averaged weights."""
        outputs = self._outputs(self.optimiser.average, self.standardised(inputs))
        return centred(outputs[:, 1:], inputs.masks) * self.scale.unit

    def standardised(self, inputs: Inputs) -> Inputs:
        return standardise(inputs, self.moments.scaling)

    def read(self, standardised: Inputs, actions: Tensor, pi: Tensor) -> Reading:
        v, q = self._v_and_q(standardised, pi)
        taken, chances = (table.gather(1, actions[:, None])[:, 0] for table in (q, pi))
        return Reading(torch.einsum("na,na->n", q, pi), taken, chances, v)

    def deviations(self, actions: Tensor, pi: Tensor) -> Tensor:
        """e_a − π(s), which picks A(s, a) − π·A from the advantages."""
        return (-pi).scatter_add_(1, actions[:, None], pi.new_ones(len(pi), 1))

    def rescale(self, factor: Tensor, shift: Tensor) -> None:
        for parameters in (self.optimiser.parameters, self.optimiser.average):
            self.network.rescale(parameters, factor, shift)

    def descend(self, updates: int, standardised: Inputs, equations: Equations) -> None:
        self.optimiser.descend(self._loss, updates, standardised, *equations)

    def _loss(self, parameters: Tensors, inputs: Inputs, *equations: Tensor) -> Tensor:
        return squared_error(self.network(parameters, inputs), *equations)

    def _outputs(self, parameters: Tensors, standardised: Inputs) -> Tensor:
        outputs = self.format.in_chunks(partial(self.network, parameters), standardised)
        return outputs * self.scale.spreads

    def _v_and_q(self, standardised: Inputs, pi: Tensor) -> tuple[Tensor, Tensor]:
        outputs = self._outputs(self.optimiser.parameters, standardised)
        v, advantages = self.scale.mean + outputs[:, 0], outputs[:, 1:]
        return v, advantages + (v - (pi * advantages).sum(1))[:, None]
