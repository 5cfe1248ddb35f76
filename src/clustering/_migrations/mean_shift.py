"""From format 2 to format 3, for a MeanShift."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


def mean_shift_2_to_3(plain: dict[str, Any]) -> None:
    """Convert the plain state in place."""


RENAMED_IN_4: dict[str, dict[str, str]] = {}
RESHAPED_IN_4: dict[str, Callable[[dict[str, Any]], dict[str, Any]]] = {}
