"""Gradient steps on a network's parameters."""

from collections.abc import Callable, Collection
from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam

from vrcpi_torch.arrays import Tensors
from vrcpi_torch.devices import sent
from vrcpi_torch.graphs import Graphed
from vrcpi_torch.stateful import Stateful
from vrcpi_torch.states import Inputs

# Adam's memories are short, because the objective changes every few steps.
BETAS = 0.3, 0.97
COVARIANCE_DECAY = 0.95
LEAST_RATE = 0.05  # as a share of the first


def falling(rate: float, calls: int, halved_after: int) -> float:
    return rate * max(LEAST_RATE, 1 / (1 + calls / halved_after))


class Trainer(Stateful):
    """Parameters with their Adam state. `torch.optim.Adam` would cost a second to import.

    The `rotated` matrices take their steps in the eigenbasis of their gradients' rows, as in
    one-sided SOAP (Vyas et al., 2024). A layer's inputs are far from independent, and there Adam
    can give the weak directions their own step size.
    """

    saved = ("parameters", "_means", "_squares", "_steps", "_rotations")

    def __init__(
        self,
        parameters: Tensors,
        loss: Callable[..., Tensor],
        weight_decay: float,
        rotated: Collection[str] = (),
    ) -> None:
        """`loss(parameters, inputs, *columns)` gets a minibatch of what `descend` was given."""
        self.parameters, self._weight_decay, self._rotated = parameters, weight_decay, rotated
        self._means = [torch.zeros_like(tensor) for tensor in parameters.values()]
        self._squares = [torch.zeros_like(tensor) for tensor in parameters.values()]
        self._steps = [tensor.new_zeros(()) for tensor in parameters.values()]
        self._rotations: dict[str, Tensors] = {}  # from the first `realign` on
        self._loss, self._rate = loss, self._steps[0].clone()
        self._graphed = Graphed(self._step)

    def descend(self, updates: int, rate: float, inputs: Inputs, *columns: Tensor) -> None:
        """One step on each of `updates` equal parts of the rows."""
        self._rate.fill_(rate)
        parts = ([None] * updates if x is None else x.chunk(updates) for x in (*inputs, *columns))
        for minibatch in zip(*parts, strict=True):
            self._graphed(*minibatch)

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
        if self._weight_decay:
            torch._foreach_mul_(list(self.parameters.values()), 1 - self._rate * self._weight_decay)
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
            beta1=BETAS[0],
            beta2=BETAS[1],
            lr=self._rate,
            weight_decay=0.0,
            eps=1e-8,
            maximize=False,
        )
        for name, rotation in self._rotations.items():
            self.parameters[name].addmm_(rotation["basis"].T, moves[name])

    def realign(self) -> None:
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
        self._graphed = Graphed(self._step)  # the earlier graphs point at the earlier tensors


def _unrotated(matrix: Tensor) -> Tensors:
    rows = len(matrix)
    basis = torch.eye(rows, device=matrix.device)
    return {"basis": basis, "covariance": matrix.new_zeros(rows, rows)}
