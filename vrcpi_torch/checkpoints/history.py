"""Which run a checkpoint belongs to, and how far that run had got.

A history lists the stretches of a run, oldest first. A stretch is what one agent learnt, from when
it was made or loaded, and has a random name. So two agents that were loaded from one checkpoint
are different branches of a run, whatever their settings and their numbers of steps.
"""

import uuid

History = dict[str, int]  # the step at which each stretch ends


class Stretch:
    def __init__(self, earlier: History) -> None:
        self._earlier, self._name = earlier, uuid.uuid4().hex

    def history(self, step: int) -> History:
        """An agent that has learnt nothing since it was loaded has not branched off."""
        moved = step > max(self._earlier.values(), default=-1)
        return self._earlier | ({self._name: step} if moved else {})


def continues(history: History, earlier: History) -> bool:
    """Whether `history` has passed through the point where `earlier` ends, or stands there."""
    return all(history.get(name, -1) >= step for name, step in earlier.items())
