"""Numbers and shares as a reader wants them."""

import math
from collections.abc import Sequence

import numpy as np

LEAST_DIGITS = 3
# Two numbers that differ by less than this share of their size differ only by rounding.
ROUNDING = 1e-13
# Thousands are set apart from this size on, so that a year is 1961.
GROUPED_FROM = 10_000
# Between these sizes, numbers read better without an exponent.
FIXED_FROM, FIXED_UP_TO = 1e-3, 1e15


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
