"""The contract of a back end."""

from typing import NamedTuple, Protocol

from vrcpi_torch.arrays import Array
from vrcpi_torch.envs.spaces import Spaces


class Outcome(NamedTuple):
    """What followed one action in each of N environments."""

    states: Array  # the true successors, also where the episode has ended
    rewards: Array
    terminated: Array
    truncated: Array


class Backend(Protocol):
    """Numbered environments, any of which can be reset or stepped. None resets by itself."""

    spaces: Spaces
    time_limit: int | None

    def reset(self, slots: Array, seeds: Array) -> Array: ...

    def step(self, slots: Array, actions: Array) -> Outcome: ...

    def close(self) -> None: ...
