"""Checks on a table of latitudes and longitudes."""

from typing import Any

import numpy as np

from clustering._core.blocks import RowBlocks
from clustering._core.rows import Rows
from clustering._core.types import Floats
from clustering._tables.read import Table

# Longitudes run from -180 to 180 in some tables, and from 0 to 360 in others.
LIMITS = {"latitude": 90, "longitude": 360}
LONGITUDE_NAMES = ("lon", "long", "lng", "longitude")
CURE = "metric='haversine' takes two columns: latitude and then longitude, in degrees."


def checked_degrees(table: Table) -> RowBlocks:
    """The table's rows, which refuse a place that is not on Earth when they are read."""
    if table.rows.n_columns != 2:
        raise ValueError(f"X has {table.rows.n_columns} columns, but {CURE}")
    if table.names and _names_longitude(table.names[0]):
        raise ValueError(f"X's first column is {table.names[0]!r}, but {CURE} Swap the columns.")
    return table.rows.map(_passed, table.names)


def refuse_bad_degrees(degrees: Floats, what: str, names: list[Any] | None) -> None:
    """Insist that each row is a latitude and a longitude."""
    for column, (meaning, limit) in enumerate(LIMITS.items()):
        beyond = degrees[np.abs(degrees[:, column]) > limit, column]
        if len(beyond):
            name = names[column] if names else column
            raise ValueError(
                f"{what} has the {meaning} {beyond[0]:.10g} in column {name!r}, which is not "
                f"between -{limit} and {limit}. {CURE}"
            )


def _passed(block: Rows, names: list[Any] | None) -> Rows:
    refuse_bad_degrees(block.read(), "X", names)
    return block


def _names_longitude(name: Any) -> bool:
    last_word = str(name).lower().replace(" ", "_").split("_")[-1]
    return last_word in LONGITUDE_NAMES
