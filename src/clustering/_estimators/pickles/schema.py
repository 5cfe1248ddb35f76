"""From format 2 to format 3, for any estimator's schema."""

from typing import Any


def from_2(plain: dict[str, Any]) -> None:
    """Convert the plain state in place."""
