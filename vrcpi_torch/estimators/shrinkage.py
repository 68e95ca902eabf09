"""How much of the Hessian term to believe. This is not in the paper.

With M the decayed gradient rows and H the decayed Hessian rows, v_t = M + β·H. The error of v_t is
least where β is the share of H that is signal.
"""

from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from vrcpi_torch.arrays import Array
from vrcpi_torch.checkpoints.resumable import Resumable
from vrcpi_torch.data.states import StateFormat
from vrcpi_torch.estimators.cells import Cells


class Shrinkage(Resumable):
    """H is a sum of parts h_e, one for each episode, whose noises are uncorrelated. So the products
    of different episodes hold only signal, and β = Σ_{e≠f} <h_e, h_f> / ‖H‖².

    Two independent halves of the episodes would give some of these products. This takes them all.
    """

    saved: ClassVar[tuple[str, ...]] = ("cells", "_sums", "_squares", "_signal", "_power")

    def __init__(self, format: StateFormat, width: int) -> None:
        self.cells = Cells(format, width)
        self._sums = np.zeros((self.cells.count, width))  # H
        self._squares = 0.0  # Σ_e ‖h_e‖²
        self._signal = self._power = 0.0  # β's two sides, averaged over the iterations

    @property
    def beta(self) -> float:
        return max(0.0, self._signal / self._power) if self._power else 0.0

    def add(self, lam: float, cells: Array, episodes: Array, rows: Array) -> None:
        """Decay H, and add an iteration's rows (N, width), each with its cell and its episode."""
        pairs, pair = np.unique(episodes * self.cells.count + cells, return_inverse=True)
        parts = summed(rows, pair, len(pairs))
        self._sums = (1 - lam) * self._sums + summed(rows, cells, self.cells.count)
        self._squares = (1 - lam) ** 2 * self._squares + float(np.square(parts).sum())
        power = float(np.square(self._sums).sum())
        self._signal += lam * (power - self._squares - self._signal)
        self._power += lam * (power - self._power)


class VisitShift(Shrinkage):
    """For rows whose Hessian term is a change of weight: a learnt E[c | cell] for all rows, old and
    new, in place of each new row's own c. Only so can stale weight go faster than it decays."""

    saved = (*Shrinkage.saved, "_mass")

    def __init__(self, format: StateFormat, clip: float) -> None:
        super().__init__(format, 1)
        self._clip, self._mass = clip, np.zeros(self.cells.count)  # M

    def add(self, lam: float, cells: Array, episodes: Array, rows: Array) -> None:
        super().add(lam, cells, episodes, rows / len(cells))
        visits = np.bincount(cells, minlength=self.cells.count) / len(cells)
        self._mass += lam * (visits - self._mass)

    def changes(self) -> Array:
        """β·H/M in a cell of the usual mass. A rarer one has more noise, and is believed less."""
        mass, beta = self._mass, self.beta
        usual = mass @ mass / mass.sum()
        return np.asarray(beta * self._sums[:, 0] / (beta * mass + (1 - beta) * usual + 1e-300))

    def factors(self) -> Tensor:
        """For the weights of each cell's rows. They are positive, and keep the total weight."""
        factors = (1 + self.changes().clip(-self._clip, self._clip)).clip(min=1e-6)
        return torch.from_numpy(factors * self._mass.sum() / (factors @ self._mass))


def summed(rows: Array, groups: Array, count: int) -> Array:
    """The sum of the float64 `rows` in each of `count` groups."""
    totals = torch.zeros(count, *rows.shape[1:], dtype=torch.float64)
    return totals.index_add_(0, torch.from_numpy(groups), torch.from_numpy(rows)).numpy()
