"""Numbers, dates and truth values that arrived as text: how they are written, and what they say."""

from __future__ import annotations

import datetime as dt
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice, product
from typing import Any

import numpy as np

from clustering._core.types import Floats
from clustering._tables.schema import DAY, EPOCH, Column, Kind, Level

# A column with no more distinct values than this may well be a category, whatever they look like.
FEW_VALUES = 12
# A column of numbers or dates may have other text in this share of its rows,
MAX_STRAY_SHARE = 0.05
# or in any share if that is only a few words, such as "refused".
MAX_STRAY_WORDS = 5
# A way of writing is tried on a whole column only if it reads one of this many of its values.
N_TRIED = 5

TRUTH_VALUES = {"true": 1.0, "false": 0.0, "1": 1.0, "0": 0.0}
CURRENCY = r"[A-Z]{0,2}[$€£¥₹₩₽]|USD|EUR|GBP|CHF|JPY|INR|CAD|AUD|kr\.?|Rs\.?"
UNIT = r"[%‰$€£¥₹₩₽]|°?[^\W\d_](?:[^\W\d_]|[/.]){0,11}(?:(?<=m)[23])?|°"
# For each decimal mark: as in "-1.5e3", "$1,200", "(40)", "1 200,5 €", "12%" and "39.1 mm".
NUMBERS = {
    decimal: re.compile(
        rf"(?P<sign>[-+−(]?)\s*(?P<before>{CURRENCY})?\s*(?P<late_sign>-?)"
        rf"(?P<whole>[1-9]\d{{0,2}}(?:[{thousands}'’\s]\d{{2,3}})*[{thousands}'’\s]\d{{3}}|\d*)"
        rf"(?:[{decimal}](?P<fraction>\d*))?(?<=[\d{decimal}])(?P<exponent>[eE][-+]?\d+)?"
        rf"\s*(?P<after>{UNIT})?\)?"
    )
    for decimal, thousands in (".,", ",.")
}
# A number that lacks one of these units is on another scale than one that has it.
SCALES = ("%", "‰", "k", "m", "b", "bn")
# A float holds no more digits than this.
MAX_DIGITS = 15

DAY_FORMATS = (
    *("%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y", "%d-%m-%Y", "%m-%d-%Y", "%Y/%m/%d"),
    *("%d.%m.%Y", "%d.%m.%y", "%Y-%m", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y"),
    *("%b %d, %Y", "%B %d, %Y", "%b %Y", "%B %Y"),
)
CLOCK_FORMATS = ("%H:%M", "%H:%M:%S", "%I:%M %p", "%I:%M:%S %p")
# The first spares other text the many formats. The second is strict enough to warn by.
LIKE_A_DATE = re.compile(r"\d:\d\d|\d[-/.]\d\d?[-/.]\d\d|[a-zA-Z][ -].*\d\d$|^\d{4}-\d\d")
SURELY_A_DATE = re.compile(r"(^|\s)\d\d?:\d\d|^(\d\d?|\d{4})([-/.])\d\d?\3(\d\d?|\d{4})($|[\sT])")

MIXED_WRITING = (
    "Text was not read as numbers or dates in {}, as it is not all written in one way that can be "
    "parsed. Convert it, as with pandas.to_numeric or pandas.to_datetime. If it is codes, name the "
    "column in categorical_features."
)
DAY_OR_MONTH = (
    "Text was not read as dates in {}, as either the day or the month could come first. Convert "
    "it, as with pandas.to_datetime and its dayfirst or format."
)
DECIMAL_OR_THOUSANDS = (
    "Numbers could be read in two ways in {}. A comma was taken to set thousands apart, and a "
    "point for the decimal mark. If not, read the file with decimal=',' and thousands='.'."
)


def parse(value: Level, column: Column) -> float:
    """The float that a value stands for in this column. Raises ValueError if there is none."""
    text = str(value)
    if column.kind == Kind.DATE:
        date = _date_in(text, column.date_format)
        if column.zone is not None and bool(column.zone) != bool(date.tzinfo):
            raise ValueError(text)
        return since_epoch(date)
    if column.kind == Kind.TIME:
        if column.date_format:
            return since_midnight(dt.datetime.strptime(text, column.date_format).time())
        if ":" in text:  # ISO 8601 would take a bare number for an hour.
            return since_midnight(dt.time.fromisoformat(text))
    if column.kind == Kind.BOOLEAN and text.casefold() in TRUTH_VALUES:
        return TRUTH_VALUES[text.casefold()]
    if column.kind in (Kind.NUMBER, Kind.BOOLEAN) and not isinstance(value, str):
        return float(value)
    if column.kind == Kind.NUMBER:
        return _number_in(text, column)
    raise ValueError(text)


def can_parse(value: Level, column: Column) -> bool:
    return bool(_readable([value], column))


def _date_in(text: str, date_format: str) -> dt.datetime:
    if date_format:
        return dt.datetime.strptime(text, date_format)
    if "-" not in text:  # ISO 8601 would take some bare numbers for dates.
        raise ValueError(text)
    return dt.datetime.fromisoformat(re.sub(r"\s*(Z|UTC)$", "+00:00", text))


def _number_in(text: str, column: Column) -> float:
    found = NUMBERS[column.decimal].fullmatch(text)
    if not found or not (found["whole"] or found["fraction"]):
        raise ValueError(text)
    whole = re.sub(r"\D", "", found["whole"])
    size = float(f"0{whole}.{found['fraction'] or ''}{found['exponent'] or ''}")
    unit = _unit_in(found)
    may_be_bare = not size or column.unit.casefold() not in SCALES
    if (unit != column.unit and (unit or not may_be_bare)) or math.isinf(size):
        raise ValueError(text)
    is_negative = found["sign"] in ("-", "−", "(") or found["late_sign"]
    return -size if is_negative else size


def _unit_in(found: re.Match[str]) -> str:
    """What stands beside a number. "1 year" and "2 years" have the same."""
    unit = (found["before"] or "") + (found["after"] or "")
    return unit.removesuffix("s") if len(unit) > len("ms") else unit


def learn_writing(counts: Counter[Level]) -> tuple[Column | None, str]:
    """How a column of text is parsed, if it is; and any doubt about that, as a message.

    The values that it cannot read become the column's `gap_words`.
    """
    if _are_codes([value for value in map(str, counts) if value.isdecimal()]):
        return None, ""
    readings = [(column, _readable(counts, column)) for column in _ways_to_write(counts)]
    most = max((len(floats) for _, floats in readings), default=0)
    best = [(column, floats) for column, floats in readings if len(floats) == most]
    if not most or not _are_strays(counts, best[0][1]):
        return None, MIXED_WRITING if _look_like_measures(counts) else ""

    column, floats = best[0]
    strays = [str(value) for value, _ in counts.most_common() if value not in floats]
    column = replace(column, is_parsed=True, gap_words=tuple(strays[:MAX_STRAY_WORDS]))
    # Where dollars and pounds are spent, the decimal mark is a point.
    if all(other == floats for _, other in best) or column.unit in ("$", "£"):
        return column, ""
    return (column, DECIMAL_OR_THOUSANDS) if column.kind == Kind.NUMBER else (None, DAY_OR_MONTH)


def _are_codes(digits: list[str]) -> bool:
    """Whether strings of digits are padded with zeros to one length, or too long for amounts."""
    lengths = Counter(map(len, digits))
    padded = [len(text) for text in digits if text.startswith("0") and text != "0"]
    is_padded = any(2 * lengths[length] > len(digits) for length in padded)
    return is_padded or max(lengths, default=0) > MAX_DIGITS


def _ways_to_write(counts: Counter[Level]) -> Iterator[Column]:
    """The ways that could be this column's, the likelier first."""
    if any(str(value).casefold() in ("true", "false") for value in counts):
        yield Column(Kind.BOOLEAN)
        return
    texts = [str(value) for value in counts]
    with_digits = [text for text in texts if re.search(r"\d", text)]
    tried = with_digits[:: 1 + len(with_digits) // N_TRIED]
    for decimal, pattern in NUMBERS.items():
        if any(map(pattern.fullmatch, tried)):
            units = Counter(map(_unit_in, filter(None, map(pattern.fullmatch, texts))))
            for unit, _ in units.most_common(2):  # The most common may be none.
                yield Column(decimal=decimal, unit=unit)
    tried = list(filter(LIKE_A_DATE.search, tried))
    if tried:
        yield from (way for way in _ways_to_write_times(tried) if _readable(tried, way))


def _ways_to_write_times(examples: list[str]) -> Iterator[Column]:
    zones = set()
    for text in examples:
        with suppress(ValueError):
            zones.add(zone_of(_date_in(text, "")))
    yield from (Column(Kind.DATE, zone=zone) for zone in sorted(zones))
    yield from (Column(Kind.TIME, date_format=clock) for clock in ("", *CLOCK_FORMATS))
    has_clock = any(":" in text for text in examples)
    for day, clock in product(DAY_FORMATS, CLOCK_FORMATS if has_clock else [""]):
        yield Column(Kind.DATE, date_format=f"{day} {clock}".strip(), zone="")


def _readable(values: Iterable[Level], column: Column) -> dict[Level, float]:
    """The float of each value that has one."""
    floats = {}
    for value in values:
        with suppress(ValueError):
            floats[value] = parse(value, column)
    return floats


def _are_strays(counts: Counter[Level], readable: dict[Level, float]) -> bool:
    """Whether the values that cannot be read are few enough to be gaps."""
    strays = [count for value, count in counts.items() if value not in readable]
    if len(readable) <= FEW_VALUES and max(strays, default=0) > 1:
        return False  # As "1", "2", "3" and "4 or more", it is a category.
    are_few_words = len(strays) <= MAX_STRAY_WORDS and len(readable) > 2 * len(strays)
    return are_few_words or sum(strays) <= MAX_STRAY_SHARE * counts.total()


def _look_like_measures(counts: Counter[Level]) -> bool:
    """Whether there are many values, and most of them look like numbers or like dates."""
    tests = [SURELY_A_DATE.search, *(pattern.fullmatch for pattern in NUMBERS.values())]
    some = [str(value) for value in islice(counts, 10 * FEW_VALUES)]
    n_alike = sum(any(test(text) for test in tests) for text in some)
    return len(some) > FEW_VALUES and 2 * n_alike > len(some)


# --- Dates and times as seconds.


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
