"""The wording that errors and warnings share."""

import inspect
import warnings
from collections.abc import Sequence
from typing import Any

# A message lists no more items than this.
MAX_LISTED = 8
# A warning points at the first caller outside these packages.
INNER_PACKAGES = ("clustering", "sklearn", "joblib", "contextlib")


def column_title(names: Sequence[Any] | None, position: int) -> str:
    """A column as a message names it."""
    return repr(names[position]) if names else f"column {position}"


def counted(count: int, noun: str) -> str:
    """As in "1 row" and "1,200 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(items: Sequence[str]) -> str:
    """The first few items, and the number of the others."""
    shown = ", ".join(items[:MAX_LISTED])
    n_hidden = len(items) - MAX_LISTED
    return f"{shown} and {n_hidden:,} more" if n_hidden > 0 else shown


def warn_caller(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the user's own line, however deep the call is."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in INNER_PACKAGES:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
