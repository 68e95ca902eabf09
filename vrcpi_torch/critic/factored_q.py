"""Q for actions with several axes. With x the real axes and e the choices, one-hot:

    Q(s, a) = V(s, x) + (e − π)·A(s, x) + m·relu(h(s, x) + eE).

V, A and h are a network's outputs. The last term lets choices depend on each other, as under a
shared budget, and is cheap enough to be evaluated for every change of one axis.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from vrcpi_torch.actions.factored import Factored
from vrcpi_torch.arrays import Tensors
from vrcpi_torch.critic.q_function import QFunction
from vrcpi_torch.critic.replay import Windows
from vrcpi_torch.critic.targets import Reading
from vrcpi_torch.data.states import Inputs
from vrcpi_torch.networks.encoder import Encoder, normal
from vrcpi_torch.networks.network import Network
from vrcpi_torch.networks.optimiser import Optimiser
from vrcpi_torch.networks.own import OwnEncoder
from vrcpi_torch.system.devices import sent

MEMBERS = 2  # networks, which disagree about untried actions
ACTION_WEIGHT = 2.0  # so that x is about as large as the standardised observation
TARGET_SPREAD = 0.5  # of the policy's noise in V: Q is for acting, more than for exploring
ROWS_AT_ONCE = 768  # so that a layer stays in the processor's cache
INTERACTIONS = 16  # the length of h


@dataclass(frozen=True)
class WithAction:
    """An encoder for the observation, which lets the action after it pass by. It also has the
    parameters E and m."""

    inner: Encoder
    kind: Factored
    normalises = True

    @property
    def features(self) -> int:
        return self.inner.features + self.kind.layout.reals

    @property
    def own(self) -> OwnEncoder | None:
        return self.inner.own

    @property
    def unscaled(self) -> Sequence[slice]:
        return self.inner.unscaled

    @property
    def interactions(self) -> int:
        return INTERACTIONS if len(self.kind) else 0

    def initial(self, rng: np.random.Generator) -> Tensors:
        parameters, heads = self.inner.initial(rng), self.kind.heads
        if self.interactions:
            parameters["choices"] = normal(rng, heads.axes**-0.5, heads.outputs, self.interactions)
            parameters["interactions"] = torch.zeros(self.interactions, 1)
        return parameters

    def __call__(self, parameters: Tensors, reals: Tensor) -> Tensor:
        count = self.kind.layout.reals
        observation, action = reals.split([reals.shape[-1] - count, count], -1)
        return torch.cat([self.inner(parameters, observation), ACTION_WEIGHT * action], -1)

    def share_moments(self, batch: Tensor, mean: Tensor, variance: Tensor) -> None:
        self.inner.share_moments(batch, mean, variance)


class FactoredQ(QFunction):
    """A stack of networks. A row's gains are their first layer's sums, before x is added."""

    saved = (*QFunction.saved, "_caution")

    def __init__(self, network: Network, optimiser: Optimiser, kind: Factored) -> None:
        super().__init__(network, optimiser)
        self._kind, self._choices, self._reals = kind, len(kind), kind.layout.reals
        sizes, device = kind.layout.sizes, self.format.device
        self._axis = sent(np.repeat(np.arange(len(sizes)), sizes), device)  # of each choice
        self._starts = sent(kind.starts, device)
        self._caution = torch.full((), float(not self._reals), device=device)

    @property
    def reader(self) -> FactoredQ:
        return self

    def can_fall(self, windows: Windows) -> bool:
        if self._reals and (windows.terminated & windows.acted).any():
            self._caution.fill_(1)  # in place, for a CUDA graph may read it
        return bool(self._reals and self._caution)

    def read(
        self, standardised: Inputs, actions: Tensor, pi: Tensor, rng: np.random.Generator
    ) -> Reading:
        kind, parameters = self._kind, self.optimiser.parameters
        sums = self._sums(parameters, standardised)
        drawn = kind.encode(kind.sample(pi, kind.noise(len(pi), rng, pi.device), TARGET_SPREAD))
        # The advantages' mean under π is 0, so V needs no draw of them.
        values = self._q(parameters, sums, drawn, drawn) + self.scale.mean
        taken = self._q(parameters, sums, kind.encode(actions), pi) + self.scale.mean
        chances = (kind.log_density(pi, actions) / kind.axes).exp()
        return Reading(values, taken, chances, values)

    def posed(self, standardised: Inputs, actions: Tensor, pi: Tensor) -> tuple[Inputs, Tensor]:
        e, x = self._split(self._kind.encode(actions))
        inputs = standardised._replace(reals=torch.cat([standardised.reals, x, e], 1))
        return inputs, e - pi[:, : self._choices]

    def forward(self, parameters: Tensors, inputs: Inputs) -> Tensor:
        reals, e = inputs.reals.split([inputs.reals.shape[1] - self._choices, self._choices], 1)
        outputs = self.network(parameters, _for_each_member(inputs._replace(reals=reals)))
        return self._with_interaction(parameters, outputs, e)

    def labels(self, inputs: Inputs) -> Tensor:
        return self._sums(self.optimiser.average, self.standardised(inputs)).transpose(0, 1)

    def values(self, gains: Tensor, actions: Tensor, pi: Tensor) -> Tensor:
        q = self._q(self.optimiser.average, gains.transpose(0, 1), self._kind.encode(actions), pi)
        return q * self.scale.unit

    def slopes(self, gains: Tensor, actions: Tensor) -> Tensor:
        parameters, (e, x) = self.optimiser.average, self._split(self._kind.encode(actions))
        slopes: list[Tensor] = []
        with torch.set_grad_enabled(self._reals > 0):
            outputs = self._outputs(parameters, gains.transpose(0, 1), x.requires_grad_())
            if self._reals:
                v = self._agreed(self._with_interaction(parameters, outputs, e)[..., 0])
                slopes += torch.autograd.grad(v.sum(), x)
        if self._choices:
            slopes.insert(0, self._changes(parameters, outputs.detach(), actions, e))
        return torch.cat(slopes, 1) * (self.scale.spreads[0] * self.scale.unit)

    def rescale(self, factor: Tensor, shift: Tensor) -> None:
        others = (0, self.network.outputs - len(factor))
        super().rescale(F.pad(factor, others, value=1.0), F.pad(shift, others))
        if self._choices:
            for parameters in (self.optimiser.parameters, self.optimiser.average):
                parameters["interactions"].mul_(factor[0])

    def _changes(self, parameters: Tensors, outputs: Tensor, actions: Tensor, e: Tensor) -> Tensor:
        """Q with each choice in place of its axis's own, up to a constant, in V's spread."""
        table, spreads = parameters["choices"], self.scale.spreads
        own = (self._starts + actions[:, : len(self._starts)].long())[:, self._axis]
        sums = outputs[..., 1 + self._choices :] + e @ table
        changed = (table[:, None] - table[:, own]).add_(sums[:, :, None]).relu_()
        interaction = (changed.flatten(1, 2) @ parameters["interactions"]).view(MEMBERS, *e.shape)
        return (
            interaction + outputs[..., 1 : 1 + self._choices] * (spreads[1:] / spreads[0])
        ).mean(0)

    def _split(self, encoded: Tensor) -> tuple[Tensor, ...]:
        return tuple(encoded.split([self._choices, self._reals], 1))

    def _sums(self, parameters: Tensors, standardised: Inputs) -> Tensor:
        def first(inputs: Inputs) -> Tensor:
            padded = inputs._replace(reals=F.pad(inputs.reals, (0, self._reals)))
            return self.network.first(parameters, _for_each_member(padded))

        return self.format.in_chunks(first, standardised, MEMBERS)

    def _outputs(self, parameters: Tensors, sums: Tensor, x: Tensor) -> Tensor:
        if self._reals:
            weights = parameters["w1"][:, -self._reals :]
            sums = sums.baddbmm(x.expand(MEMBERS, -1, -1), weights, alpha=ACTION_WEIGHT)
        return self.network.rest(parameters, sums)

    def _with_interaction(self, parameters: Tensors, outputs: Tensor, e: Tensor) -> Tensor:
        """V with the last term added, and A."""
        if not self._choices:
            return outputs
        v, advantages, h = outputs.tensor_split([1, 1 + self._choices], -1)
        interaction = (h + e @ parameters["choices"]).relu() @ parameters["interactions"]
        return torch.cat([v + interaction, advantages], -1)

    def _q(self, parameters: Tensors, sums: Tensor, encoded: Tensor, pi: Tensor) -> Tensor:
        """Less the mean of values."""
        e, x = self._split(encoded)
        parts = zip(sums.split(ROWS_AT_ONCE, 1), x.split(ROWS_AT_ONCE), strict=True)
        outputs = torch.cat([self._outputs(parameters, *part) for part in parts], 1)
        outputs = self._with_interaction(parameters, outputs, e)
        shares = F.pad(e - pi[:, : self._choices], (1, 0), value=1.0)
        return self._agreed((outputs * self.scale.spreads * shares).sum(-1))

    def _agreed(self, members: Tensor) -> Tensor:
        """The least value gives untried actions no favour. Where no episode ends for a mistake,
        real-valued actions gain more by trying them, so the mean counts."""
        return members.mean(0).lerp(members.amin(0), self._caution)


def _for_each_member(inputs: Inputs) -> Inputs:
    return inputs._replace(reals=inputs.reals.expand(MEMBERS, -1, -1))
