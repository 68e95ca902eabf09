"""How noisy the critic's targets are, which says how far they should look ahead.

A longer trace relies less on V and takes in more noise. So it is short only where the TD errors are
large beside V's own differences, and an action tells nothing about the errors after its own.
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from vrcpi_torch.checkpoints.resumable import Resumable
from vrcpi_torch.data.states import Inputs
from vrcpi_torch.system.devices import fetched

RATE = 0.1  # at which the estimates follow the iterations
MOST_FEATURES = 64


class Noise(Resumable):
    saved = ("_variances", "_late")

    def __init__(self) -> None:
        self._variances = np.zeros(2)  # of the TD errors and of V, as shares of their sum
        self._late = np.zeros((2, 1, 1))  # in each half of the replay: the later errors' gradient

    @property
    def share(self) -> float:
        """From 0, where the targets are all signal, to 1."""
        (errors, values), (first, second) = self._variances, self._late
        if not errors:
            return 0.0
        signal = np.vdot(first, second) / max(np.square((first + second) / 2).sum(), 1e-30)
        return float(errors / (errors + values) * (1 - max(signal, 0)))

    def add_errors(self, errors: Tensor, values: Tensor) -> None:
        variances = fetched(torch.stack([errors, values]).double().var(1, correction=0))
        if variances.all():  # a V without any differences has not begun to learn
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
