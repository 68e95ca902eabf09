"""What format 4 changes in the runs."""

from typing import Any


def migrate(record: dict[str, Any]) -> None:
    """In place."""
