"""The scale and the ticks of an axis, in the form of the column that it shows."""

from typing import Any

import matplotlib.dates
import numpy as np
from matplotlib.axis import Axis as Ruler
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter
from numpy.random import Generator

from clustering._core.types import Floats
from clustering._explain.drawing.plane import Axis
from clustering._explain.drawing.style import short
from clustering._explain.formats import DURATION_UNITS, unit_of_time
from clustering._explain.profile.wording import level_of
from clustering._printing.numbers import number
from clustering._tables.schema import DAY, EPOCH, Column, Kind

# Values that repeat and are no more than this many are spread out, by this share of their step.
FEW_VALUES, JITTER = 20, 0.3
# A ruler is logarithmic if no value is negative, and one in 100 is this many times the median.
LONG_TAIL = 10
# Over more decades than this, plain numbers would run together, and powers of ten stay.
MAX_PLAIN_DECADES = 4.5
MAX_LEVEL_TICKS = 25


def lay_out(ruler: Ruler, axis: Axis, is_map: bool, rng: Generator) -> Floats:
    """Mark a ruler in the column's own form, and return where each row lies along it."""
    ruler.set_label_text(axis.title, parse_math=False)
    values = axis.values
    if is_map:  # No place is moved, and no degree is longer than another.
        return values
    distinct = np.unique(values[~np.isnan(values)])
    kind = axis.column.kind
    if kind in (Kind.CATEGORY, Kind.ORDERED, Kind.BOOLEAN):
        ticks = distinct[:: 1 + len(distinct) // MAX_LEVEL_TICKS]
        names = [short(level_of(axis.column, x)) for x in ticks]
        ruler.set_ticks(ticks, names, parse_math=False)
        return values + rng.uniform(-JITTER, JITTER, len(values))
    has_few_values = len(distinct) <= min(FEW_VALUES, len(values) / 4)
    if has_few_values and len(distinct) > 1:
        step = np.diff(distinct).min()
        values = values + step * rng.uniform(-JITTER, JITTER, len(values))

    if kind in (Kind.DATE, Kind.TIME):
        return _lay_out_dates(ruler, values, axis.column)
    if kind == Kind.DURATION:
        unit = unit_of_time(np.abs(distinct).max(initial=0), DURATION_UNITS)
        ruler.set_label_text(f"{axis.title} ({unit})", parse_math=False)
        return values / DURATION_UNITS[unit]
    if len(distinct) > FEW_VALUES and _has_long_tail(values):
        _make_logarithmic(ruler, distinct)
    elif (distinct == distinct.round()).all():
        ruler.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    return values


def plain_log_ticks(ruler: Ruler, low: float, high: float) -> None:
    """Mark a logarithmic ruler with plain numbers: the more in a decade, the fewer decades."""
    decades = np.log10(high) - np.log10(low)
    if decades > MAX_PLAIN_DECADES:
        return
    if decades < 1:
        ruler.set_major_locator(MaxNLocator(6))
    elif decades < 3:
        ruler.set_major_locator(LogLocator(subs=(1, 2, 5)))
    ruler.set_major_formatter(FuncFormatter(_tick_text))
    ruler.set_minor_formatter(NullFormatter())


def _has_long_tail(values: Floats) -> bool:
    """Whether a few large amounts would press all others against the edge."""
    least, median, high = np.nanquantile(values, [0, 0.5, 0.99])
    return bool(least >= 0 and high > LONG_TAIL * median)


def _make_logarithmic(ruler: Ruler, distinct: Floats) -> None:
    """Zero has no logarithm, so a ruler that must show it is linear up to the next value."""
    ax = ruler.axes
    set_scale = ax.set_xscale if ruler is ax.xaxis else ax.set_yscale
    if distinct[0] > 0:
        set_scale("log")
        plain_log_ticks(ruler, distinct[0], distinct[-1])
    else:
        set_scale("symlog", linthresh=10 ** np.ceil(np.log10(distinct[1])))


def _tick_text(value: float, _position: int) -> str:
    return number(value)


def _lay_out_dates(ruler: Ruler, seconds: Floats, column: Column) -> Floats:
    dates: Any = matplotlib.dates  # It has no annotations.
    locator = dates.AutoDateLocator(column.tzinfo)
    ruler.set_major_locator(locator)
    if column.kind == Kind.DATE:
        ruler.set_major_formatter(dates.ConciseDateFormatter(locator, column.tzinfo))
    else:
        ruler.set_major_formatter(dates.DateFormatter("%H:%M"))
    return dates.date2num(EPOCH) + seconds / DAY
