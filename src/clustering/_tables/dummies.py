"""Neighboring columns of 0 and 1 that together code one category, as `get_dummies` leaves them."""

import re
from collections.abc import Sequence
from os.path import commonprefix

import numpy as np

from clustering._core.types import Bools, Floats
from clustering._tables.schema import Column, Kind, Schema

# Columns exclude one another beyond chance if independent ones would meet in this many rows.
MIN_EXPECTED_MEETINGS = 7
# The level of the rows that have none of the dummies, as after `drop_first`.
NONE_OF_THEM = "(other)"


def categories_behind(sample: Floats, is_eligible: Bools, schema: Schema) -> list[Column]:
    """A category for each run of eligible columns of which no row has more than one."""
    first_rows = np.nan_to_num(sample[:8, : schema.n_columns])
    could_be = is_eligible & np.isin(first_rows, (0, 1)).all(axis=0)
    runs: list[list[int]] = []
    is_taken = np.ones(len(sample), bool)
    for position in np.flatnonzero(could_be).tolist():
        is_on = sample[:, position] == 1
        if not (is_on | (sample[:, position] == 0) | np.isnan(sample[:, position])).all():
            continue
        if runs and not (is_on & is_taken).any() and _may_follow(runs[-1], position, schema):
            runs[-1].append(position)
            is_taken |= is_on
        else:
            runs.append([position])
            is_taken = is_on
    codings = [run for run in runs if len(run) > 1 and _is_coding(sample[:, run])]
    return [_category(run, sample[:, run], schema) for run in codings]


def codes_of(dummies: Floats) -> Floats:
    """For each row, which dummy is on; one past the last if none is, and NaN if that is unknown."""
    is_on = dummies == 1
    none_is = np.where(np.isnan(dummies).any(axis=1), np.nan, dummies.shape[1])
    return np.where(is_on.any(axis=1), is_on.argmax(axis=1), none_is)


def _may_follow(run: list[int], position: int, schema: Schema) -> bool:
    """Whether a column comes next, and shares any prefix that the run's names have."""
    if position != run[-1] + 1:
        return False
    names = [str(schema.column(j).name) for j in (run[0], run[-1], position)]
    has_prefix = _prefix(names[:2]) if len(run) > 1 else _prefix(names[:1]) and _prefix(names[2:])
    return not has_prefix or bool(_prefix(names))


def _prefix(names: Sequence[str]) -> str:
    """What some names begin with, up to and with its last separator."""
    found = re.match(r".*[_=:. ]", commonprefix(list(names)))  # noqa: RUF071
    return found[0] if found else ""


def _is_coding(dummies: Floats) -> bool:
    """Whether columns that never meet are too common to have avoided one another by chance."""
    counts = (dummies == 1).sum(axis=0)
    expected_meetings = (counts.sum() ** 2 - (counts**2).sum()) / 2 / len(dummies)
    is_complete = expected_meetings > 0 and counts.sum() == len(dummies)
    return bool(is_complete or expected_meetings >= MIN_EXPECTED_MEETINGS)


def _category(run: list[int], dummies: Floats, schema: Schema) -> Column:
    names = [str(schema.column(position).name) for position in run]
    prefix = _prefix(names)
    levels = [name.removeprefix(prefix) for name in names]
    if (codes_of(dummies) == len(run)).any():
        levels.append(NONE_OF_THEM)
    title = prefix[:-1] or f"{names[0]} to {names[-1]}"
    return Column(Kind.CATEGORY, tuple(levels), title, sources=tuple(run))
