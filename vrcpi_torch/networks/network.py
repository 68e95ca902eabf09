"""Small networks as pure functions of their parameters, so that frozen copies can stack."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from vrcpi_torch.arrays import Tensors
from vrcpi_torch.data.states import Inputs, StateFormat
from vrcpi_torch.networks.encoder import BIAS_SPREAD, Encoder, normal
from vrcpi_torch.networks.own import FROZEN
from vrcpi_torch.networks.scaling import standardise
from vrcpi_torch.networks.units import Units
from vrcpi_torch.system.devices import moved


@dataclass(frozen=True)
class Network:
    """An encoder, hidden layers and a head. It holds no parameters."""

    format: StateFormat
    encoder: Encoder
    width: int
    outputs: int
    layer_norm: bool
    layers: int = 2
    precision: torch.dtype = torch.float32  # between the hidden layers
    units: Units | None = None

    def initial(self, rng: np.random.Generator) -> Tensors:
        """The head is all zeros: a uniform policy, or a critic with no opinion."""
        format, width, features = self.format, self.width, self.encoder.features
        codes = [] if self.encoder.own else format.code_sizes
        faint = 0.95 * format.remembered  # at first, most of a memory's summary is hardly read
        first = math.sqrt(2 / (features + len(codes) - faint))
        parameters = {
            "w1": normal(rng, first, features, width),
            "b1": normal(rng, BIAS_SPREAD, 1, width),
        }
        for i in range(2, self.layers + 1):
            parameters[f"w{i}"] = normal(rng, math.sqrt(2 / width), width, width)
            parameters[f"b{i}"] = normal(rng, BIAS_SPREAD, 1, width)
        parameters[f"w{self.layers + 1}"] = torch.zeros(width, self.outputs)
        parameters[f"b{self.layers + 1}"] = torch.zeros(1, self.outputs)
        if codes:
            parameters["embedding"] = normal(rng, first, format.categories, width)
        if self.units:
            parameters |= self.units.initial(rng)
        return dict(moved(parameters | self.encoder.initial(rng), format.device))

    def scaled(self, inputs: Inputs, scaling: Tensors) -> Inputs:
        """The inputs as the other methods take them."""
        if own := self.encoder.own:
            summarised = standardise(inputs, scaling) if self.format.memory else inputs
            return own.arranged(inputs, summarised)
        scaled = standardise(inputs, scaling)
        copies = scaled.reals.shape[:-1]
        raw = [inputs.reals[:, span].expand(*copies, -1) for span in self.encoder.unscaled]
        return scaled._replace(reals=torch.cat([scaled.reals, *raw], -1)) if raw else scaled

    def __call__(self, parameters: Tensors, inputs: Inputs) -> Tensor:
        """(N, outputs), or (K, N, outputs) for K stacked networks and reals of shape (K, N, D)."""
        return self.rest(parameters, self.first(parameters, inputs))

    def first(self, parameters: Tensors, inputs: Inputs) -> Tensor:
        """The first layer's sums, followed by the outputs of any `units`."""
        hidden = _affine(parameters["b1"], self.encoder(parameters, inputs.reals), parameters["w1"])
        if inputs.codes is not None:
            # Plain indexing would add up its gradient in an order that depends on the threads.
            rows = parameters["embedding"].index_select(-2, inputs.codes.flatten())
            hidden = hidden + rows.unflatten(-2, inputs.codes.shape).sum(-2)
        if self.units:
            hidden = torch.cat([hidden, self.units(parameters, inputs.reals)], -1)
        return hidden

    def rest(self, parameters: Tensors, hidden: Tensor) -> Tensor:
        """The outputs, from what `first` gave, which it may overwrite."""
        if self.units:
            hidden, direct = hidden.tensor_split([-self.units.outputs], -1)
        for i in range(2, self.layers + 2):
            if self.layer_norm:
                hidden = F.layer_norm(hidden, hidden.shape[-1:])
            terms = parameters[f"b{i}"], hidden.relu_(), parameters[f"w{i}"]
            if self.precision != torch.float32:
                dtype = self.precision if i <= self.layers else torch.float32
                terms = terms[0].to(dtype), terms[1].to(dtype), terms[2].to(dtype)
            hidden = _affine(*terms)
        if self.units:
            hidden = hidden + F.pad(direct, (0, self.outputs - self.units.outputs))
        return hidden

    def rescale(self, parameters: Tensors, factor: Tensor, shift: Tensor | float) -> None:
        """Change the head in place, so that the outputs y become factor·y + shift."""
        parameters[f"w{self.layers + 1}"].mul_(factor)
        parameters[f"b{self.layers + 1}"].mul_(factor).add_(shift)
        if self.units:
            self.units.rescale(parameters, factor)

    def with_outputs(self, parameters: Tensors, kept: slice) -> Tensors:
        head = f"w{self.layers + 1}", f"b{self.layers + 1}"
        return parameters | {name: parameters[name][:, kept].contiguous() for name in head}


def stacked(networks: Sequence[Tensors]) -> Tensors:
    """Parameters of equal shapes as one set, with a first axis over them unless they share one."""
    return {
        name: first
        if name.startswith(FROZEN) and all(each[name] is first for each in networks)
        else torch.stack([each[name] for each in networks])
        for name, first in networks[0].items()
    }


def _affine(bias: Tensor, inputs: Tensor, weights: Tensor) -> Tensor:
    return (torch.addmm if inputs.ndim == 2 else torch.baddbmm)(bias, inputs, weights)
