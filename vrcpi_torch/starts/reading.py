"""From logs to steps. They pass the same checks as what an environment gives."""

import bisect
from collections.abc import Sequence

import numpy as np

from vrcpi_torch.actions.layout import Part
from vrcpi_torch.arrays import Array
from vrcpi_torch.data.states import StateFormat
from vrcpi_torch.envs.collector import Steps
from vrcpi_torch.envs.gate import Misfit, column, fits, read_rewards, require, truths
from vrcpi_torch.envs.spaces import Spaces
from vrcpi_torch.errors import UsageError
from vrcpi_torch.starts.files import Logs, key

ROUNDING = 1e-4  # of an axis's range, by which a real action may lie outside it


def steps_in(logs: Logs, origin: str, spaces: Spaces, most: int) -> Steps:
    """The latest `most` steps, as if one environment had taken them. Their chances are 1."""
    try:
        return _steps(_Reader(logs, origin), spaces, most)
    except Misfit as misfit:
        raise UsageError(
            f"{origin} has {misfit.what} in row {misfit.row}, but {misfit.expected}. Give logs of "
            "an environment with the same spaces."
        ) from None


class _Reader:
    def __init__(self, logs: Logs, origin: str) -> None:
        self.logs, self.origin = logs, origin
        self.rows = np.size(self._array("rewards"))

    def __call__(self, name: str, shape: Sequence[int] | None = ()) -> Array:
        """(rows, entries). Without a `shape`, a row may have any."""
        array = self._array(name)
        if len(array) != self.rows or not self.rows:
            raise UsageError(
                f"{self.origin} has {len(array):,} rows of {name} and {self.rows:,} rewards. Give "
                "each array one row for each step, and at least one."
            )
        shape = array.shape[1:] if shape is None else tuple(shape)
        rows = array.reshape(len(array), *shape) if fits(array.shape[1:], shape) else array[:1]
        return column(rows, shape, name)

    def flags(self, name: str) -> Array:
        return truths(self(name), name)[:, 0]

    def states(self, spaces: Spaces, prefix: str, terminated: Array | None = None) -> Array:
        leaves = spaces.format.leaves
        arrays = [self(key(f"{prefix}observations", leaf.path), leaf.shape) for leaf in leaves]
        masks = self(f"{prefix}action_masks", None) if spaces.needs_masks else None
        arrays, legal = spaces.read(arrays, masks, terminated)
        return spaces.format.pack(arrays if legal is None else [*arrays, legal])

    def actions(self, part: Part) -> Array:
        name, low, high = key("actions", part.path), np.array(part.low), np.array(part.high)
        values, slack = self(name, part.shape), part.is_real * ROUNDING * (high - low)
        good = (low - slack <= values) & (values <= high + slack)
        kind = "numbers" if part.is_real else "whole numbers"
        expected = f"its space has {kind} from {low.min():g} to {high.max():g}"
        require(good if part.is_real else good & (values % 1 == 0), values, name, expected)
        return values

    def _array(self, name: str) -> Array:
        if name not in self.logs:
            remedy = ", or train with env.masks=false" * ("masks" in name)
            raise UsageError(
                f"{self.origin} has no array {name!r}, only {', '.join(self.logs) or 'nothing'}. "
                f"Add it, with a row for each step{remedy}."
            )
        return np.atleast_1d(self.logs[name])


def _steps(read: _Reader, spaces: Spaces, most: int) -> Steps:
    format, kind = spaces.format, spaces.actions
    states, rewards = read.states(spaces, ""), read_rewards(read("rewards")[:, 0])
    actions = kind.from_parts([read.actions(part) for part in kind.parts])
    if format.masked:
        _require_legal(format, format.legal(states), actions)
    terminated = read.flags("terminals")
    ends = terminated | (read.flags("timeouts") if "timeouts" in read.logs else False)
    ends[-1], successors = True, np.roll(states, -1, 0)
    last_needed = "action_masks" if spaces.needs_masks else "observations"
    if any(name.startswith(f"next_{last_needed}") for name in read.logs):
        following, successors = successors, read.states(spaces, "next_", terminated)
        ends |= (successors != following).any(1)  # a gap in the logs
        known = np.ones_like(ends)
    else:  # where a time limit ends an episode, nothing tells what came of its last step
        known = terminated | ~ends
        ends[:-1] |= ~known[1:]
    kept = np.flatnonzero(known)[-most:]
    if not len(kept):
        raise UsageError(f"{read.origin} has no step with a successor. Add next_observations.")

    begins = np.r_[True, ends[kept[:-1]]]
    numbers = begins.cumsum() - 1
    times, zeros = np.arange(len(kept)) - np.flatnonzero(begins)[numbers], np.zeros(len(kept))
    turn = zeros.astype(np.int64), numbers, times, states[kept]
    outcome = successors[kept], rewards[kept], terminated[kept], (ends & ~terminated)[kept]
    steps = Steps(*turn, actions[kept], zeros + 1, zeros, *outcome)
    if format.memory:
        _remember(format, steps)
    return steps


def _require_legal(format: StateFormat, masks: Array, actions: Array) -> None:
    def fails_by(row: int) -> bool:
        return not format.kind.allows(masks[: row + 1], actions[: row + 1])

    if fails_by(len(masks)):
        row = bisect.bisect_left(range(len(masks)), True, key=fails_by)
        raise Misfit("an illegal action", "it must be one that its mask allows", row)


def _remember(format: StateFormat, steps: Steps) -> None:
    """Write each state's summary, in all episodes at once."""
    rows = np.flatnonzero(steps.times == 0)
    steps.states[rows], goes_on = format.remember(steps.states[rows]), np.roll(steps.times, -1) > 0
    while len(rows):
        before = steps.states[rows], steps.actions[rows]
        steps.successors[rows] = format.remember(steps.successors[rows], *before)
        rows = rows[goes_on[rows]] + 1
        steps.states[rows] = steps.successors[rows - 1]
