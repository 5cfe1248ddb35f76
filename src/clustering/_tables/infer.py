"""Schema inference: the one place that decides how each column of a table is read.

It works on a sample of the rows, in these steps:

1. Each column that is not plain numbers is read by the first of `TYPE_RULES` that applies to it.
2. If the table has summary rows, of units or totals, step 1 is repeated without them.
3. Among the numbers that `_suspect_columns` lists, counters are set aside, and missing codes and
   dates are recognized.
4. Each column of times of day is cut open at its quietest hour.
5. A category is derived from each set of dummies, and a boolean from each common tag.

Where a column could fairly be read in another way, a rule records a *doubt*, and the user is
warned. The thresholds of the rules are heuristics, unless a comment derives them.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from os.path import commonprefix
from typing import Any

import numpy as np

from clustering._core.types import Floats, Ints
from clustering._formatting import column_title, listed
from clustering._tables.cells import (
    DATE,
    END_ROWS,
    LISTS,
    NESTED,
    NUMBER,
    ORDERED,
    TEXT,
    Level,
    TableSample,
)
from clustering._tables.checks import plain_names, refuse_lost_header
from clustering._tables.columns import (
    BooleanColumn,
    CategoryColumn,
    Column,
    DateColumn,
    DummyCategoryColumn,
    DurationColumn,
    InstantColumn,
    NumberColumn,
    OrderedColumn,
    ScalarColumn,
    SetAsideColumn,
    TimeColumn,
    dummy_codes,
)
from clustering._tables.infer_text import (
    FEW_VALUES,
    are_delimited,
    case_may_matter,
    find_na_values,
    infer_notation,
    is_identifier,
    parse_each,
    tag_columns,
    with_levels,
)
from clustering._tables.schema import NA_VALUES, Schema
from clustering._tables.text import DAY, HOUR, parse_date


def infer_schema(
    sample: TableSample, names: Sequence[Any] | None, named: Collection[int] | None
) -> tuple[Schema, str]:
    """The schema, and a warning about whatever could fairly be read in another way.

    `named` are the caller's categories, which are taken as they are; None leaves that to the types.
    """
    refuse_lost_header(names, sample.cells)
    schema, doubts = read_types(sample, names, named)

    suspected = replace(schema, has_units_row=_may_have_units(sample, schema), has_totals_row=True)
    units, totals = find_summary_rows(sample, suspected)
    if units or totals:  # The words in those rows are neither levels nor a reason for doubt.
        schema, doubts = read_types(sample, names, named, units + totals)
        schema = replace(schema, has_units_row=bool(units), has_totals_row=bool(totals))

    X = schema.encode(sample.cells, warns=False)
    X = np.delete(X, units + totals, axis=0) if units or totals else X
    schema = read_numbers(schema, X, sample.n_rows, doubts)
    schema = cut_times_of_day(schema, X)
    derived = dummy_categories(schema, X)
    for position in schema.special:
        derived += tag_columns(sample.cells, position, schema)
    return replace(schema, derived=tuple(derived)), doubts.warning()


def refuse_all_set_aside(schema: Schema, warning: str) -> None:
    """Refuse a table in which no column is left to form clusters."""
    if not schema.may_cluster.any():
        aside = schema.special_columns(SetAsideColumn)
        titles = [f"{column_title(schema.names, j)} ({aside[j].reason})" for j in aside]
        raise ValueError(
            f"X has no column to cluster by, as all were set aside: {listed(titles)}. To use one "
            f"as a category, name it in categorical_features. {warning}"
        )


@dataclass
class Doubts:
    """The columns that could be read in another way, under the message that says how."""

    names: Sequence[Any] | None
    titles: dict[str, list[str]] = field(default_factory=dict)

    def add(self, message: str, position: int, example: str = "") -> None:
        title = column_title(self.names, position) + (f" (such as {example})" if example else "")
        self.titles.setdefault(message, []).append(title)

    def warning(self) -> str:
        return "\n".join(message.format(listed(titles)) for message, titles in self.titles.items())


# --- Reading each column by its type, and text by what it says ---

NESTED_VALUES = "Nested values were set aside in {}. Unpack them into columns, or drop them."
STRAY_TEXT = (
    "Text among numbers or dates was read as missing in {}. If it means something, replace it with "
    "a value, or name the column in categorical_features."
)
DELIMITED_TAGS = (
    "Each cell seems to hold several tags, but counts as one label, in {}. Make lists of them with "
    ".str.split. If they were lists before Dask made text of them, turn off its "
    "dataframe.convert-string."
)
LETTER_CASE = (
    "Levels of one letter that differ only in case were kept apart in {}. If they are the same, "
    "use .str.lower(); if not, name the column in categorical_features."
)


def read_types(
    sample: TableSample,
    names: Sequence[Any] | None,
    named: Collection[int] | None,
    summary_rows: Sequence[int] = (),
) -> tuple[Schema, Doubts]:
    """Apply `TYPE_RULES` to every column that is not plainly numbers."""
    doubts, special = Doubts(names), {}
    empty = np.flatnonzero(~sample.has_numbers).tolist()
    for position in sorted({*sample.cells.source_types, *sample.counts, *empty}):
        found = ColumnSample(sample, position, named, summary_rows, doubts)
        column = next(filter(None, (rule(found) for rule in TYPE_RULES)))
        if not isinstance(column, NumberColumn) or column.is_parsed:
            special[position] = column
    return Schema(len(sample.has_numbers), plain_names(names), True, special), doubts


@dataclass
class ColumnSample:
    """All that a type rule may know of one column."""

    table: TableSample
    position: int
    named: Collection[int] | None
    summary_rows: Sequence[int]
    doubts: Doubts

    def __post_init__(self) -> None:
        self.source = self.table.cells.source_type(self.position)

    @property
    def counts(self) -> Counter[Level]:
        """The number of rows with each value, for a column that may be a category."""
        return self.table.counts[self.position].of_value

    def summary_values(self, counts: Counter[Level]) -> set[Level]:
        """The values that the column has in a summary row, and nowhere else."""
        values = map(self.table.cells.factorize(self.position).at, self.summary_rows)
        return {value for value in values if counts[value] == 1}

    def doubt(self, message: str, counts: Counter[Level] | None = None) -> None:
        """Record a doubt, with the most common of some values for an example."""
        self.doubts.add(message, self.position, repr(counts.most_common(1)[0][0]) if counts else "")


def set_aside_collections(column: ColumnSample) -> Column | None:
    """Lists and nested values are no scalars. The tags in lists get columns of their own later."""
    if column.source.kind == NESTED:
        column.doubt(NESTED_VALUES)
        return SetAsideColumn(f"{NESTED} values")
    return SetAsideColumn("lists") if column.source.kind == LISTS else None


def set_aside_empty(column: ColumnSample) -> Column | None:
    """A column in which no row has a value."""
    counts = column.table.counts.get(column.position)
    has_values = counts.n_observed if counts else column.table.has_numbers[column.position]
    return None if has_values else SetAsideColumn("empty")


def keep_source_type(column: ColumnSample) -> Column | None:
    """Numbers, booleans and times are what their type says. All later rules are about labels."""
    if column.position in column.table.counts:
        return None
    if column.source.kind == DATE:
        return DateColumn(zone=column.source.zone)
    classes = NumberColumn, BooleanColumn, TimeColumn, DurationColumn
    return next(each() for each in classes if each.kind == column.source.kind)


def keep_named_category(column: ColumnSample) -> Column | None:
    """A column in `categorical_features` has its values for levels, whatever they look like."""
    is_named = column.position in (column.named or ())
    return _category(column, ignores_case=False, na_values=set()) if is_named else None


def keep_order(column: ColumnSample) -> Column | None:
    """An ordered category keeps all of its levels, in their order."""
    return OrderedColumn(column.source.order) if column.source.kind == ORDERED else None


def keep_numeric_labels(column: ColumnSample) -> Column | None:
    """Some columns were counted as labels, but are numbers.

    Long integers are, unless floats would confuse two of them. So is a category without text, if
    the caller has named the categories and left it out.
    """
    if column.source.kind == NUMBER:
        are_numbers = len(set(map(float, column.counts))) == len(column.counts)
    else:
        has_text = any(isinstance(value, str) for value in column.counts)
        are_numbers = column.named is not None and not has_text
    return NumberColumn() if are_numbers else None


def set_aside_all_na(column: ColumnSample) -> Column | None:
    """A column in which every value is a word for "missing"."""
    is_empty = len(find_na_values(column.counts, NA_VALUES)) == len(column.counts)
    return SetAsideColumn("empty") if is_empty else None


def parse_text(column: ColumnSample) -> Column | None:
    """Text that is numbers, dates, times or booleans, all in one notation."""
    if column.source.kind != TEXT:
        return None
    counts = column.table.cells.factorize(column.position).counts()
    summary_values = column.summary_values(counts)
    for value in find_na_values(counts, NA_VALUES) | summary_values:
        del counts[value]
    parsed, doubt = infer_notation(counts)
    if doubt:
        column.doubt(doubt, counts)
    if parsed is None:
        return None
    if parsed.na_values:
        column.doubts.add(STRAY_TEXT, column.position, repr(parsed.na_values[0]))
    words = summary_values - parse_each(summary_values, parsed).keys()
    return replace(parsed, na_values=(*parsed.na_values, *sorted(map(str, words))))


def doubt_delimited_tags(column: ColumnSample) -> None:
    """Text such as "jazz;soul" is not split. The user is told, and the next rules apply."""
    if are_delimited(column.counts):
        column.doubt(DELIMITED_TAGS, column.counts)


def set_aside_identifiers(column: ColumnSample) -> Column | None:
    """Labels that are too varied to be levels."""
    is_too_varied = is_identifier(column.table.counts[column.position])
    return SetAsideColumn("an ID or free text") if is_too_varied else None


def merge_spellings(column: ColumnSample) -> Column:
    """Any other labels are a category, in which the spellings of a level count as one."""
    na_values = find_na_values(column.counts, NA_VALUES)
    keeps_case = case_may_matter(column.counts.keys() - na_values)
    if keeps_case:
        column.doubt(LETTER_CASE)
    return _category(column, not keeps_case, na_values)


def _category(column: ColumnSample, ignores_case: bool, na_values: set[Level]) -> Column:
    words = column.summary_values(column.counts)
    blank = CategoryColumn(ignores_case=ignores_case, na_values=tuple(sorted(map(str, words))))
    category = with_levels(blank, column.table.counts[column.position], na_values | words)
    return category if category.levels else SetAsideColumn("no level is frequent")


# The first rule that returns a column decides.
TYPE_RULES = (
    set_aside_collections,
    set_aside_empty,
    keep_source_type,
    keep_named_category,
    keep_order,
    keep_numeric_labels,
    set_aside_all_na,
    parse_text,
    doubt_delimited_tags,
    set_aside_identifiers,
    merge_spellings,
)


# --- Summary rows: the units that a spreadsheet has above its data, and the totals below ---

# A total may differ from the sum by this share: for rounding, and if the sum is from a sample.
ROUNDING_TOLERANCE, SAMPLING_TOLERANCE = 1e-3, 0.25
# Fewer terms could add up to the last one by chance.
MIN_TERMS = 8
TOTAL_LABEL = re.compile(r"(grand )?(total|sum)s?:?", re.IGNORECASE)


def _may_have_units(sample: TableSample, schema: Schema) -> bool:
    """Whether some column that is parsed has a word in its first row, and nowhere else."""
    parsed = {j: each for j, each in schema.special_columns(ScalarColumn).items() if each.is_parsed}
    return any(_unique_text(sample, j, 0) in column.na_values for j, column in parsed.items())


def find_summary_rows(sample: TableSample, schema: Schema) -> tuple[list[int], list[int]]:
    """Where the sample has the row of units, and the row of totals, that a schema expects.

    Each list has one row, or none.
    """
    # A spreadsheet adds up the missing codes too.
    coded = schema.special_columns(NumberColumn)
    as_typed = {j: replace(column, missing_codes=()) for j, column in coded.items()}
    X = schema.with_columns(as_typed).encode(sample.cells, warns=False)
    scalars = schema.positions(NumberColumn, BooleanColumn, InstantColumn)
    units = [0] if schema.has_units_row and np.isnan(X[0, scalars]).all() else []
    numbers = X[:, schema.positions(NumberColumn)] if schema.readings else X
    return units, _totals_row(numbers, sample) if schema.has_totals_row else []


def _totals_row(numbers: Floats, sample: TableSample) -> list[int]:
    """The last row that has numbers, if it is labeled as totals or if it holds a sum."""
    filled = [row for row in range(len(numbers))[-END_ROWS:] if not np.isnan(numbers[row]).all()]
    if not filled:
        return []
    last, cells = filled[-1], sample.cells
    texts = (_unique_text(sample, j, last) for j in cells.source_types if cells.kind(j) == TEXT)
    says_so = last >= MIN_TERMS and any(map(TOTAL_LABEL.fullmatch, texts))
    return [last] if says_so or _has_a_sum(numbers[last], numbers[:last], sample.rows[last]) else []


def _has_a_sum(row: Floats, above: Floats, n_above: int) -> bool:
    """Whether any of a row's numbers is the sum of the `n_above`, of which `above` is a sample."""
    stands_out = np.abs(row) / 2 > np.fmax.reduce(np.abs(above), axis=0, initial=0)
    terms = np.nan_to_num(above[:, stands_out])
    with np.errstate(over="ignore", invalid="ignore"):
        sums = terms.sum(axis=0, dtype=float) * (n_above / max(len(above), 1))
        errors = np.abs(sums / row[stands_out] - 1)
    is_sum = errors <= (ROUNDING_TOLERANCE if n_above == len(above) else SAMPLING_TOLERANCE)
    return bool((is_sum & (np.count_nonzero(terms, axis=0) >= MIN_TERMS)).any())


def _unique_text(sample: TableSample, position: int, row: int) -> str:
    """A cell of the sample as text, if no other row has its value; otherwise empty."""
    factor = sample.cells.factorize(position)
    return str(factor.at(row)) if factor.counts()[factor.at(row)] == 1 else ""


# --- Numbers that are not measurements: counters, missing codes, and dates such as 20220314 ---

# This many of the first rows rule out nearly every column as a counter.
FIRST_ROWS = 64
# Whole numbers that never repeat are an ID if measurements would have tied this often. The number
# of ties is about Poisson, so none has a probability of exp(−10).
MIN_EXPECTED_TIES = 10

# What surveys and instruments record for a missing value: 99, -999, 9998, 999.9, 888 and the like.
_NINES = 10.0 ** np.arange(2, 11) - 1
_CODES = np.r_[_NINES, _NINES - 1, _NINES - 2, _NINES / 9 * 8, _NINES / 9 * 7]
_CODES = np.r_[_CODES, 99.9, 999.9, 9999.9, 99.99, 999.99, 9999.99]
MISSING_CODES = np.r_[_CODES, -_CODES, -9, -1]
# A value that fewer rows have may be an outlier that happens to look like a code.
MIN_CODE_ROWS = 3
# A code stands apart if this share of the other values' range lies between it and them.
APART = 1 / 4
# Within this many steps of the other values it only continues them, as 99 does 94, 95 and 96.
NEAR_STEPS = 5
POSSIBLE_CODE = (
    "A value that may be a code for missing data was left as it is in {}. If it is one, replace it "
    "with NaN."
)

# The formats of dates as whole numbers, the range that they have from 1900 to 2100, and how many
# distinct values rule out chance.
INTEGER_DATES = (("%Y%m%d", 1900_00_00, 2100_00_00, 4), ("%Y%m", 1900_00, 2100_00, FEW_VALUES))
# Among such dates, this and 0 mean that there is none.
NEVER = 9999_12_31


def read_numbers(schema: Schema, X: Floats, n_rows: int, doubts: Doubts) -> Schema:
    """Read the columns of numbers again, by their values. X is a sample of `n_rows` rows."""
    changed: dict[int, Column] = {}
    for position in _suspect_columns(X):
        column = schema.special.get(position, NumberColumn())
        if not isinstance(column, NumberColumn):
            continue
        observed = X[~np.isnan(X[:, position]), position]
        if is_counter(observed.astype(float), n_rows):
            changed[position] = SetAsideColumn("an ID or a row counter")
            continue
        values, counts = np.unique(observed, return_counts=True)
        codes, possible_code = find_missing_codes(values, counts * n_rows / len(X))
        if dates := as_integer_dates(column, values, codes):
            changed[position] = dates
            continue
        if codes:
            changed[position] = replace(column, missing_codes=codes)
        if possible_code is not None:
            doubts.add(POSSIBLE_CODE, position, f"{possible_code:.15g}")
    read = schema.with_columns(changed)
    return read if read.may_cluster.any() else schema  # A counter may be all there is.


def _suspect_columns(X: Floats) -> list[int]:
    """The few columns to which a rule below may apply, found at once for a table of any width."""
    low = np.fmin.reduce(X, axis=0, initial=np.nan)
    high = np.fmax.reduce(X, axis=0, initial=np.nan)
    codes = MISSING_CODES.astype(X.dtype)
    is_suspect = np.isin(low, codes) | np.isin(high, codes) | (high == NEVER)
    for _, first, last, _ in INTEGER_DATES:
        is_suspect |= (high > first) & (high < last) & (high == np.rint(high))
    first_rows = np.sort(X[:FIRST_ROWS], axis=0)
    is_whole = ((first_rows == np.rint(first_rows)) | np.isnan(first_rows)).all(axis=0)
    is_suspect |= is_whole & (first_rows[1:] != first_rows[:-1]).all(axis=0)
    return np.flatnonzero(is_suspect & np.isfinite(low) & np.isfinite(high)).tolist()


def is_counter(observed: Floats, n_rows: int) -> bool:
    """Whether whole numbers never tie, though measurements so close together would.

    As in the birthday problem, n uniform draws from m values have n (n − 1) / 2m ties on average.
    """
    n = len(observed)
    if (observed != np.rint(observed)).any() or len(np.unique(observed)) < n:
        return False
    n_possible = observed.max() - observed.min() + 1
    # The sample of a very long table is too thin to tie, but shows that a counter rises.
    rises = n > FIRST_ROWS and n_possible < 2 * n_rows and (np.diff(observed) > 0).all()
    return bool(n * (n - 1) / 2 / n_possible >= MIN_EXPECTED_TIES or rises)


def find_missing_codes(values: Floats, counts: Floats) -> tuple[tuple[float, ...], float | None]:
    """Which of the rising, distinct values are missing codes; and one that only may be."""
    matches = values[:, None] == MISSING_CODES.astype(values.dtype)
    ordinary = values[~matches.any(axis=1)].astype(float)
    # Among prices such as 19, 49 and 99.99, one of 999 is a price.
    ends_in_nine = [f"{value:.10g}".endswith("9") for value in ordinary[:FIRST_ROWS]]
    if len(ordinary) < 2 or np.mean(ends_in_nine) > 1 / 2:
        return (), None
    low, high = ordinary[0], ordinary[-1]
    codes, possible_code = [], None
    for code in np.unique(MISSING_CODES[matches[counts >= MIN_CODE_ROWS].any(axis=0)]).tolist():
        outside, is_only_negative = max(low - code, code - high), code < 0 <= low
        if outside <= NEAR_STEPS * np.diff(ordinary).min() and not is_only_negative:
            continue
        distance = outside / (high - low)
        if code == -1:  # It is as often the end of a scale.
            if low > 0 and distance > APART and len(ordinary) > FEW_VALUES:
                codes.append(code)
        # A cap may be all nines too, but is not negative, and has values that come close to it.
        elif distance > 1 or is_only_negative or (code <= -99 and distance > APART):
            codes.append(code)
        elif distance > APART and code != -9:  # Beside other negative values, it is just one more.
            possible_code = code
    return tuple(codes), possible_code


def as_integer_dates(column: NumberColumn, values: Floats, codes: Sequence[float]) -> Column | None:
    """The column as dates, if its rising, distinct values all are, missing codes aside."""
    is_code = np.isin(values, np.array([0, NEVER, *codes], values.dtype))
    dates = values[~is_code]
    for date_format, first, last, n_needed in INTEGER_DATES:
        if len(dates) >= n_needed and first < dates[0] and dates[-1] < last:
            with suppress(ValueError):
                for date in dates.tolist():
                    parse_date(f"{date:.15g}", date_format)
                return DateColumn(
                    date_format=date_format,
                    zone="",
                    missing_codes=tuple(values[is_code].tolist()),
                    is_parsed=column.is_parsed,
                    na_values=column.na_values,
                )
    return None


# --- Times of day ---


def cut_times_of_day(schema: Schema, X: Floats) -> Schema:
    """Begin each column of times at its quietest hour, so that midnight splits no cluster."""
    times = schema.special_columns(TimeColumn)
    return schema.with_columns({j: replace(times[j], cut=_quietest_hour(X[:, j])) for j in times})


def _quietest_hour(times: Floats) -> float:
    """In seconds. It is midnight, unless that is busier by three Poisson standard errors."""
    hours = HOUR * np.arange(24.0)
    distances = np.abs(times[~np.isnan(times), None] - hours)
    distances = np.minimum(distances, DAY - distances)
    n_near = (distances <= HOUR).sum(axis=0)
    # Of hours that are equally quiet, the one that is farthest from any time.
    best = np.lexsort((-distances.min(axis=0, initial=DAY), n_near))[0]
    is_clear = n_near[0] - n_near[best] > 3 * np.sqrt(n_near[0] + n_near[best])
    return float(hours[best]) if is_clear else 0.0


# --- Dummies: columns of 0 and 1 that together are the one-hot encoding of a category ---

# Columns exclude one another beyond chance if independent ones would both be 1 this often. No
# overlap then has a Poisson probability of exp(−7), or about 0.001.
MIN_EXPECTED_OVERLAPS = 7
# This many of the first rows rule out nearly every column that is not binary.
FIRST_BINARY_ROWS = 8
# The level of the rows in which no dummy is 1, as after `get_dummies(drop_first=True)`.
REFERENCE_LEVEL = "(other)"


def dummy_categories(schema: Schema, X: Floats) -> list[Column]:
    """A category for each run of binary columns of which no row has more than one."""
    binary = _binary_columns(X, schema.positions(NumberColumn, BooleanColumn))
    names = {j: str(schema.column(j).name) for j in binary}
    # Columns whose names begin alike are taken in one go, wherever they stand.
    first_of = {_prefix([name]) or j: j for j, name in reversed(names.items())}
    runs: list[list[int]] = []
    is_taken = np.ones(len(X), bool)
    for position in sorted(names, key=lambda j: first_of[_prefix([names[j]]) or j]):
        is_on = X[:, position] == 1
        if runs and not (is_on & is_taken).any() and _may_follow(runs[-1], position, names):
            runs[-1].append(position)
            is_taken |= is_on
        else:
            runs.append([position])
            is_taken = is_on
    one_hot = [sorted(run) for run in runs if len(run) > 1 and _is_one_hot(X[:, run])]
    return [_dummy_category(run, X[:, run], [names[j] for j in run]) for run in one_hot]


def _binary_columns(X: Floats, positions: Ints) -> list[int]:
    """Of these columns, those that have nothing but 0, 1 and missing values."""
    for rows in X[:FIRST_BINARY_ROWS], X:
        values = rows[:, positions]
        positions = positions[((values == 0) | (values == 1) | np.isnan(values)).all(axis=0)]
    return positions.tolist()


def _prefix(names: Sequence[str]) -> str:
    """What some names begin with, up to and with its last separator."""
    found = re.match(r".*[_=:. ]", commonprefix(list(names)))  # noqa: RUF071
    return found[0] if found else ""


def _may_follow(run: list[int], position: int, names: dict[int, str]) -> bool:
    """Whether a column has the prefix of a run's names; or if they have none, comes next."""
    own, new = [names[run[0]], names[run[-1]]], names[position]
    is_named = _prefix(own) and (len(run) > 1 or _prefix([new]))
    return bool(_prefix([*own, new])) if is_named else position == run[-1] + 1


def _is_one_hot(dummies: Floats) -> bool:
    """Whether columns that never overlap cover every row, or are too common to do so by chance.

    Independent columns with cⱼ ones in n rows overlap Σᵢ<ⱼ cᵢ cⱼ / n times on average.
    """
    counts = (dummies == 1).sum(axis=0)
    expected_overlaps = (counts.sum() ** 2 - (counts**2).sum()) / 2 / len(dummies)
    is_complete = expected_overlaps > 0 and counts.sum() == len(dummies)
    return bool(is_complete or expected_overlaps >= MIN_EXPECTED_OVERLAPS)


def _dummy_category(run: list[int], dummies: Floats, names: list[str]) -> Column:
    prefix = _prefix(names)
    levels = [name.removeprefix(prefix) for name in names]
    if (dummy_codes(dummies) == len(run)).any():
        levels.append(REFERENCE_LEVEL)
    name = prefix[:-1] or f"{names[0]} to {names[-1]}"
    return DummyCategoryColumn(tuple(levels), name=name, sources=tuple(run))
