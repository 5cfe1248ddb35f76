"""A column's floats as text, in the column's own form: a date as a date, a flag as a share."""

import datetime as dt
from collections.abc import Mapping

import numpy as np

from clustering._printing.numbers import LEAST_DIGITS, number, percent
from clustering._tables.schema import DAY, Column, Kind

# Units of time, falling, and their seconds: for a duration, and by NumPy's codes for a date.
DURATION_UNITS = {"days": DAY, "h": 3_600, "min": 60, "s": 1}
DATE_UNITS = {"D": DAY, "m": 60, "s": 1, "ms": 1e-3}
# A time is given in the largest unit of which it, or its column's spread, has this many.
LEAST_UNITS = 2


def in_form(value: float, column: Column, spread: float, digits: int = LEAST_DIGITS) -> str:
    """A mean or a value, in the form of a column that has this standard deviation."""
    if np.isnan(value):
        return ""
    match column.kind:
        case Kind.BOOLEAN:
            return percent(value)
        case Kind.DATE:
            local = value + ahead_of_utc(value, column)
            return _date(local, _date_unit(local, spread))
        case Kind.TIME:
            unit = _date_unit(value, spread)
            return _date(value, "m" if unit == "D" else unit).partition(" ")[2]
        case Kind.DURATION:
            unit = unit_of_time(abs(value), DURATION_UNITS)
            return f"{number(value / DURATION_UNITS[unit], digits)} {unit}"
    return number(value, digits)


def unit_of_time(seconds: float, units: Mapping[str, float]) -> str:
    """The largest of the units that is fine enough for a span of time."""
    for name, length in units.items():
        if seconds >= LEAST_UNITS * length:
            return name
    return name


def ahead_of_utc(seconds: float, column: Column) -> float:
    """By how many seconds the clocks of the column's zone were ahead at that moment."""
    moment = column.value(seconds)
    offset = moment.utcoffset() if isinstance(moment, dt.datetime) else None
    return offset.total_seconds() if offset else 0


def _date_unit(seconds: float, spread: float) -> str:
    """Fine enough for the column's spread; if it has none, for the value itself."""
    if spread > 0:
        return unit_of_time(spread, DATE_UNITS)
    return "D" if seconds % DAY == 0 else "s"


def _date(seconds: float, unit: str) -> str:
    moment = np.datetime64(round(seconds * 1000), "ms")
    return str(moment.astype(f"datetime64[{unit}]")).replace("T", " ")
