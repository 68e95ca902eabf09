"""From an action space to its kind."""

import math
from typing import Any

from gymnasium import spaces

from vrcpi_torch.actions.base import ActionKind
from vrcpi_torch.actions.factored import Factored
from vrcpi_torch.actions.layout import Layout, Part
from vrcpi_torch.actions.table import MOST_ACTIONS, Table
from vrcpi_torch.errors import UsageError

SMALL_PRODUCT = 64  # up to so many combinations, a table learns them sooner than heads do
MOST_CHOICES = 10_000  # over all axes


def kind_of(space: spaces.Space[Any], grid: int | None, mask_entries: int = 0) -> ActionKind:
    """With `grid`, a table. So it is with a mask that has an entry for each combination."""
    layout = Layout.of(space)
    nested, choices = isinstance(space, spaces.Dict | spaces.Tuple), sum(layout.sizes)
    if grid and nested:
        raise UsageError(
            "Dict and Tuple actions cannot be listed in a table. Use the default estimator and "
            "oracle, without env.grid."
        )
    count = math.inf if nested or layout.reals else math.prod(layout.sizes)
    listed = count <= SMALL_PRODUCT or (count in (choices, mask_entries) and count <= MOST_ACTIONS)
    if grid or listed:
        return Table.of(layout.parts[0], grid if isinstance(space, spaces.Box) else None)
    if not 0 < choices + layout.reals <= MOST_CHOICES:
        raise UsageError(
            f"The action space has {choices + layout.reals:,} choices over all its axes, and it "
            f"must have 1 to {MOST_CHOICES:,}. For amounts, use a Box of floats and round them."
        )
    return Factored(layout)


def restored_kind(state: dict[str, Any]) -> ActionKind:
    if "table" in state:
        return Table(state["table"].numpy(), state["factors"])
    return Factored(Layout(tuple(Part(**part) for part in state["parts"]), state["nesting"]))
