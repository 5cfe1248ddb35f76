"""Older formats of results."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

RENAMED_IN_4: dict[str, dict[str, str]] = {}
RESHAPED_IN_4: dict[str, Callable[[dict[str, Any]], dict[str, Any]]] = {}
