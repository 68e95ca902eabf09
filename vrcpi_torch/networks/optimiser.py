"""Gradient steps on a network's parameters."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam

from vrcpi_torch.arrays import Tensors
from vrcpi_torch.checkpoints.resumable import Resumable
from vrcpi_torch.config import NeuralConfig, QFunctionConfig
from vrcpi_torch.data.states import Inputs
from vrcpi_torch.networks import rotation
from vrcpi_torch.networks.graphs import Graphs

SQUARES_DECAY = 0.97  # Adam's β₂ is low, because the objective changes every few steps
LEAST_RATE = 0.05  # as a share of the first
AVERAGED_SHARE = 0.04  # of the iterations so far, at most: early weights are soon outdated

Loss = Callable[..., Tensor]  # of the parameters, some inputs, and their rows of each column


class Optimiser(Resumable):
    """Parameters with their Adam state. `torch.optim.Adam` would cost a second to import.

    The `rotated` matrices take their steps in a basis of their own.
    `average` follows the parameters with less of the steps' noise.
    """

    saved = ("parameters", "average", "_means", "_squares", "_steps", "_rotations")

    def __init__(
        self,
        parameters: Tensors,
        config: NeuralConfig | QFunctionConfig,
        rotated: Collection[str] = (),
    ) -> None:
        self.parameters, self._config, self._rotated = parameters, config, rotated
        self.average = {name: tensor.clone() for name, tensor in parameters.items()}
        self._means = [torch.zeros_like(tensor) for tensor in parameters.values()]
        self._squares = [torch.zeros_like(tensor) for tensor in parameters.values()]
        self._steps = [tensor.new_zeros(()) for tensor in parameters.values()]
        self._rotations: dict[str, Tensors] = {}  # from the first iteration on
        self._rate = self._steps[0].clone()
        self._graphs = Graphs()

    @contextmanager
    def iteration(self, number: int) -> Iterator[None]:
        """Around an iteration's steps: sets their rate and bases, then moves `average`."""
        config = self._config
        self._rate.fill_(config.lr * max(LEAST_RATE, 1 / (1 + number / config.lr_halved_after)))
        for name, means, squares in zip(self.parameters, self._means, self._squares, strict=True):
            if name in self._rotated:
                rotation.realign(
                    self._rotations.setdefault(name, rotation.identity(means)), means, squares
                )
        yield
        memory = min(config.averaged_over, 1 + AVERAGED_SHARE * number)
        torch._foreach_lerp_([*self.average.values()], [*self.parameters.values()], 1 / memory)

    def descend(self, loss: Loss, updates: int, inputs: Inputs, *columns: Tensor) -> None:
        """One step on each of `updates` equal parts of the rows. A GPU replays the first `loss`."""
        parts = ([None] * updates if x is None else x.chunk(updates) for x in (*inputs, *columns))
        for minibatch in zip(*parts, strict=True):
            self._graphs.run(partial(self._step, loss), *minibatch)

    def _step(
        self,
        loss: Loss,
        reals: Tensor,
        codes: Tensor | None,
        masks: Tensor | None,
        *columns: Tensor,
    ) -> None:
        leaves = {name: value.detach().requires_grad_() for name, value in self.parameters.items()}
        with torch.enable_grad():
            value = loss(leaves, Inputs(reals, codes, masks), *columns)
        gradients = dict(
            zip(leaves, torch.autograd.grad(value, list(leaves.values())), strict=True)
        )
        moves = dict(self.parameters)  # what Adam writes to
        for name, turn in self._rotations.items():
            gradients[name] = rotation.rotate(turn, gradients[name])
            moves[name] = torch.zeros_like(gradients[name])
        if weight_decay := self._config.weight_decay:
            torch._foreach_mul_(list(self.parameters.values()), 1 - self._rate * weight_decay)
        self._adam(moves, gradients)
        for name, turn in self._rotations.items():
            rotation.take_step(turn, self.parameters[name], moves[name])

    def _adam(self, moves: Tensors, gradients: Tensors) -> None:
        contiguous = (each.contiguous() for each in gradients.values())  # the step ignores strides
        rows = zip(moves.values(), contiguous, self._means, self._squares, self._steps, strict=True)
        # Without real inputs a matrix is empty, and CUDA's step would object to its strides.
        filled = (row for row in rows if row[0].numel())
        values, slopes, means, squares, steps = map(list, zip(*filled, strict=True))
        adam(
            values,
            slopes,
            means,
            squares,
            [],
            steps,
            fused=True,
            amsgrad=False,
            beta1=self._config.momentum,
            beta2=SQUARES_DECAY,
            lr=self._rate,
            weight_decay=0.0,
            eps=1e-8,
            maximize=False,
        )

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._graphs = Graphs()  # the earlier graphs point at the earlier tensors
