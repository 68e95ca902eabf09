"""A back end that can be opened again, and that takes turns where a simulator exists only once."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar
from weakref import WeakSet

from vrcpi_torch.envs.backends.base import Backend
from vrcpi_torch.envs.backends.catalogue import open_backend
from vrcpi_torch.envs.backends.local import LocalBackend
from vrcpi_torch.envs.inspection import Env, signs_of_use
from vrcpi_torch.envs.source import EnvSource
from vrcpi_torch.envs.spaces import Spaces
from vrcpi_torch.errors import UsageError


@dataclass
class _Turn:
    """One for all who hold the same simulator."""

    holder: object = None  # the ticket of those whose episodes it is running


class Simulators:
    _open: ClassVar["WeakSet[Simulators]"] = WeakSet()

    def __init__(
        self, source: EnvSource, count: int, seed: int, spaces: Spaces | None, memory: bool
    ) -> None:
        self._memory = memory
        self._source, self._count, self._seed, self._ticket = source, count, seed, object()
        self._left_as: list[Any] | None = None
        self._connect(spaces)

    @property
    def in_step(self) -> bool:
        """Whether they stand where their user left them."""
        return self._turn.holder is self._ticket

    def fall_out_of_step(self) -> None:
        if self.in_step:
            self._turn.holder = None

    def take_turn(self) -> None:
        """Open them again if need be. The caller then restores its episodes."""
        if self not in self._open or self.backend.closed:
            self._connect(self.spaces)
        self._turn.holder, self._left_as = self._ticket, None

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Between two such blocks, the user may play with a single simulator that they hold."""
        if self._left_as is not None and self._left_as != self._signs():
            self.fall_out_of_step()
        self._left_as = None
        try:
            yield
        except BaseException:
            self.fall_out_of_step()
            raise
        self._left_as = self._signs()

    def close(self) -> None:
        if self in self._open:
            self._open.remove(self)
            self.fall_out_of_step()
            if not any(other._turn is self._turn for other in self._open):
                self.backend.close()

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
            singles = [other for other in self._open if other._count == 1]
            if isinstance(error, UsageError) or not singles:
                raise
        for other in singles:
            other.close()
        return open_backend(self._source, self._count, self._seed)

    def _local(self) -> list[Env]:
        return self.backend.envs if isinstance(self.backend, LocalBackend) else []

    def _identities(self) -> set[int]:
        return {id(env.unwrapped) for env in self._local()}

    def _signs(self) -> list[Any]:
        return [signs_of_use(env) for env in self._local()] if self._count == 1 else []
