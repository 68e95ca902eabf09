"""The connection to a Ray cluster."""

import logging
import os
from types import ModuleType

from vrcpi_torch.errors import UsageError
from vrcpi_torch.system.imports import require_extra


def connect() -> ModuleType:
    """`ray`, connected to RAY_ADDRESS or to this machine's cluster.

    It never starts one: Ray would open ports on every interface without being asked to.
    """
    require_extra("ray", "ray", "Running on Ray")
    import ray

    if not ray.is_initialized():
        try:
            ray.init(os.environ.get("RAY_ADDRESS", "auto"), logging_level=logging.ERROR)
        except ConnectionError:
            raise UsageError(
                "No Ray cluster answers. Set RAY_ADDRESS, or start one with: ray start --head"
            ) from None
    return ray
