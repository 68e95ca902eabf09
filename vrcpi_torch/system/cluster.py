"""The connection to a Ray cluster."""

import logging
import os
from types import ModuleType

from vrcpi_torch.errors import UsageError, one_line
from vrcpi_torch.system.imports import require_extra

REMEDY = (
    "Start a cluster here with `ray start --head`, or set RAY_ADDRESS: to HOST:6379 on a node of "
    "the cluster, and to ray://HOST:10001 elsewhere."
)


def connect() -> ModuleType:
    """`ray`, connected to RAY_ADDRESS or to this machine's cluster.

    It never starts one: Ray would open ports on every interface without being asked to.
    """
    require_extra("ray", "ray", "Running on Ray")
    import ray

    if ray.is_initialized():
        return ray
    address = os.environ.get("RAY_ADDRESS") or "auto"
    if address == "local":
        raise UsageError(f"RAY_ADDRESS=local names no running cluster. {REMEDY}")
    try:
        ray.init(address, logging_level=logging.ERROR)
    except ray.exceptions.AuthenticationError as error:
        raise UsageError(f"The Ray cluster refuses access: {one_line(error)}") from None
    except (OSError, RuntimeError, ValueError, ImportError, ray.exceptions.RayError) as error:
        cause = one_line(error.__cause__ or error).rstrip(".")
        raise UsageError(f"Cannot connect to Ray at {address!r}: {cause}. {REMEDY}") from None
    return ray


def describe(error: BaseException) -> str:
    """Ray's own account of a lost worker: its beginning, which the rest only details."""
    return f"{type(error).__name__}: {one_line(error)[:600]}"
