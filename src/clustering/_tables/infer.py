"""Schema inference: the one place that decides how each column of a table is read.

It works on a sample of the rows, in these steps:

1. Each column that is not plain numbers is read by the first of `TYPE_RULES` that applies to it.
2. If the table has summary rows, of units or totals, step 1 is repeated without them.
3. Among the numbers that `_suspect_columns` lists, IDs are set aside, and dates and then missing
   codes are recognized.
4. Each column of times of day is cut open at its quietest hour.
5. A category is derived from each set of dummies, and a boolean from each common tag.

A reading that discards or merges values needs evidence that ordinary data cannot give. Where a
column could fairly be read in another way, a rule records a *doubt*, and the user is warned. No
rule overrides what the caller has declared. The thresholds of the rules are heuristics, unless a
comment derives them.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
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
    NEARLY_ALL,
    NESTED,
    NUMBER,
    ORDERED,
    TEXT,
    Level,
    TableSample,
)
from clustering._tables.checks import Declared, plain_names, refuse_lost_header
from clustering._tables.columns import (
    BooleanColumn,
    CategoryColumn,
    Column,
    DateColumn,
    DummyCategoryColumn,
    DurationColumn,
    InstantColumn,
    LevelColumn,
    NumberColumn,
    OrderedColumn,
    ScalarColumn,
    SetAsideColumn,
    TimeColumn,
    dummy_codes,
)
from clustering._tables.disclosure import PERSON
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
from clustering._tables.scales import as_rating_scale
from clustering._tables.schema import NA_VALUES, Schema
from clustering._tables.text import DAY, HOUR, name_in_words, parse_date


def infer_schema(
    sample: TableSample, names: Sequence[Any] | None, declared: Declared
) -> tuple[Schema, str]:
    """The schema, and a warning about whatever could fairly be read in another way."""
    refuse_lost_header(names, sample.cells)
    schema, doubts = read_types(sample, names, declared)

    suspected = replace(schema, has_units_row=_may_have_units(sample, schema), has_totals_row=True)
    units, totals = find_summary_rows(sample, suspected, declared.numbers)
    if units or totals:  # The words in those rows are neither levels nor a reason for doubt.
        schema, doubts = read_types(sample, names, declared, units + totals)
        schema = replace(schema, has_units_row=bool(units), has_totals_row=bool(totals))

    X = schema.encode(sample.cells, warns=False)
    X = np.delete(X, units + totals, axis=0) if units or totals else X
    schema = read_ids_and_dates(schema, X, sample, declared.numbers)
    schema = read_missing_codes(schema, X, sample, declared.numbers, doubts)
    schema = cut_times_of_day(schema, X)
    derived = dummy_categories(schema, X, declared.numbers)
    for position in schema.special:
        derived += tag_columns(sample.cells, position, schema)
    return replace(schema, derived=tuple(derived)), doubts.warning()


def with_new_codes(
    schema: Schema, sample: TableSample, declared: Collection[int], known_range: Floats
) -> tuple[Schema, str]:
    """The schema with the missing codes of a later table too, and a warning of possible ones.

    `known_range` is (2, d): the least and greatest values that earlier tables had for data, or NaN.
    What lies between stays data.
    """
    units, totals = find_summary_rows(sample, schema, declared)
    X = np.delete(schema.encode(sample.cells, warns=False), units + totals, axis=0)
    doubts = Doubts(schema.names)
    return read_missing_codes(schema, X, sample, declared, doubts, known_range), doubts.warning()


def refuse_all_set_aside(schema: Schema, warning: str) -> None:
    """Refuse a table in which no column is left to form clusters."""
    if not schema.may_cluster.any():
        aside = schema.special_columns(SetAsideColumn)
        titles = [f"{column_title(schema.names, j)} ({aside[j].reason})" for j in aside]
        raise ValueError(
            f"X has no column to cluster by, as all were set aside: {listed(titles)}. To use one, "
            f"name it in numeric_features or categorical_features. {warning}"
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

# Beside a rating scale, these answers are missing values, as the codes 98 and 99 are beside 1 to 5.
NONRESPONSE = ("not applicable", "don't know", "don’t know", "no opinion", "prefer not to say")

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
    "Short levels that differ only in case were kept apart in {}. If they are the same, "
    "use .str.lower(); if not, name the column in categorical_features."
)


def read_types(
    sample: TableSample,
    names: Sequence[Any] | None,
    declared: Declared,
    summary_rows: Sequence[int] = (),
) -> tuple[Schema, Doubts]:
    """Apply `TYPE_RULES` to every column that is not plainly numbers."""
    doubts, special = Doubts(names), {}
    empty = np.flatnonzero(~sample.has_numbers).tolist()
    for position in sorted({*sample.cells.source_types, *sample.counts, *empty}):
        found = ColumnSample(sample, position, declared, summary_rows, doubts)
        column = next(filter(None, (rule(found) for rule in TYPE_RULES)))
        if not isinstance(column, NumberColumn) or column.is_parsed:
            special[position] = column
    return Schema(len(sample.has_numbers), plain_names(names), True, special), doubts


@dataclass
class ColumnSample:
    """All that a type rule may know of one column."""

    table: TableSample
    position: int
    declared: Declared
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
    if column.position not in (column.declared.categories or ()):
        return None
    return _category(column, CategoryColumn(is_declared=True), na_values=set())


def keep_named_numbers(column: ColumnSample) -> Column | None:
    """A column in `numeric_features` is numbers, also if they look like labels."""
    if column.position not in column.declared.numbers:
        return None
    has_text = any(isinstance(value, str) for value in column.counts)
    if numbers := _parsed(column, is_number=True) if has_text else NumberColumn():
        return numbers
    raise ValueError(
        f"numeric_features names {column_title(column.doubts.names, column.position)}, whose text "
        "is not numbers. Convert it to numbers, or take it out of numeric_features."
    )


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
        are_numbers = column.declared.categories is not None and not has_text
    return NumberColumn() if are_numbers else None


def set_aside_all_na(column: ColumnSample) -> Column | None:
    """A column in which every value is a word for "missing"."""
    is_empty = len(find_na_values(column.counts, NA_VALUES)) == len(column.counts)
    return SetAsideColumn("empty") if is_empty else None


def parse_text(column: ColumnSample) -> Column | None:
    """Text that is numbers, dates, times or booleans, all in one notation."""
    return _parsed(column, is_number=False) if column.source.kind == TEXT else None


def _parsed(column: ColumnSample, is_number: bool) -> Column | None:
    counts = column.table.cells.factorize(column.position).counts()
    summary_values = column.summary_values(counts)
    for value in summary_values | {x for x in counts if str(x).casefold() in NA_VALUES}:
        del counts[value]
    parsed, doubt = infer_notation(counts, is_number)
    if doubt:  # A stray word is no example of a notation.
        column.doubt(doubt, Counter({x: n for x, n in counts.items() if re.search(r"\d", str(x))}))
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


def rank_ratings(column: ColumnSample) -> Column | None:
    """The words of a rating scale are ordered, unless many rows give an answer outside it."""
    counts = column.counts
    nonresponse = {value for value in counts if str(value).casefold() in NONRESPONSE}
    if sum(counts[value] for value in nonresponse) > MAX_CODE_SHARE * counts.total():
        return None
    na_values = nonresponse | {value for value in counts if str(value).casefold() in NA_VALUES}
    category = _category(
        column, CategoryColumn(ignores_case=True, na_values=NONRESPONSE), na_values
    )
    return as_rating_scale(category) if isinstance(category, LevelColumn) else None


def merge_spellings(column: ColumnSample) -> Column:
    """Any other labels are a category, in which the spellings of a level count as one."""
    na_values = find_na_values(column.counts, NA_VALUES)
    keeps_case = case_may_matter(column.counts.keys() - na_values)
    if keeps_case:
        column.doubt(LETTER_CASE)
    return _category(column, CategoryColumn(ignores_case=not keeps_case), na_values)


def _category(column: ColumnSample, blank: CategoryColumn, na_values: set[Level]) -> Column:
    words = column.summary_values(column.counts)
    blank = replace(blank, na_values=(*blank.na_values, *sorted(map(str, words))))
    category = with_levels(blank, column.table.counts[column.position], na_values | words)
    return category if category.levels else SetAsideColumn("no level is frequent")


# The first rule that returns a column decides.
TYPE_RULES = (
    set_aside_collections,
    set_aside_empty,
    keep_source_type,
    keep_named_category,
    keep_named_numbers,
    keep_order,
    keep_numeric_labels,
    set_aside_all_na,
    parse_text,
    doubt_delimited_tags,
    set_aside_identifiers,
    rank_ratings,
    merge_spellings,
)


# --- Summary rows: the units that a spreadsheet has above its data, and the totals below ---

# A total may differ from the sum by this share, for rounding.
ROUNDING_TOLERANCE = 1e-3
# The largest value of a heavy tail comes that near the sum of the others in one table of a few
# thousand. But it does not match the sum to so many digits, if it has as many, or is ten
# times the next.
PROOF_DIGITS = 5
# Fewer terms could add up to the last one by chance.
MIN_TERMS = 8
TOTAL_LABEL = re.compile(r"(?P<grand>grand )?(total|sum)s?:?", re.IGNORECASE)


def _may_have_units(sample: TableSample, schema: Schema) -> bool:
    """Whether some column that is parsed has a word in its first row, and nowhere else."""
    parsed = {j: each for j, each in schema.special_columns(ScalarColumn).items() if each.is_parsed}
    return any(_unique_text(sample, j, 0) in column.na_values for j, column in parsed.items())


def find_summary_rows(
    sample: TableSample, schema: Schema, declared: Collection[int]
) -> tuple[list[int], list[int]]:
    """Where the sample has the row of units, and the row of totals, that a schema expects.

    Each list has one row, or none. The `declared` numbers are no evidence of totals.
    """
    # A spreadsheet adds up the missing codes too.
    coded = schema.special_columns(NumberColumn)
    as_typed = {j: replace(column, missing_codes=()) for j, column in coded.items()}
    X = schema.with_columns(as_typed).encode(sample.cells, warns=False)
    # A row of units has no number, and no level that another row has.
    known = schema.positions(NumberColumn, BooleanColumn, InstantColumn).tolist()
    known += [j for j in schema.special_columns(LevelColumn) if not _unique_text(sample, j, 0)]
    units = [0] if schema.has_units_row and np.isnan(X[0, known]).all() else []
    positions = np.setdiff1d(schema.positions(NumberColumn), list(declared))
    return units, _totals_row(X, positions, sample) if schema.has_totals_row else []


def _totals_row(X: Floats, positions: Ints, sample: TableSample) -> list[int]:
    """The last row that has numbers in these columns, if it is far the largest and holds totals.

    A row that says "Total" and is not large may be the company of that name, but a "Grand total"
    may be of means. A row without a label needs an exact sum, two rounded ones, or nothing but one.
    """
    filled = [row for row in range(len(X))[-END_ROWS:] if not np.isnan(X[row, positions]).all()]
    if not filled or filled[-1] < MIN_TERMS:
        return []
    last, cells = filled[-1], sample.cells
    row, terms = X[last, positions].astype(float), np.nan_to_num(X[:last, positions])
    largest_terms = np.abs(terms).max(axis=0)
    is_large = np.abs(row) / 2 > largest_terms

    texts = (_unique_text(sample, j, last) for j in cells.source_types if cells.kind(j) == TEXT)
    labels = filter(None, map(TOTAL_LABEL.fullmatch, texts))
    if any(label["grand"] or is_large.any() for label in labels):
        return [last]

    with np.errstate(all="ignore"):
        has_all_rows = len(X) == sample.n_weighted
        weighted, weightless = sample.sums[:, positions]
        sums = terms.sum(axis=0, dtype=float) if has_all_rows else weighted - row
        # The totals may or may not take in the rows of weight 0.
        errors = np.fmin(np.abs(sums / row - 1), np.abs((sums + weightless) / row - 1))
    is_sum = (errors <= ROUNDING_TOLERANCE) & (np.count_nonzero(terms, axis=0) >= MIN_TERMS)
    is_telling = np.abs(row) / 10 >= np.minimum(10 ** (PROOF_DIGITS - 2), largest_terms)
    is_exact = (errors < 10**-PROOF_DIGITS) & is_telling
    are_enough = is_sum.sum() >= min(2, np.sum(~np.isnan(row)))
    return [last] if (is_large & is_sum & (is_exact | are_enough)).any() else []


def _unique_text(sample: TableSample, position: int, row: int) -> str:
    """A cell of the sample as text, if no other row has its value; otherwise empty."""
    factor = sample.cells.factorize(position)
    return str(factor.at(row)) if factor.counts()[factor.at(row)] == 1 else ""


# --- Numbers that are not measurements: IDs, missing codes, and dates such as 20220314 ---

# This many of the first rows rule out nearly every column as a counter.
FIRST_ROWS = 64
# Whole numbers that never repeat are an ID if measurements would have tied this often. The number
# of ties is about Poisson, so none has a probability of exp(−10).
MIN_EXPECTED_TIES = 10
# The name of an ID, in words. "paid" and "cell number" are none, so those endings need an owner.
ID_NAME = re.compile(
    rf"\b(id|uid|uuid|guid|identifier)\b|\b({PERSON}|subject|order|invoice|transaction|ticket"
    r"|policy|loan|product|item|store|case|record|row|serial) ?(id|no|nr|num|number|key)$"
)

# What surveys and instruments record for a missing value: 99, -999, 9998, 999.9, 888 and the like.
_NINES = 10.0 ** np.arange(2, 11) - 1
_CODES = np.r_[_NINES, _NINES - 1, _NINES - 2, _NINES / 9 * 8, _NINES / 9 * 7]
INSTRUMENT_CODES = 999.9, 9999.9
_CODES = np.r_[_CODES, INSTRUMENT_CODES, 99.9, 99.99, 999.99, 9999.99]
MISSING_CODES = np.r_[_CODES, -_CODES, -9, -1]
# A value that fewer rows have may be an outlier that happens to look like a code.
MIN_CODE_ROWS = 3
# A code stands apart if this share of the other values' range lies between it and them.
APART = 1 / 4
# A positive code is chosen to be wider than the field. It is so many times any answer, as 77 is on
# a scale to 10, or so many times any measurement.
BEYOND_ANSWERS, BEYOND_MEASUREMENTS = 7, 50
# In a larger share of the rows than this, 99 is more likely an answer than the lack of one.
MAX_CODE_SHARE = 1 / 4
# Whole numbers are a run, as answers, counts and ages are, if they fill this share of their range.
MIN_RUN_SHARE = 2 / 3
POSSIBLE_CODE = (
    "A value that may be a code for missing data was left as it is in {}. If it is one, replace it "
    "with NaN; if not, name the column in numeric_features."
)

# The formats of dates as whole numbers, the range that they have from 1900 to 2100, and how many
# distinct values rule out chance.
INTEGER_DATES = (("%Y%m%d", 1900_00_00, 2100_00_00, 4), ("%Y%m", 1900_00, 2100_00, FEW_VALUES))
# Among such dates, this and 0 mean that there is none.
NEVER = 9999_12_31


def read_ids_and_dates(
    schema: Schema, X: Floats, sample: TableSample, declared: Collection[int]
) -> Schema:
    """Read the columns of whole numbers again, by their names and their values X in the sample."""
    changed: dict[int, Column] = {}
    named = {j for j, name in enumerate(schema.names or ()) if ID_NAME.search(name_in_words(name))}
    for position, column, observed in _numbers(schema, X, _suspect_columns(X) | named, declared):
        if is_id(observed.astype(float), sample.n_weighted, position in named):
            changed[position] = SetAsideColumn("an ID or a row counter")
        elif dates := as_integer_dates(column, np.unique(observed)):
            # Text such as "20200101 d" or "20,200,101" is a number, but no date.
            texts = parse_each(sample.cells.factorize(position).counts(), column)
            if all(str(text).lstrip("-").isdecimal() for text in texts):
                changed[position] = dates
    read = schema.with_columns(changed)
    return read if read.may_cluster.any() else schema  # A counter may be all there is.


def read_missing_codes(
    schema: Schema,
    X: Floats,
    sample: TableSample,
    declared: Collection[int],
    doubts: Doubts,
    known_range: Floats | None = None,
) -> Schema:
    """Add the missing codes that the sample X has to those of the schema."""
    coded = schema.special_columns(NumberColumn)
    changed = {j: replace(coded[j], missing_codes=()) for j in coded.keys() & declared}
    for position, column, observed in _numbers(schema, X, _suspect_columns(X), declared):
        codes, possible_code = find_missing_codes(observed, sample.n_weighted / len(X))
        if known_range is not None:
            low, high = known_range[:, position]
            codes = tuple(code for code in codes if not low <= code <= high)
        if codes:
            changed[position] = replace(column, missing_codes=column.missing_codes + codes)
        if possible_code:
            doubts.add(POSSIBLE_CODE, position, possible_code)
    return schema.with_columns(changed)


def _numbers(
    schema: Schema, X: Floats, positions: set[int], declared: Collection[int]
) -> Iterator[tuple[int, NumberColumn, Floats]]:
    """Those of some input columns that are numbers and not declared, with their observed values."""
    for position in sorted(positions.difference(declared)):
        column = schema.special.get(position, NumberColumn())
        if position < schema.n_columns and isinstance(column, NumberColumn):
            yield position, column, X[~np.isnan(X[:, position]), position]


def _suspect_columns(X: Floats) -> set[int]:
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
    return set(np.flatnonzero(is_suspect & np.isfinite(low) & np.isfinite(high)).tolist())


def is_id(observed: Floats, n_rows: int, is_named: bool) -> bool:
    """Whether distinct whole numbers are named as an ID, or measurements so close would have tied.

    As in the birthday problem, n uniform draws from m values have n (n − 1) / 2m ties on average.
    """
    n, n_distinct = len(observed), len(np.unique(observed))
    if (observed != np.rint(observed)).any() or n_distinct < (NEARLY_ALL if is_named else 1) * n:
        return False
    n_possible = observed.max() - observed.min() + 1
    # The sample of a very long table is too thin to tie, but shows that a counter rises.
    rises = n > FIRST_ROWS and n_possible < 2 * n_rows and (np.diff(observed) > 0).all()
    return bool(is_named or n * (n - 1) / 2 / n_possible >= MIN_EXPECTED_TIES or rises)


def find_missing_codes(observed: Floats, rows_each: float) -> tuple[tuple[float, ...], str]:
    """The missing codes among a sample's values; and as text, one that only may be.

    Each value stands for `rows_each` rows. The evidence lies in the *ordinary* values, which look
    like no code. Beside a run of whole numbers, or beside measurements, a heap far outside is a
    code. Beside a few round values, or prices that end in 9, a positive one is one more tier.
    """
    values, counts = np.unique(observed, return_counts=True)
    matches = values[:, None] == MISSING_CODES.astype(values.dtype)
    ordinary = values[~matches.any(axis=1)].astype(float)
    if len(ordinary) < 2:
        return (), ""
    low, high = ordinary[0], ordinary[-1]
    is_run = _is_run(ordinary)
    is_scale = is_run or _are_measurements(ordinary)
    is_outside = (values < low) | (values > high)
    is_heap = is_outside & (counts * rows_each >= MIN_CODE_ROWS)
    are_few = counts[is_outside].sum() <= MAX_CODE_SHARE * len(observed)

    codes, possible_code = [], ""
    for code in np.unique(MISSING_CODES[matches[is_heap].any(axis=0)]).tolist():
        ratio = abs(code) / max(-low, high)
        is_apart = max(low - code, code - high) > APART * (high - low)
        is_far = ratio >= BEYOND_ANSWERS
        if code == -1:  # It is as often the end of a scale.
            is_code = may_be = low > 0 and is_apart and is_scale and len(ordinary) > FEW_VALUES
        elif code < 0:  # Beside other negative values, -9 is just one more.
            may_be = low >= 0
            is_code = (may_be or (is_apart and code <= -99)) and (is_scale or is_far)
        else:
            is_likely = are_few and (is_run or code in INSTRUMENT_CODES)
            may_be = is_scale and is_apart and (code > 100 or is_likely or is_far)
            is_code = is_scale and (ratio >= BEYOND_MEASUREMENTS or (is_likely and is_far))
        if is_code:
            codes.append(code)
        elif may_be:
            possible_code = f"{code:.15g}"
    return tuple(codes), possible_code


def _is_run(values: Floats) -> bool:
    """Whether rising, distinct values are whole numbers that nearly fill their range.

    A short run must also begin near 0, as answers and counts do, and prices of 10 and 12 do not.
    """
    fills_range = len(values) > MIN_RUN_SHARE * (values[-1] - values[0] + 1)
    is_long_enough = len(values) > min(abs(values[0]) - 1, FEW_VALUES)
    return bool(fills_range and is_long_enough and (values == np.rint(values)).all())


def _are_measurements(values: Floats) -> bool:
    """Whether distinct values are many, and do not mostly end in 9, as prices do."""
    ends_in_nine = [f"{value:.6g}".endswith("9") for value in values[:FIRST_ROWS]]
    return bool(len(values) > FEW_VALUES and np.mean(ends_in_nine) <= 1 / 2)


def as_integer_dates(column: NumberColumn, values: Floats) -> Column | None:
    """The column as dates, if its rising, distinct values all are, missing codes aside."""
    is_code = np.isin(values, np.array([0, NEVER, *MISSING_CODES], values.dtype))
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
# What the names of flags begin with. It is the name of no category.
FLAG_PREFIXES = "", "is", "has", "had", "was", "can", "flag"


def dummy_categories(schema: Schema, X: Floats, declared: Collection[int]) -> list[Column]:
    """A category for each run of binary columns that are the one-hot encoding of one."""
    binary = _binary_columns(
        X, np.setdiff1d(schema.positions(NumberColumn, BooleanColumn), [*declared])
    )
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
    families = Counter(map(_family, names.values() if schema.names else ()))
    one_hot = [
        sorted(run)
        for run in runs
        if len(run) > 1 and _is_one_hot(X[:, run], [names[j] for j in run], families)
    ]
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


def _family(name: str) -> str:
    """What "plan_a" shares with "plan_b", and "Cmp3" with "Cmp4"."""
    return _prefix([name]) or name.rstrip("0123456789")


def _is_one_hot(dummies: Floats, names: list[str], families: Counter[str]) -> bool:
    """Whether columns that never overlap cover every row, or are all levels of a category but one.

    Flags may exclude one another too. So those levels must be their whole family, and cover most
    rows or be named after the category. They must also be too common to miss one another by chance:
    independent columns with cⱼ ones in n rows overlap Σᵢ<ⱼ cᵢ cⱼ / n times on average.
    """
    counts = (dummies == 1).sum(axis=0)
    expected_overlaps = (counts.sum() ** 2 - (counts**2).sum()) / 2 / len(dummies)
    is_complete = expected_overlaps > 0 and counts.sum() == len(dummies)
    own = Counter(map(_family, names))
    is_whole = all(families[family] <= count for family, count in own.items() if family)
    is_named = name_in_words(_prefix(names)) not in FLAG_PREFIXES
    are_levels = is_whole and (is_named or 2 * counts.sum() > len(dummies))
    return bool(is_complete or (are_levels and expected_overlaps >= MIN_EXPECTED_OVERLAPS))


def _dummy_category(run: list[int], dummies: Floats, names: list[str]) -> Column:
    prefix = _prefix(names)
    levels = [name.removeprefix(prefix) for name in names]
    if (dummy_codes(dummies) == len(run)).any():
        levels.append(REFERENCE_LEVEL)
    name = prefix[:-1] or f"{names[0]} to {names[-1]}"
    return DummyCategoryColumn(tuple(levels), name=name, sources=tuple(run))
