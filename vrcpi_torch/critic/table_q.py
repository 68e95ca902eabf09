"""Q for a table of actions: one pass gives V(s) and the advantage of every action."""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from vrcpi_torch.actions.table import centred
from vrcpi_torch.arrays import Tensors
from vrcpi_torch.critic.q_function import QFunction
from vrcpi_torch.critic.targets import Reading
from vrcpi_torch.data.states import Inputs
from vrcpi_torch.networks.own import copied


class TableQ(QFunction):
    def __call__(self, inputs: Inputs, pi: Tensor) -> Tensor:
        """Q(s, ·), given the policy's probabilities: (N, A)."""
        return self._v_and_q(self.standardised(inputs), pi)[1] * self.scale.unit

    def read(
        self, standardised: Inputs, actions: Tensor, pi: Tensor, rng: np.random.Generator
    ) -> Reading:
        v, q = self._v_and_q(standardised, pi)
        taken, chances = (table.gather(1, actions[:, None])[:, 0] for table in (q, pi))
        return Reading(torch.einsum("na,na->n", q, pi), taken, chances, v)

    def posed(self, standardised: Inputs, actions: Tensor, pi: Tensor) -> tuple[Inputs, Tensor]:
        return standardised, (-pi).scatter_add_(1, actions[:, None], pi.new_ones(len(pi), 1))

    def labels(self, inputs: Inputs) -> Tensor:
        """Q(s, ·) less its mean over the legal actions."""
        outputs = self._outputs(self.optimiser.average, self.standardised(inputs))
        return centred(outputs[:, 1:], inputs.masks) * self.scale.unit

    def gain_network(self) -> Tensors:
        """A copy whose outputs are the `labels`, up to a constant in each state."""
        weights = copied(self.optimiser.average)
        self.network.rescale(weights, self.scale.spreads * self.scale.unit, 0.0)
        return self.network.with_outputs(weights, slice(1, None)) | self.moments.scaling

    def forward(self, parameters: Tensors, inputs: Inputs) -> Tensor:
        return self.network(parameters, inputs)

    def _outputs(self, parameters: Tensors, standardised: Inputs) -> Tensor:
        outputs = self.format.in_chunks(partial(self.network, parameters), standardised)
        return outputs * self.scale.spreads

    def _v_and_q(self, standardised: Inputs, pi: Tensor) -> tuple[Tensor, Tensor]:
        outputs = self._outputs(self.optimiser.parameters, standardised)
        v, advantages = self.scale.mean + outputs[:, 0], outputs[:, 1:]
        return v, advantages + (v - (pi * advantages).sum(1))[:, None]
