"""Columns of 0 and 1 that together code one category, as `get_dummies` leaves them."""

import re
from collections.abc import Sequence
from os.path import commonprefix

import numpy as np

from clustering._core.types import Bools, Floats
from clustering._tables.schema import Column, Kind, Schema

# Columns exclude one another beyond chance if independent ones would meet in this many rows.
MIN_EXPECTED_MEETINGS = 7
# The first rows rule out nearly every other column.
FIRST_ROWS = 8
# The level of the rows that have none of the dummies, as after `drop_first`.
NONE_OF_THEM = "(other)"


def categories_behind(sample: Floats, is_eligible: Bools, schema: Schema) -> list[Column]:
    """A category for each run of eligible columns of which no row has more than one."""
    names = {j: str(schema.column(j).name) for j in _flags(sample, is_eligible)}
    # Columns whose names begin alike are taken in one go, wherever they stand.
    first_of = {_prefix([name]) or j: j for j, name in reversed(names.items())}
    runs: list[list[int]] = []
    is_taken = np.ones(len(sample), bool)
    for position in sorted(names, key=lambda j: first_of[_prefix([names[j]]) or j]):
        is_on = sample[:, position] == 1
        if runs and not (is_on & is_taken).any() and _may_follow(runs[-1], position, names):
            runs[-1].append(position)
            is_taken |= is_on
        else:
            runs.append([position])
            is_taken = is_on
    codings = [sorted(run) for run in runs if len(run) > 1 and _is_coding(sample[:, run])]
    return [_category(run, sample[:, run], [names[j] for j in run]) for run in codings]


def codes_of(dummies: Floats) -> Floats:
    """For each row, which dummy is on; one past the last if none is, and NaN if that is unknown."""
    is_on = dummies == 1
    none_is = np.where(np.isnan(dummies).any(axis=1), np.nan, dummies.shape[1])
    return np.where(is_on.any(axis=1), is_on.argmax(axis=1), none_is)


def _flags(sample: Floats, is_eligible: Bools) -> list[int]:
    """The eligible columns that have nothing but 0, 1 and gaps."""
    positions = np.flatnonzero(is_eligible)
    for rows in sample[:FIRST_ROWS], sample:
        values = rows[:, positions]
        positions = positions[((values == 0) | (values == 1) | np.isnan(values)).all(axis=0)]
    return positions.tolist()


def _may_follow(run: list[int], position: int, names: dict[int, str]) -> bool:
    """Whether a column has the prefix of a run's names; or if they have none, comes next."""
    own, new = [names[run[0]], names[run[-1]]], names[position]
    is_named = _prefix(own) and (len(run) > 1 or _prefix([new]))
    return bool(_prefix([*own, new])) if is_named else position == run[-1] + 1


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


def _category(run: list[int], dummies: Floats, names: list[str]) -> Column:
    prefix = _prefix(names)
    levels = [name.removeprefix(prefix) for name in names]
    if (codes_of(dummies) == len(run)).any():
        levels.append(NONE_OF_THEM)
    title = prefix[:-1] or f"{names[0]} to {names[-1]}"
    return Column(Kind.CATEGORY, tuple(levels), title, sources=tuple(run))
