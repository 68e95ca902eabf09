"""How noisy the critic's targets are, which says how far they should look ahead.

A longer trace relies less on V and takes in more noise. So it is short where the TD errors are
large beside V's own differences. But an action may have late effects that no state shows, so the
whole trace still counts as far as an action foretells the errors after its own.
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from vrcpi_torch.checkpoints.resumable import Resumable
from vrcpi_torch.data.states import Inputs
from vrcpi_torch.system.devices import fetched

RATE = 0.1  # at which the estimates follow the iterations
NEGLIGIBLE = 0.05  # of the variance of V
MOST_FEATURES = 64


class Noise(Resumable):
    saved = ("_variances", "_late")

    def __init__(self) -> None:
        self._variances = np.zeros(2)  # of the TD errors and of V, as shares of their sum
        self._late = np.zeros((2, 1, 1))  # in each half of the replay: the later errors' gradient

    @property
    def share(self) -> float:
        """The errors' share of the two variances: from 0, where V says all, to 1."""
        errors, values = self._variances
        return float(errors / (errors + values)) if errors > NEGLIGIBLE * values else 0.0

    @property
    def late_signal(self) -> float:
        """The share of the later errors' gradient on which the halves agree."""
        first, second = self._late
        agreed, power = float(np.vdot(first, second)), float(np.square((first + second) / 2).sum())
        return max(agreed, 0) / (power or 1)

    def add_errors(self, errors: Tensor, values: Tensor) -> None:
        variances = fetched(torch.stack([errors, values]).double().var(1, correction=0))
        if variances.any():
            self._variances += RATE * (variances / variances.sum() - self._variances)

    def add_later_errors(
        self, sums: Tensor, standardised: Inputs, deviations: Tensor, halves: Tensor
    ) -> None:
        """`deviations` are the actions less their means. The gradient is a linear policy's."""
        features = F.pad(standardised.reals[:, :MOST_FEATURES], (1, 0), value=1.0)
        if (codes := standardised.codes) is not None:
            hot = features.new_zeros(len(codes), MOST_FEATURES).scatter_(
                1, codes % MOST_FEATURES, 1
            )
            features = torch.cat([features, hot], 1)
        sums = (sums - sums.mean()) / sums.std(correction=0).clamp(min=1e-30)
        credit = deviations[:, :MOST_FEATURES] * sums[:, None]
        late = torch.stack([features.mT @ (credit * (halves == i)[:, None]) for i in (0, 1)])
        self._late = self._late + RATE * (fetched(late) - self._late)
