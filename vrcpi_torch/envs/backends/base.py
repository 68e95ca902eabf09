"""The contract of a back end."""

from typing import NamedTuple, Protocol

from vrcpi_torch.arrays import Array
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


class OneCopyOnly(UsageError):
    """Several copies were asked for, of a simulator that exists only once."""

    @classmethod
    def because(cls, cause: str) -> "OneCopyOnly":
        return cls(f"{cause}. If there can be only one, set env.count=1 (in Python, num_envs=1).")


class Backend(Protocol):
    """Numbered environments, any of which can be reset or stepped. None resets by itself.

    What does not pass the gate raises a `Misfit`, whose row is its place among the `slots`.
    """

    found: Findings
    closed: bool

    def adopt(self, spaces: Spaces) -> None:
        """Pack states in these from now on. They fit the ones that were found."""

    def reset(self, slots: Array, seeds: Array) -> Array: ...

    def step(self, slots: Array, actions: Array) -> Outcome: ...

    def close(self) -> None: ...
