"""Numbers that are not measurements: codes for a gap, dates such as 20220314, and counters."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from clustering._core.types import Floats
from clustering._tables.schema import Column, Kind
from clustering._tables.text import FEW_VALUES, parse

# What surveys and instruments record for a gap: 99, -999, 9998, 999.9, 888 and their like.
_NINES = 10.0 ** np.arange(2, 11) - 1
_CODES = np.r_[_NINES, _NINES - 1, _NINES - 2, _NINES / 9 * 8, _NINES / 9 * 7]
_CODES = np.r_[_CODES, 99.9, 999.9, 9999.9, 99.99, 999.99, 9999.99]
MISSING_CODES = np.r_[_CODES, -_CODES, -9, -1]
# A value that fewer rows have may be an outlier that happens to look like a code.
MIN_CODE_ROWS = 3
# A heap stands apart if this share of the other values' range lies between it and them.
APART = 1 / 4
# Within this many steps of the other values it only continues them, as 99 does 94, 95 and 96.
NEAR_STEPS = 5

# The formats of dates as whole numbers, the range that they have from 1900 to 2100, and how many
# distinct values rule out chance.
INTEGER_DATES = (("%Y%m%d", 1900_00_00, 2100_00_00, 4), ("%Y%m", 1900_00, 2100_00, FEW_VALUES))
# Among such dates, this and 0 mean that there is none.
NEVER = 9999_12_31
# Whole numbers that never repeat are an ID if measurements would have tied this often.
MIN_EXPECTED_TIES = 10
# The first rows rule out nearly every column as a counter.
FIRST_ROWS = 64

POSSIBLE_CODE = (
    "A value that may be a code for missing data was left as it is in {}. If it is one, replace it "
    "with NaN."
)


def may_be_special(sample: Floats) -> list[int]:
    """The few columns that `learn_numbers` need look at."""
    low = np.fmin.reduce(sample, axis=0, initial=np.nan)
    high = np.fmax.reduce(sample, axis=0, initial=np.nan)
    codes = MISSING_CODES.astype(sample.dtype)
    is_suspect = np.isin(low, codes) | np.isin(high, codes)
    for _, first, last, _ in INTEGER_DATES:
        is_suspect |= (high > first) & (high < last) & (high == np.rint(high))
    is_suspect |= high == NEVER
    first_rows = np.sort(sample[:FIRST_ROWS], axis=0)
    is_whole = ((first_rows == np.rint(first_rows)) | np.isnan(first_rows)).all(axis=0)
    is_suspect |= is_whole & (first_rows[1:] != first_rows[:-1]).all(axis=0)
    return np.flatnonzero(is_suspect & np.isfinite(low) & np.isfinite(high)).tolist()


def learn_numbers(column: Column, sample: Floats, n_rows: int) -> tuple[Column, float | None]:
    """How a column of numbers is read, from a sample of its rows; and any value in doubt."""
    known = sample[~np.isnan(sample)]
    if _is_counter(known.astype(float), n_rows):
        return Column(Kind.SET_ASIDE, reason="an ID or a row counter"), None
    values, counts = np.unique(known, return_counts=True)
    codes, doubted = _missing_codes(values, counts * n_rows / len(sample))
    column = replace(column, missing_codes=codes)
    no_dates = np.array([0, NEVER, *codes], values.dtype)
    if date_format := _date_format(values[~np.isin(values, no_dates)]):
        codes = tuple(np.intersect1d(values, no_dates).tolist())
        dates = replace(column, kind=Kind.DATE, date_format=date_format, zone="")
        return replace(dates, missing_codes=codes), None
    return column, doubted


def _is_counter(known: Floats, n_rows: int) -> bool:
    """Whether whole numbers never tie, though measurements so close together would."""
    if (known != np.rint(known)).any() or len(np.unique(known)) < len(known):
        return False
    n_possible = known.max() - known.min() + 1
    expected_ties = len(known) * (len(known) - 1) / 2 / n_possible
    # The sample of a very long table is too thin to tie, but shows that a counter rises.
    rises = len(known) > FIRST_ROWS and n_possible < 2 * n_rows and (np.diff(known) > 0).all()
    return bool(expected_ties >= MIN_EXPECTED_TIES or rises)


def _missing_codes(values: Floats, counts: Floats) -> tuple[tuple[float, ...], float | None]:
    """Which of the rising, distinct values are codes for a gap; and one that may be."""
    matches = values[:, None] == MISSING_CODES.astype(values.dtype)
    ordinary = values[~matches.any(axis=1)].astype(float)
    # Among prices such as 19, 49 and 99.99, one of 999 is a price.
    ends_in_nine = [f"{value:.10g}".endswith("9") for value in ordinary[:FIRST_ROWS]]
    if len(ordinary) < 2 or np.mean(ends_in_nine) > 1 / 2:
        return (), None
    low, high = ordinary[0], ordinary[-1]
    codes, doubted = [], None
    for code in np.unique(MISSING_CODES[matches[counts >= MIN_CODE_ROWS].any(axis=0)]).tolist():
        outside = max(low - code, code - high)
        if outside <= NEAR_STEPS * np.diff(ordinary).min() and not code < 0 <= low:
            continue
        distance = outside / (high - low)
        if code == -1:  # It is as often the end of a scale.
            if low > 0 and distance > APART and len(ordinary) > FEW_VALUES:
                codes.append(code)
        # A cap may be all nines too, but is not negative, and has values that come close to it.
        elif distance > 1 or code < 0 <= low or (code <= -99 and distance > APART):
            codes.append(code)
        elif distance > APART and code != -9:  # Beside other negative values, it is just one more.
            doubted = code
    return tuple(codes), doubted


def _date_format(values: Floats) -> str:
    """The format in which all of the rising, distinct values are dates; empty if there is none."""
    for date_format, first, last, n_needed in INTEGER_DATES:
        if len(values) >= n_needed and first < values[0] and values[-1] < last:
            column = Column(Kind.DATE, date_format=date_format)
            with suppress(ValueError):
                for value in values.tolist():
                    parse(f"{value:.15g}", column)
                return date_format
    return ""
