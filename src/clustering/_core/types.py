"""Names for the types that recur."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]
# Some of a block's rows, by position.
Index: TypeAlias = Ints | slice
# Called once for each step of a long loop, to advance a progress bar.
Progress: TypeAlias = Callable[[], object]

ALL = slice(None)


def no_progress() -> None:
    """Report no progress."""
