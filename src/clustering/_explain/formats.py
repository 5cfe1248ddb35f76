"""Numbers, shares and dates as a reader wants them."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from clustering._tables.schema import Kind

LEAST_DIGITS = 3
# Two numbers that differ by less than this share of their size differ only by rounding.
ROUNDING = 1e-13
# Thousands are set apart from this size on, so that a year is 1961.
GROUPED_FROM = 10_000
# Between these sizes, numbers read better without an exponent.
FIXED_FROM, FIXED_UP_TO = 1e-3, 1e15

# Units of time, falling, and their seconds: for a duration, and by NumPy's codes for a date.
DURATION_UNITS = {"days": 86_400, "h": 3_600, "min": 60, "s": 1}
DATE_UNITS = {"D": 86_400, "m": 60, "s": 1, "ms": 1e-3}
# A time is given in the largest unit of which it, or its column's spread, has this many.
LEAST_UNITS = 2


def percent(share: float, decimals: int = 0) -> str:
    """A share as a percentage, which is 0% or 100% only if the share is none or all."""
    if np.isnan(share):
        return ""
    from_end = 100 * min(share, 1 - share)
    if from_end > 0:
        if round(share, 3) < 0.1:
            decimals = max(decimals, 1)
        while round(from_end, decimals) == 0:
            decimals += 1
    return f"{share:.{decimals}%}"


def number(value: float, digits: int = LEAST_DIGITS) -> str:
    """A number to this many digits, or to the nearest whole if that has more."""
    if 100 <= abs(value) < FIXED_UP_TO:
        whole_digits = len(str(round(abs(value))))
        digits = max(digits, whole_digits)
    separator = "," if abs(value) >= GROUPED_FROM else ""
    return f"{value:{separator}.{digits}g}"


def digits_to_tell_apart(a: float, b: float) -> int:
    """The digits that show two of the difference between a and b."""
    size = max(abs(a), abs(b))
    half_gap = abs(a / 2 - b / 2)  # The whole gap might overflow.
    if not half_gap > ROUNDING * size:
        return LEAST_DIGITS
    shared_digits = int(np.log10(size / half_gap / 2))
    return max(LEAST_DIGITS, shared_digits + 2)


def in_one_row(values: Sequence[float]) -> list[str]:
    """Numbers to compare at a glance: all with the decimals that the largest of them needs."""
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    size, digits = max(abs(low), abs(high)), digits_to_tell_apart(low, high)
    if not FIXED_FROM <= size < GROUPED_FROM:
        return ["" if np.isnan(value) else number(value, digits) for value in values]
    whole_digits = 1 + math.floor(math.log10(size))
    decimals = max(digits - whole_digits, 0)
    # Adding 0 turns the −0 of a rounded number into 0.
    return ["" if np.isnan(x) else f"{round(x, decimals) + 0:.{decimals}f}" for x in values]


def in_form(value: float, kind: str, spread: float, digits: int = LEAST_DIGITS) -> str:
    """A mean or a median, in the form of a column of this kind and standard deviation."""
    if np.isnan(value):
        return ""
    match kind:
        case Kind.BOOLEAN:
            return percent(value)
        case Kind.DATE:
            return _date(value, _date_unit(value, spread))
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


def _date_unit(seconds: float, spread: float) -> str:
    """Fine enough for the column's spread; if it has none, for the value itself."""
    if spread > 0:
        return unit_of_time(spread, DATE_UNITS)
    return "D" if seconds % DATE_UNITS["D"] == 0 else "s"


def _date(seconds: float, unit: str) -> str:
    moment = np.datetime64(round(seconds * 1000), "ms")
    return str(moment.astype(f"datetime64[{unit}]")).replace("T", " ")
