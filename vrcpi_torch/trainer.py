"""Gradient steps on a network's parameters."""

from collections.abc import Collection

import torch
from torch import Tensor
from torch.optim.adam import adam

from vrcpi_torch.arrays import Tensors
from vrcpi_torch.stateful import Stateful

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
        self, parameters: Tensors, weight_decay: float, rotated: Collection[str] = ()
    ) -> None:
        self.parameters, self._weight_decay, self._rotated = parameters, weight_decay, rotated
        self._means = [torch.zeros_like(tensor) for tensor in parameters.values()]
        self._squares = [torch.zeros_like(tensor) for tensor in parameters.values()]
        self._steps = [tensor.new_zeros(()) for tensor in parameters.values()]
        self._rotations: dict[str, Tensors] = {}  # from the first `realign` on

    def differentiable(self) -> Tensors:
        """The parameters' own memory, as leaves for autograd."""
        return {name: value.detach().requires_grad_() for name, value in self.parameters.items()}

    def descend(self, loss: Tensor, leaves: Tensors, rate: float) -> None:
        gradients = dict(zip(leaves, torch.autograd.grad(loss, list(leaves.values())), strict=True))
        moves = dict(self.parameters)  # what Adam writes to
        for name, rotation in self._rotations.items():
            gradient = gradients[name]
            rotation["covariance"].addmm_(gradient, gradient.T, beta=COVARIANCE_DECAY)
            gradients[name] = rotation["basis"] @ gradient
            moves[name] = torch.zeros_like(gradients[name])
        if self._weight_decay:
            torch._foreach_mul_(list(self.parameters.values()), 1 - rate * self._weight_decay)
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
            lr=rate,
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
            covariance = rotation["covariance"].nan_to_num(0, 0, 0)  # the loop reports divergence
            basis = torch.linalg.eigh(covariance.double()).eigenvectors.T.float().contiguous()
            turn, rotation["basis"] = basis @ rotation["basis"].T, basis
            self._means[i] = turn @ self._means[i]
            self._squares[i] = turn.square() @ self._squares[i]


def _unrotated(matrix: Tensor) -> Tensors:
    rows = len(matrix)
    basis = torch.eye(rows, device=matrix.device)
    return {"basis": basis, "covariance": matrix.new_zeros(rows, rows)}
