"""The one loop in which a policy meets its environments."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from vrcpi_torch.actions.base import Choice
from vrcpi_torch.arrays import Array
from vrcpi_torch.envs.vector import Environments, Episode


class Turn(NamedTuple):
    """The environments that are about to take a step."""

    slots: Array
    numbers: Array  # of each one's episode among those asked for, or its slot if they run on
    times: Array  # the steps that its episode has taken
    states: Array


class Steps(NamedTuple):
    """N transitions: a `Turn`, a `Choice` and an `Outcome`. One environment's are in order."""

    slots: Array
    numbers: Array
    times: Array
    states: Array
    actions: Array
    chances: Array
    scores: Array
    successors: Array
    rewards: Array
    terminated: Array
    truncated: Array

    @classmethod
    def joined(cls, parts: Iterator[Steps] | list[Steps]) -> Steps:
        return cls(*(np.concatenate(column) for column in zip(*parts, strict=True)))


Actor = Callable[[Turn], Choice]


def plain_actor(act: Callable[[Array], Array]) -> Actor:
    """From a function of the states, for steps that nothing learns from."""
    return lambda turn: Choice(
        act(turn.states), np.ones(len(turn.slots)), np.zeros(len(turn.slots))
    )


class Collector:
    """Yields the steps of each turn. Between two, the caller may abandon episodes."""

    def __init__(self, envs: Environments, actor: Actor) -> None:
        self._envs, self._actor = envs, actor

    def block(self, length: int) -> Iterator[Steps]:
        """`length` steps for every environment. Episodes run on from one block to the next.

        While some of a vector environment's wait for an episode, the others make up for them.
        """
        envs, missing = self._envs, length * self._envs.count
        while missing > 0:
            slots = envs.running.nonzero()[0]
            if len(slots) < envs.count:
                envs.reset(envs.free())
                slots = envs.running.nonzero()[0]
            missing -= len(slots)
            yield self._step(slots, slots)

    def episodes(self, total: int) -> Iterator[Steps]:
        """Exactly `total` new episodes. It waits for each, so that short ones get no favour."""
        envs, begun = self._envs, 0
        numbers = np.zeros(envs.count, np.int64)
        envs.abandon(np.arange(envs.count))
        while begun < total or envs.running.any():
            if begun < total:
                idle = envs.free()[: total - begun]
                envs.reset(idle)
                numbers[idle] = begun + np.arange(len(idle))
                begun += len(idle)
            slots = envs.running.nonzero()[0]
            yield self._step(slots, numbers[slots])

    def play(self, total: int) -> list[Episode]:
        """`total` new episodes, which leave nothing but their results."""
        with self._envs.borrowed():
            for _ in self.episodes(total):
                pass
        return self._envs.take_finished()

    def _step(self, slots: Array, numbers: Array) -> Steps:
        envs = self._envs
        turn = Turn(slots, numbers, envs.lengths[slots], envs.states.take(slots, 0))
        choice = self._actor(turn)
        return Steps(*turn, *choice, *envs.step(slots, choice.actions))
