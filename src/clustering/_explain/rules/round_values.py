"""The numbers, dates and times near a threshold that a person would write in its place."""

import math
from collections.abc import Iterator

import numpy as np

from clustering._explain.formats import ahead_of_utc
from clustering._tables.schema import DAY, Column, Kind

# A float has no more digits than this.
MAX_DIGITS = 17
CALENDAR_UNITS = ("Y", "M", "D", "h", "m", "s", "ms")
# In seconds, falling: days, hours, minutes and seconds as people count them.
CLOCK_STEPS = (100 * DAY, 10 * DAY, DAY, 3600, 1800, 900, 300, 60, 10, 1)


def round_values(target: float, column: Column) -> Iterator[float]:
    """Values around a target, from the roundest to the closest."""
    for pair in _pairs(target, column):
        yield from sorted(pair, key=lambda value: abs(value - target))


def _pairs(target: float, column: Column) -> Iterator[list[float]]:
    """For ever finer steps, the multiples of the step on either side of the target."""
    if column.kind == Kind.DATE:
        wall_clock = np.datetime64(round(target + ahead_of_utc(target, column)), "s")
        for unit in CALENDAR_UNITS:
            start = wall_clock.astype(f"datetime64[{unit}]")
            seconds = (start + np.arange(2) - np.datetime64(0, "s")) / np.timedelta64(1, "s")
            yield [_in_utc(each, column) for each in seconds.tolist()]
    elif column.kind in (Kind.TIME, Kind.DURATION):
        for step in CLOCK_STEPS:
            yield [step * math.floor(target / step), step * math.ceil(target / step)]
    yield [0.0]
    first = math.floor(math.log10(abs(target) or 1))
    for exponent in range(first, max(first - MAX_DIGITS, -300), -1):
        for step in 10, 5:
            steps = target / (step * 10.0 ** (exponent - 1))
            # By way of text, as 3 × 0.1 is not 0.3.
            yield [
                float(f"{step * whole(steps)}e{exponent - 1}") for whole in (math.floor, math.ceil)
            ]


def _in_utc(wall_clock: float, column: Column) -> float:
    """The offset is that of the moment itself, which a first guess is near enough to tell."""
    guess = wall_clock - ahead_of_utc(wall_clock, column)
    return wall_clock - ahead_of_utc(guess, column)
