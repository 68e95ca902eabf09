"""Moving numbers between the host, where environments and random draws are, and a device."""

import copy
import functools
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from vrcpi_torch.arrays import Array

HOST = torch.device("cpu")


def gpu() -> torch.device | None:
    return torch.device("cuda") if torch.cuda.is_available() else None


def sent(array: Array | Tensor, device: torch.device) -> Tensor:
    """The host does not wait for the device's queue. On the host itself, nothing is copied."""
    tensor = array if isinstance(array, Tensor) else torch.from_numpy(array)
    return tensor.to(device, non_blocking=tensor.is_cpu)


def fetched(tensor: Tensor) -> Array:
    """The host waits for the device."""
    return tensor.cpu().numpy()


def device_of(value: Any) -> torch.device | None:
    """That of the first tensor in its mappings, lists and tuples."""
    if isinstance(value, Mapping | list | tuple):
        parts = value.values() if isinstance(value, Mapping) else value
        return next(filter(None, map(device_of, parts)), None)
    return value.device if isinstance(value, Tensor) else None


def moved(value: Any, device: torch.device) -> Any:
    """`value` with every tensor in its dicts, lists and tuples on `device`. A tensor that they
    hold several times stays one."""
    return _mapped(value, functools.cache(lambda tensor: sent(tensor, device)))


def _mapped(value: Any, function: Callable[[Tensor], Tensor]) -> Any:
    if isinstance(value, dict):
        result = copy.copy(value)  # of the same class
        for key, part in value.items():
            result[key] = _mapped(part, function)
        return result
    if type(value) in (list, tuple):
        return type(value)(_mapped(part, function) for part in value)
    return function(value) if isinstance(value, Tensor) else value
