"""Adam's steps in the eigenbasis of a matrix's gradients: one-sided SOAP (Vyas et al., 2024).

A layer's inputs are far from independent. In that basis they nearly are, so Adam can give the weak
directions a step size of their own. A rotation holds the `basis` Q and the `covariance` C.
"""

import torch
from torch import Tensor

from vrcpi_torch.arrays import Tensors
from vrcpi_torch.system.devices import sent
from vrcpi_torch.system.precision import low_precision

COVARIANCE_DECAY = 0.95
WORTH_ROUNDING = 2**14  # entries; below that, converting costs more than it saves
MOST_ROTATED_ROWS = 256  # past that, rotating a gradient costs more than computing it


def small_matrices(parameters: Tensors) -> list[str]:
    """The names of the weights that can be rotated at little cost."""
    weights = (name for name in parameters if name.startswith(("w", "kernel")))
    return [name for name in weights if 0 < parameters[name].shape[-2] <= MOST_ROTATED_ROWS]


def identity(matrix: Tensor) -> Tensors:
    covariance = matrix.new_zeros(*matrix.shape[:-1], matrix.shape[-2])
    basis = torch.eye(matrix.shape[-2], device=matrix.device) + covariance
    return {"basis": basis, "covariance": covariance}


def rotate(rotation: Tensors, gradient: Tensor) -> Tensor:
    """QG, after C ← 0.95·C + GGᵀ."""
    _add_product(rotation["covariance"], gradient, gradient.mT, COVARIANCE_DECAY)
    return _product(rotation["basis"], gradient)


def take_step(rotation: Tensors, matrix: Tensor, step: Tensor) -> None:
    """W ← W + Qᵀ·step."""
    _add_product(matrix, rotation["basis"].mT, step, 1)


def realign(rotation: Tensors, means: Tensor, squares: Tensor) -> None:
    """Turn Q to the eigenvectors of C, and Adam's two averages with it."""
    # Small matrices decompose faster on the host. The loop reports divergence.
    covariance = rotation["covariance"].cpu().nan_to_num(0, 0, 0).double()
    basis = sent(torch.linalg.eigh(covariance).eigenvectors.mT.float(), means.device)
    turn = basis @ rotation["basis"].mT
    rotation["basis"].copy_(basis)
    means.copy_(turn @ means)
    squares.copy_(turn.square() @ squares)


def _product(left: Tensor, right: Tensor) -> Tensor:
    if right.numel() <= WORTH_ROUNDING:
        return left @ right
    dtype = low_precision(right.device)
    return (left.to(dtype) @ right.to(dtype)).float()


def _add_product(total: Tensor, left: Tensor, right: Tensor, kept: float) -> None:
    if right.numel() <= WORTH_ROUNDING:
        (total.addmm_ if total.ndim == 2 else total.baddbmm_)(left, right, beta=kept)
    else:
        torch.add(_product(left, right), total, alpha=kept, out=total)
