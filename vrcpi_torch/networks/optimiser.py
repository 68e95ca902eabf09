"""Gradient steps on a network's parameters."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam

from vrcpi_torch.arrays import Tensors
from vrcpi_torch.checkpoints.resumable import Resumable
from vrcpi_torch.config import NeuralConfig, QFunctionConfig
from vrcpi_torch.data.states import Inputs
from vrcpi_torch.networks.graphs import Graphs
from vrcpi_torch.system.devices import sent

SQUARES_DECAY = 0.97  # Adam's β₂ is low, because the objective changes every few steps
COVARIANCE_DECAY = 0.95
LEAST_RATE = 0.05  # as a share of the first
AVERAGED_SHARE = 0.04  # of the iterations so far, at most: early weights are soon outdated


class Trainer(Resumable):
    """Parameters with their Adam state. `torch.optim.Adam` would cost a second to import.

    The `rotated` matrices take their steps in the eigenbasis of their gradients' rows, as in
    one-sided SOAP (Vyas et al., 2024). A layer's inputs are far from independent, and there Adam
    can give the weak directions their own step size.

    `average` follows the parameters with less of the steps' noise.
    """

    saved = ("parameters", "average", "_means", "_squares", "_steps", "_rotations")

    def __init__(
        self,
        parameters: Tensors,
        loss: Callable[..., Tensor],
        config: NeuralConfig | QFunctionConfig,
        rotated: Collection[str] = (),
    ) -> None:
        """`loss(parameters, inputs, *columns)` gets a minibatch of what `descend` was given."""
        self.parameters, self._config, self._rotated = parameters, config, rotated
        self.average = {name: tensor.clone() for name, tensor in parameters.items()}
        self._means = [torch.zeros_like(tensor) for tensor in parameters.values()]
        self._squares = [torch.zeros_like(tensor) for tensor in parameters.values()]
        self._steps = [tensor.new_zeros(()) for tensor in parameters.values()]
        self._rotations: dict[str, Tensors] = {}  # from the first iteration on
        self._loss, self._rate = loss, self._steps[0].clone()
        self._graphs = Graphs()

    @contextmanager
    def iteration(self, number: int) -> Iterator[None]:
        """Around an iteration's steps: sets their rate and bases, then moves `average`."""
        config = self._config
        self._rate.fill_(config.lr * max(LEAST_RATE, 1 / (1 + number / config.lr_halved_after)))
        self._realign()
        yield
        memory = min(config.averaged_over, 1 + AVERAGED_SHARE * number)
        torch._foreach_lerp_([*self.average.values()], [*self.parameters.values()], 1 / memory)

    def descend(self, updates: int, inputs: Inputs, *columns: Tensor) -> None:
        """One step on each of `updates` equal parts of the rows."""
        parts = ([None] * updates if x is None else x.chunk(updates) for x in (*inputs, *columns))
        for minibatch in zip(*parts, strict=True):
            self._graphs.run(self._step, *minibatch)

    def _step(
        self, reals: Tensor, codes: Tensor | None, masks: Tensor | None, *columns: Tensor
    ) -> None:
        leaves = {name: value.detach().requires_grad_() for name, value in self.parameters.items()}
        with torch.enable_grad():
            loss = self._loss(leaves, Inputs(reals, codes, masks), *columns)
        gradients = dict(zip(leaves, torch.autograd.grad(loss, list(leaves.values())), strict=True))
        moves = dict(self.parameters)  # what Adam writes to
        for name, rotation in self._rotations.items():
            gradient = gradients[name]
            rotation["covariance"].addmm_(gradient, gradient.T, beta=COVARIANCE_DECAY)
            gradients[name] = rotation["basis"] @ gradient
            moves[name] = torch.zeros_like(gradients[name])
        if weight_decay := self._config.weight_decay:
            torch._foreach_mul_(list(self.parameters.values()), 1 - self._rate * weight_decay)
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
        for name, rotation in self._rotations.items():
            self.parameters[name].addmm_(rotation["basis"].T, moves[name])

    def _realign(self) -> None:
        """Turn each basis to the recent gradients, and Adam's averages with it."""
        for i, name in enumerate(self.parameters):
            if name not in self._rotated:
                continue
            rotation = self._rotations.setdefault(name, _unrotated(self.parameters[name]))
            # Small matrices decompose faster on the host. The loop reports divergence.
            covariance = rotation["covariance"].cpu().nan_to_num(0, 0, 0).double()
            basis = sent(torch.linalg.eigh(covariance).eigenvectors.T.float(), self._rate.device)
            turn = basis @ rotation["basis"].T
            rotation["basis"].copy_(basis)
            self._means[i].copy_(turn @ self._means[i])
            self._squares[i].copy_(turn.square() @ self._squares[i])

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._graphs = Graphs()  # the earlier graphs point at the earlier tensors


def _unrotated(matrix: Tensor) -> Tensors:
    rows = len(matrix)
    basis = torch.eye(rows, device=matrix.device)
    return {"basis": basis, "covariance": matrix.new_zeros(rows, rows)}
