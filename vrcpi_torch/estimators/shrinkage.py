"""How much of the Hessian term to believe. This is not in the paper.

With M the decayed gradient rows and H the decayed Hessian rows, v_t = M + β·H. The error of v_t is
least where β is the share of H that is signal.
"""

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
    Where the noise is far larger than the gradient itself, they can agree by chance and swamp it.
    So the signal, which is the lag of M, is believed only up to ‖M‖².
    """

    saved = ("cells", "_sums", "_squares", "_means")

    def __init__(self, format: StateFormat, width: int) -> None:
        self.cells = Cells(format, width)
        self._sums = np.zeros((2, self.cells.count, width))  # M and H
        self._squares = 0.0  # Σ_e ‖h_e‖²
        self._means = np.zeros(3)  # of ‖M‖², ‖H‖² and `_squares`, over the iterations

    @property
    def beta(self) -> float:
        gradient, hessian, noise = self._means
        return float(min(hessian - noise, gradient) / hessian) if hessian > noise else 0.0

    def learn(
        self, lam: float, cells: Array, episodes: Array, gradient: Array, hessian: Array
    ) -> None:
        """Decay the sums, and add new rows (N, width), with their cells and episodes."""
        count = self.cells.count
        pairs, pair = np.unique(episodes * count + cells, return_inverse=True)
        squares = float(np.square(summed(hessian, pair, len(pairs))).sum())
        self._squares = (1 - lam) ** 2 * self._squares + squares
        self._sums *= 1 - lam
        self._sums += [summed(rows, cells, count) for rows in (gradient, hessian)]
        latest = np.append(np.square(self._sums).sum((1, 2)), self._squares)
        self._means += lam * (latest - self._means)


class VisitShift(Shrinkage):
    """For rows whose Hessian term is a change of weight: a learnt E[c | cell] for all rows, old and
    new, in place of each new row's own c. Only so can stale weight go faster than it decays."""

    def __init__(self, format: StateFormat, clip: float) -> None:
        super().__init__(format, 1)
        self._clip = clip

    def add(self, lam: float, cells: Array, episodes: Array, shifts: Array) -> None:
        """Add states of weight λ each, to which the Hessian term would add `shifts`: (N, 1)."""
        rows = shifts / len(cells)
        self.learn(lam, cells, episodes, np.full_like(rows, lam / len(cells)), rows)

    def changes(self) -> Array:
        """β·H/M in a cell of the usual mass. A rarer one has more noise, and is believed less."""
        (mass, shift), beta = self._sums[..., 0], self.beta
        usual = mass @ mass / mass.sum()
        return np.asarray(beta * shift / (beta * mass + (1 - beta) * usual + 1e-300))

    def factors(self) -> Tensor:
        """For the weights of each cell's rows. They are positive, and keep the total weight."""
        factors = (1 + self.changes().clip(-self._clip, self._clip)).clip(min=1e-6)
        return torch.from_numpy(factors / np.average(factors, weights=self._sums[0, :, 0]))


def summed(rows: Array, groups: Array, count: int) -> Array:
    """The sum of the float64 `rows` in each of `count` groups."""
    totals = torch.zeros(count, *rows.shape[1:], dtype=torch.float64)
    return totals.index_add_(0, torch.from_numpy(groups), torch.from_numpy(rows)).numpy()
