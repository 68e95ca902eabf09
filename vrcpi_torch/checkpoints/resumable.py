"""Saving and restoring the parts of a learner, as tensors and plain values."""

from typing import Any, ClassVar

import numpy as np
import torch

from vrcpi_torch.system.devices import HOST, device_of, moved

FRESH = None  # in the place of a part's state, where an earlier format lacked the part


class Resumable:
    """A part whose future depends only on its constructor's arguments and on `saved`.

    An attribute is a `Resumable`, a NumPy generator or array, or tensors and plain values.
    Tensors are saved on the host, and return to `home`.
    """

    saved: ClassVar[tuple[str, ...]] = ()

    def state_dict(self) -> dict[str, Any]:
        return {name: _to_saved(getattr(self, name)) for name in self.saved}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        device = self.home()
        for name in self.saved:
            setattr(self, name, _from_saved(getattr(self, name), state[name], device))

    def home(self) -> torch.device:
        """Where its tensors belong."""
        return device_of([getattr(self, name) for name in self.saved]) or HOST


def _to_saved(value: Any) -> Any:
    if isinstance(value, Resumable):
        return value.state_dict()
    if isinstance(value, np.random.Generator):
        return value.bit_generator.state
    if isinstance(value, np.ndarray):
        return torch.from_numpy(value.copy())
    return moved(value, HOST)


def _from_saved(current: Any, saved: Any, device: torch.device) -> Any:
    if isinstance(current, Resumable):
        if saved is not FRESH:
            current.load_state_dict(saved)
        return current
    if isinstance(current, np.random.Generator):
        current.bit_generator.state = saved
        return current
    if isinstance(current, np.ndarray):
        return saved.numpy().copy()
    return moved(saved, device)
