"""Names for the types that recur."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray
from typing_extensions import dataclass_transform

T = TypeVar("T")

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]
# Some of a block's rows, by position.
Index: TypeAlias = Ints | slice
# A pure function of one block of rows, and of any other arguments. See `blocks`.
Task: TypeAlias = Callable[..., T]
# One that returns a state, which stays with its block, and a summary.
StatefulTask: TypeAlias = Callable[..., tuple[Any, T]]
# Called once for each step of a long loop, to advance a progress bar.
Progress: TypeAlias = Callable[[], object]

ALL = slice(None)


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(field,))
class Frozen:
    """Each subclass is a frozen dataclass. They compare by identity, as fields may be arrays.

    Other options of `dataclass` go in the class statement: `class Column(Record, kw_only=True)`.
    """

    def __init_subclass__(cls, **options: bool) -> None:
        dataclass(frozen=True, eq=False, **options)(cls)


def no_progress() -> None:
    """Report no progress."""
