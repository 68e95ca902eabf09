"""What format 4 changes in the learner."""

from typing import Any


def migrate(record: dict[str, Any]) -> None:
    """In place."""
