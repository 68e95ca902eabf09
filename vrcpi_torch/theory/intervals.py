"""The 95% interval of a mean."""

from collections.abc import Sequence

import numpy as np

from vrcpi_torch.arrays import Array


def mean_interval(values: Sequence[float] | Array) -> tuple[float, float] | None:
    """Student's interval. One value gives none."""
    count = len(values)
    if count < 2:
        return None
    half = _student_quantile(count - 1) * float(np.std(values, ddof=1)) / count**0.5
    return float(np.mean(values)) - half, float(np.mean(values)) + half


def _student_quantile(degrees: int) -> float:
    """The t with P(|T| < t) = 0.95. With T = √ν·tan θ, the density of θ is cos^(ν−1) θ, scaled."""
    edges = np.linspace(0, min(np.pi / 2, 12 / degrees**0.5), 4097)
    mass = np.cos((edges[1:] + edges[:-1]) / 2) ** (degrees - 1)
    return float(degrees**0.5 * np.tan(np.interp(0.95, mass.cumsum() / mass.sum(), edges[1:])))
