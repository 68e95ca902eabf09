"""From each earlier checkpoint format to the next."""

from typing import Any

from vrcpi_torch.checkpoints.migrations import early, learner, runs, settings, spaces


def _to_format_4(record: dict[str, Any]) -> None:
    for part in (spaces, runs, settings, learner):
        part.migrate(record)


MIGRATIONS = (early.add_rotations, early.add_settings_and_averages, _to_format_4)  # from 1, 2, ...
