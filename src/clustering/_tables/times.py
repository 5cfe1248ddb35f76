"""Dates and times as seconds."""

import datetime as dt
from typing import Any

import numpy as np

from clustering._core.types import Floats
from clustering._tables.schema import DAY, EPOCH

SECOND = np.timedelta64(1, "s")
HOUR = 3_600


def since_epoch(date: dt.date | np.datetime64) -> float:
    """The seconds since 1970: in UTC if the date has a zone, and otherwise as its clock reads."""
    if isinstance(date, np.datetime64):
        return float((date - np.datetime64(0, "s")) / SECOND)
    if not isinstance(date, dt.datetime):
        date = dt.datetime.combine(date, dt.time())
    return date.timestamp() if date.tzinfo else (date - EPOCH).total_seconds()


def since_midnight(time: dt.time) -> float:
    return since_epoch(dt.datetime.combine(EPOCH, time, tzinfo=None))


def zone_of(date: Any) -> str:
    """A date's time zone, by the name that zoneinfo or pytz has for it, or else by its offset."""
    if not isinstance(date, dt.datetime) or date.tzinfo is None:
        return ""
    name = getattr(date.tzinfo, "key", None) or getattr(date.tzinfo, "zone", None)
    return name or date.strftime("%z")


def emptiest_hour(times: Floats) -> float:
    """Where to cut the circle of the day, in seconds. Midnight, unless it is clearly busier."""
    hours = HOUR * np.arange(24.0)
    apart = np.abs(times[~np.isnan(times), None] - hours)
    apart = np.minimum(apart, DAY - apart)
    n_near = (apart <= HOUR).sum(axis=0)
    # Of hours that are equally empty, the one that is farthest from any time.
    best = np.lexsort((-apart.min(axis=0, initial=DAY), n_near))[0]
    is_clear = n_near[0] - n_near[best] > 3 * np.sqrt(n_near[0] + n_near[best])
    return float(hours[best]) if is_clear else 0.0
