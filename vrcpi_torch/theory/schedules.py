"""η and λ for each iteration."""

import math

from vrcpi_torch.config import AlgoConfig


def step_sizes(config: AlgoConfig, t: int) -> tuple[float, float]:
    """(η_t, λ_t). The theorems' schedules keep λ ∝ η and η's dependence on T, not their constants.

    λ_t is at least 1/t, which makes v_t unbiased from the start. λ = 1 is CPI, and stays 1.
    """
    horizon = max(1.0, (config.horizon or t) / config.warmup)
    factor = {
        "constant": 1.0,
        "local": horizon ** (-2 / 3),
        "global": (1 + math.log(horizon)) / horizon,
    }[config.schedule]
    lam = 1.0 if config.lam == 1 else max(config.lam * factor, 1 / t)
    return config.eta * factor, lam
