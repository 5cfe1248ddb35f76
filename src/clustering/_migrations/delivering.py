"""Older formats of `Rules` and `Drift`, which came with format 3."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

RENAMED_IN_4 = {
    "Rules": {"_habits": "_column_stats"},
    "habits": {"has_gaps": "has_missing", "is_flag": "is_binary"},
    "range": {"takes_gaps": "takes_missing"},
    "among": {"takes_gaps": "takes_missing"},
    "Drift": {
        "_misfits": "_outlier_shares",
        "_has_more_misfits": "_has_more_outliers",
        "_moved": "_drifted",
        "_clocks": "_time_indexes",
    },
    "moved column": {"reading": "column", "moves": "changes"},
}
RESHAPED_IN_4: dict[str, Callable[[dict[str, Any]], dict[str, Any]]] = {}
