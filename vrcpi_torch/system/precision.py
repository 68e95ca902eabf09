from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch

_learning = ContextVar("learning", default=False)


@contextmanager
def rounding_allowed() -> Iterator[None]:
    """Around learning. A policy's answers are computed outside, alike on every machine."""
    token = _learning.set(True)
    try:
        yield
    finally:
        _learning.reset(token)


def low_precision(device: torch.device) -> torch.dtype:
    """For large products while learning. A processor without bfloat16 would emulate it slowly."""
    features = torch.cpu.get_capabilities()
    native = features.get("avx512_bf16") or features.get("amx_bf16")
    return torch.bfloat16 if device.type == "cpu" and native else torch.float32


def allowed_precision(device: torch.device) -> torch.dtype:
    return low_precision(device) if _learning.get() else torch.float32
