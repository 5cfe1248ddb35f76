"""Older pickles of a MeanShift."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


def mean_shift_2_to_3(plain: dict[str, Any]) -> None:
    """Nothing of a MeanShift's own differs between these formats."""


RENAMED_IN_4 = {"places": {"landmarks": "prototypes"}, "footprints": {"reaches": "radii"}}
RESHAPED_IN_4: dict[str, Callable[[dict[str, Any]], dict[str, Any]]] = {}
