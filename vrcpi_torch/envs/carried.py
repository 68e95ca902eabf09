"""What an environment carries from one episode to the next, such as a curriculum's level."""

from collections import OrderedDict, deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from vrcpi_torch.errors import UsageError

METHODS = ("state_dict", "load_state_dict")
PLAIN = (type(None), bool, int, float, str, bytes)
COLLECTIONS = {kind.__name__: kind for kind in (list, tuple, set, frozenset)}

Carried = dict[str, Any]  # a `Carrier`'s state "now" and "at_reset", as a checkpoint holds them


class Carrier:
    """Those of an environment's layers that have `state_dict` and `load_state_dict`."""

    def __init__(self, layers: Iterable[Any]) -> None:
        self._layers = [x for x in layers if all(hasattr(type(x), name) for name in METHODS)]
        self._at_reset: list[Any] | None = None

    def __bool__(self) -> bool:
        return bool(self._layers)

    def note_reset(self) -> None:
        """Just before it, since an episode is restored from what it began with."""
        self._at_reset = self._states()

    def carried(self) -> Carried:
        return {"now": self._states(), "at_reset": self._at_reset or []}

    def load(self, states: list[Any]) -> None:
        """Those of an environment with other layers are of no use."""
        if len(states) == len(self._layers):
            for layer, state in zip(self._layers, states, strict=True):
                if state is not None:
                    layer.load_state_dict(_restored(state))

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        """Around resets that only look."""
        self.note_reset()
        yield
        self.load(self._at_reset or [])

    def _states(self) -> list[Any]:
        return list(map(self._state, self._layers))

    def _state(self, layer: Any) -> Any:
        try:
            return _stored(layer.state_dict(), type(layer).__name__)
        except AttributeError, TypeError:
            if self._at_reset is None:
                return None  # it may read what only its first reset sets
            raise


def _stored(value: Any, owner: str) -> Any:
    """A copy for a checkpoint. Whatever is not plain becomes a tuple of its kind and its parts."""
    if type(value) in PLAIN:
        return value
    if isinstance(value, torch.Tensor):
        return "tensor", value.detach().to("cpu", copy=True), str(value.device)
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufUS":
        content = torch.from_numpy(np.array(value).reshape(-1).view(np.uint8))
        return "array", content, value.dtype.str, value.shape, isinstance(value, np.generic)
    if isinstance(value, Mapping):
        pairs = [(_stored(key, owner), _stored(part, owner)) for key, part in value.items()]
        return "dict", pairs, isinstance(value, OrderedDict)
    if type(value) in (deque, *COLLECTIONS.values()):
        parts = [_stored(part, owner) for part in value]
        return type(value).__name__, parts, getattr(value, "maxlen", None)
    raise UsageError(
        f"{owner}.state_dict() holds a {type(value).__name__}, which a checkpoint cannot. Give "
        "numbers, text, arrays and tensors, in dicts, lists, tuples, sets and deques."
    )


def _restored(stored: Any) -> Any:
    match stored:
        case "tensor", tensor, device:
            return tensor.to(device if torch.cuda.is_available() else "cpu", copy=True)
        case "array", content, dtype, shape, scalar:
            array = np.frombuffer(content.numpy().tobytes(), dtype).reshape(shape).copy()
            return array[()] if scalar else array
        case "dict", pairs, ordered:
            return (OrderedDict if ordered else dict)(
                (_restored(k), _restored(v)) for k, v in pairs
            )
        case "deque", parts, longest:
            return deque(map(_restored, parts), longest)
        case kind, parts, _:
            return COLLECTIONS[kind](map(_restored, parts))
    return stored
