"""A back end that can be opened again, and that takes turns where a simulator exists only once."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar
from weakref import WeakSet

import numpy as np

from vrcpi_torch.envs.backends.base import Backend
from vrcpi_torch.envs.backends.catalogue import open_backend
from vrcpi_torch.envs.carried import Carried
from vrcpi_torch.envs.inspection import SIGNS, layers
from vrcpi_torch.envs.source import EnvSource
from vrcpi_torch.envs.spaces import Spaces
from vrcpi_torch.errors import UsageError


@dataclass
class _Turn:
    """One for all who hold the same simulator."""

    holder: object = None  # the ticket of those whose episodes it is running


class Simulators:
    _open: ClassVar[WeakSet[Simulators]] = WeakSet()

    def __init__(
        self, source: EnvSource, count: int, seed: int, spaces: Spaces | None, memory: bool
    ) -> None:
        self._memory = memory
        self._source, self._count, self._seed, self._ticket = source, count, seed, object()
        self._left_as: dict[Any, Any] | None = None
        self._moving: set[Any] = set()  # the signs that our own steps have changed
        self.repeatable = True  # if not, signs may also change by themselves, as a sensor's do
        self._due: list[Carried] | None = None  # instead of what they carry at present
        self._connect(spaces)

    @property
    def in_step(self) -> bool:
        """Whether they stand where their user left them."""
        return self._turn.holder is self._ticket

    def fall_out_of_step(self) -> None:
        if self.in_step:
            self._turn.holder = None

    def carried(self) -> list[Carried]:
        if self._due is not None:
            return self._due
        return [] if self.backend.closed else self.backend.carried()

    def put_back(self, carried: list[Carried]) -> None:
        """They will carry this from their next turn on."""
        self._due = carried
        self.fall_out_of_step()

    def take_turn(self) -> list[Carried]:
        """Open them again if need be. The caller then restores its episodes, and calls `settle`."""
        self._due = self.carried()
        if self not in self._open or self.backend.closed:
            self._connect(self.spaces)
        if len(self._due) != len(self.backend.carried()):  # it is another environment's
            self._due = []
        self._turn.holder, self._left_as = self._ticket, None
        return self._due

    def settle(self) -> None:
        self._carry(self.carried())
        self._due = None

    @contextmanager
    def borrowed(self) -> Iterator[None]:
        """What they carry is afterwards as it was before."""
        before = self.carried()
        try:
            yield
        finally:
            if not self.backend.closed:
                self._carry(before)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Between two such blocks, the user may play with a single simulator that they hold."""
        before = {} if self.backend.closed else self.backend.signs()
        changed = _differences(self._left_as or before, before)
        if any(key[1] in SIGNS or (self.repeatable and key in self._moving) for key in changed):
            self.fall_out_of_step()
        self._left_as = None
        try:
            yield
        except BaseException:
            self.fall_out_of_step()
            raise
        self._left_as = self.backend.signs()
        self._moving |= _differences(before, self._left_as)

    def close(self) -> None:
        """The user's own object stays open."""
        if self in self._open and not self._source.held:
            try:
                self.put_back(self.carried())
            finally:
                self._open.remove(self)
                if not any(other._turn is self._turn for other in self._open):
                    self.backend.close()

    def _carry(self, carried: list[Carried]) -> None:
        if carried:
            self.backend.carry(np.arange(len(carried)), [each["now"] for each in carried])

    def _connect(self, spaces: Spaces | None) -> None:
        self._open.discard(self)
        self.backend = self._opened()
        self.spaces: Spaces = spaces or self.backend.found.spaces.with_memory(self._memory)
        sharers = (other for other in self._open if self._identities() & other._identities())
        self._turn: _Turn = next((other._turn for other in sharers), _Turn())
        self._turn.holder = None  # opening has reset the simulator
        self._open.add(self)
        try:
            self.spaces.require_same(self.backend.found.spaces)
            self.backend.adopt(self.spaces)
        except BaseException:
            self.close()
            raise

    def _opened(self) -> Backend:
        """A simulator may refuse to start beside another copy, which then has to make way."""
        try:
            return open_backend(self._source, self._count, self._seed)
        except Exception as error:
            singles = [
                other for other in self._open if other._count == 1 or len(other.backend.envs) == 1
            ]
            if isinstance(error, UsageError) or not singles:
                raise
        for other in singles:
            other.close()
        return open_backend(self._source, self._count, self._seed)

    def _identities(self) -> set[int]:
        return {id(list(layers(env))[-1]) for env in self.backend.envs}


def _differences(before: dict[Any, Any], after: dict[Any, Any]) -> set[Any]:
    return {key for key, sign in after.items() if before.get(key, sign) != sign}
