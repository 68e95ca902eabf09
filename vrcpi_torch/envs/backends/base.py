"""The contract of a back end."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

from vrcpi_torch.arrays import Array
from vrcpi_torch.envs.carried import Carried
from vrcpi_torch.envs.inspection import signs_of_use
from vrcpi_torch.envs.spaces import Spaces
from vrcpi_torch.errors import UsageError


class Outcome(NamedTuple):
    """What followed one action in each of N environments."""

    states: Array  # the true successors, also where the episode has ended
    rewards: Array
    terminated: Array
    truncated: Array


class Findings(NamedTuple):
    """What a back end found out about its environment."""

    task: str
    spaces: Spaces  # as a new run would have them
    time_limit: int = 0  # its own, if it states one
    left_out: tuple[str, ...] = ()  # parts of the observation
    drifting_wrapper: str | None = None
    carries: bool = False  # it has `state_dict`


class OneCopyOnly(UsageError):
    """Several copies were asked for, of a simulator that exists only once."""

    @classmethod
    def because(cls, cause: str) -> OneCopyOnly:
        return cls(f"{cause}. If there can be only one, set env.count=1 (in Python, num_envs=1).")


class Backend(ABC):
    """Numbered environments. Those that are `free` can be reset, and the running ones stepped.

    What does not pass the gate raises a `Misfit`, whose row is its place among the `slots`.
    """

    count: int
    found: Findings
    closed = False
    envs: Sequence[Any] = ()  # the user's objects, if they are in this process

    @abstractmethod
    def adopt(self, spaces: Spaces) -> None:
        """Pack states in these from now on. They fit the ones that were found."""

    @abstractmethod
    def reset(self, slots: Array, seeds: Array) -> Array: ...

    @abstractmethod
    def step(self, slots: Array, actions: Array) -> Outcome: ...

    def infos(self, slots: Array) -> list[dict[str, Any]]:
        """Those of the latest step, which these environments took."""
        return [{} for _ in slots]

    def free(self, running: Array) -> Array:
        """Where an episode can begin now. It is everywhere if none is running."""
        return ~running

    def start_over(self) -> None:  # noqa: B027
        """No episode is running, so the next reset need not spare any."""

    def carried(self) -> list[Carried]:
        """What each simulator needs to be restored, beside seeds and actions, if anything."""
        return []

    def carry(self, slots: Array, states: Sequence[Any]) -> None:  # noqa: B027
        """Load into each of these simulators one of the states in `carried`."""

    def signs(self) -> dict[Any, Any]:
        """What would show that the user has played with its one simulator."""
        return signs_of_use(self.envs[0]) if len(self.envs) == 1 else {}

    def close(self) -> None:
        self.closed = True
