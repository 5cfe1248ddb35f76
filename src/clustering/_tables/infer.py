"""From a census to a schema: the one place that decides how each column is read."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from os.path import commonprefix
from typing import Any

import numpy as np

from clustering._core.types import Bools, Floats
from clustering._formatting import column_title, listed
from clustering._tables.cells import END_ROWS, LISTS, NESTED, TEXT, Counts, TableSample
from clustering._tables.checks import plain_names
from clustering._tables.encode import codes_by_key, codes_of, encode, key_of, refuse_lost_header
from clustering._tables.schema import GAP_WORDS, Column, Kind, Level, Schema
from clustering._tables.text import FEW_VALUES, can_parse, emptiest_hour, learn_writing, parse

STRAY_TEXT = (
    "Text among numbers or dates was read as a gap in {}. If it means something, replace it with a "
    "value, or name the column in categorical_features."
)
UNPACK = "Nested values were set aside in {}. Unpack them into columns, or drop them."


def learn_schema(
    census: TableSample, names: Sequence[Any] | None, named: Collection[int] | None
) -> tuple[Schema, str]:
    """The schema, and a note on whatever could fairly be read in another way.

    `named` are the caller's categories, which are taken as they are; None leaves that to the types.
    """
    refuse_lost_header(names, census.sample)
    learner = _Learner(census, names, named)
    schema = learner.read_types()
    expecting = replace(schema, has_units_row=may_have_units(census, schema), has_totals_row=True)
    units, totals = find_margins(census, expecting)
    if units or totals:  # The words in those rows are neither levels nor a reason for doubt.
        learner = _Learner(census, names, named, left_out=units + totals)
        schema = learner.read_types()
    schema = replace(schema, has_units_row=bool(units), has_totals_row=bool(totals))

    sample = encode(census.sample, schema, warns=False)
    sample = np.delete(sample, units + totals, axis=0) if units or totals else sample
    schema = learner.read_numbers(schema, sample)
    return learner.make_columns(schema, sample), learner.note()


def refuse_all_set_aside(schema: Schema, note: str) -> None:
    """Refuse a table in which no column is left to form clusters."""
    if not schema.may_cluster.any():
        titles = [
            f"{column_title(schema.names, j)} ({c.reason})" for j, c in schema.special.items()
        ]
        raise ValueError(
            f"X has no column to cluster by, as all were set aside: {listed(titles)}. To use one "
            f"as a category, name it in categorical_features. {note}"
        )


@dataclass
class _Learner:
    """The steps of `learn_schema`, and the doubts that they leave."""

    census: TableSample
    names: Sequence[Any] | None
    named: Collection[int] | None
    # The sample's rows of units and totals.
    left_out: Sequence[int] = ()
    # For each message, the columns that it is about.
    doubts: dict[str, list[str]] = field(default_factory=dict)

    def read_types(self) -> Schema:
        """Read each column by its type, and text by what it says."""
        census = self.census
        empty = np.flatnonzero(~census.has_numbers).tolist()
        positions = sorted({*census.sample.arrivals, *census.counts, *empty})
        columns = {position: self._read_type(position) for position in positions}
        special = {j: c for j, c in columns.items() if c.kind != Kind.NUMBER or c.is_parsed}
        return Schema(len(census.has_numbers), plain_names(self.names), True, special)

    def read_numbers(self, schema: Schema, sample: Floats) -> Schema:
        """Look among the numbers for codes, dates and counters, and cut the times of day."""
        changed = {}
        for position in may_be_special(sample):
            column = schema.special.get(position, Column())
            if column.kind == Kind.NUMBER:
                found, doubted = learn_numbers(column, sample[:, position], self.census.n_rows)
                if found.kind != Kind.NUMBER or found.missing_codes:
                    changed[position] = found
                if doubted is not None:
                    self._doubt(POSSIBLE_CODE, position, f"{doubted:.15g}")
        for position in schema.positions(Kind.TIME).tolist():
            cut = emptiest_hour(sample[:, position])
            changed[position] = replace(schema.special[position], cut=cut)
        read = schema.with_columns(changed)
        return read if read.may_cluster.any() else schema  # A counter may be all there is.

    def make_columns(self, schema: Schema, sample: Floats) -> Schema:
        """Add the categories behind dummies, and the tags in lists."""
        is_flag = np.isin(range(schema.n_columns), schema.positions(Kind.NUMBER, Kind.BOOLEAN))
        made = categories_behind(sample, is_flag, schema)
        for position in schema.special:
            if self.census.sample.kind(position) == LISTS:
                tags = common_tags(self.census.sample.labels(position).counts())
                name = schema.column(position).name
                made += [tag_column(tag, position, name) for tag in tags]
        return replace(schema, made=tuple(made))

    def note(self) -> str:
        return "\n".join(doubt.format(listed(titles)) for doubt, titles in self.doubts.items())

    def _read_type(self, position: int) -> Column:
        arrival, counts = self.census.sample.arrival(position), self.census.counts.get(position)
        if arrival.kind == LISTS:
            return _set_aside("lists")
        if arrival.kind == NESTED:
            self._doubt(UNPACK, position)
            return _set_aside(f"{NESTED} values")
        if not (counts.n_known if counts else self.census.has_numbers[position]):
            return _set_aside("empty")
        if counts is None:
            return Column(arrival.kind, zone=arrival.zone if arrival.kind == Kind.DATE else None)
        if position in (self.named or ()):
            return self._category(position, counts, ignores_case=False, gaps=set())
        if arrival.kind == Kind.ORDERED:
            return Column(Kind.ORDERED, arrival.order)
        if self._counts_as_numbers(arrival.kind, counts):
            return Column()
        gaps = gap_words_among(counts.of_value, GAP_WORDS)
        if len(gaps) == len(counts.of_value):
            return _set_aside("empty")
        parsed = self._read_text(position) if arrival.kind == TEXT else None
        return parsed or self._read_labels(position, counts, gaps)

    def _counts_as_numbers(self, kind: str, counts: Counts) -> bool:
        if kind == Kind.NUMBER:  # Long integers are codes if floats would confuse them.
            return len(set(map(float, counts.of_value))) == len(counts.of_value)
        return self.named is not None and not any(isinstance(v, str) for v in counts.of_value)

    def _read_text(self, position: int) -> Column | None:
        """How text is parsed; None if it is labels."""
        counts = self.census.sample.labels(position).counts()
        fringe = self._fringe(position, counts)
        for value in gap_words_among(counts, GAP_WORDS) | fringe:
            del counts[value]
        column, doubt = learn_writing(counts)
        if doubt:
            self._doubt(doubt, position, repr(counts.most_common(1)[0][0]))
        if column is None:
            return None
        if column.gap_words:
            self._doubt(STRAY_TEXT, position, repr(column.gap_words[0]))
        words = [str(value) for value in fringe if not can_parse(value, column)]
        return replace(column, gap_words=column.gap_words + tuple(sorted(words)))

    def _read_labels(self, position: int, counts: Counts, gaps: set[Level]) -> Column:
        if are_delimited(counts.of_value):
            self._doubt(DELIMITED, position, repr(counts.of_value.most_common(1)[0][0]))
        if is_identifier(counts):
            return _set_aside("an ID or free text")
        keeps_case = case_may_matter(counts.of_value.keys() - gaps)
        if keeps_case:
            self._doubt(LETTER_CASE, position)
        return self._category(position, counts, not keeps_case, gaps)

    def _category(
        self, position: int, counts: Counts, ignores_case: bool, gaps: set[Level]
    ) -> Column:
        fringe = self._fringe(position, counts.of_value)
        words = tuple(sorted(map(str, fringe)))
        blank = Column(Kind.CATEGORY, ignores_case=ignores_case, gap_words=words)
        column = with_levels(blank, counts, gaps | fringe)
        return column if column.levels else _set_aside("no level is frequent")

    def _fringe(self, position: int, counts: Counter[Level]) -> set[Level]:
        """The values that a column has only in the rows of units and totals."""
        values = map(self.census.sample.labels(position).at, self.left_out)
        return {value for value in values if counts[value] == 1}

    def _doubt(self, message: str, position: int, example: str = "") -> None:
        title = column_title(self.names, position) + (f" (such as {example})" if example else "")
        self.doubts.setdefault(message, []).append(title)


def _set_aside(reason: str) -> Column:
    return Column(Kind.SET_ASIDE, reason=reason)


# --- Numbers that are not measurements: codes for a gap, dates such as 20220314, and counters.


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


# --- The levels of a category, and the tags in a column of lists.


# A category keeps this many of its most frequent levels. The others share one code.
MAX_LEVELS = 1_024
# Labels are an ID or free text when there are more distinct ones than this share of the rows.
MAX_DISTINCT_SHARE = 0.5
# A tag is common if this many rows have it, and this share of them. Each costs a column.
MIN_TAG_ROWS = 3
MIN_TAG_SHARE = 0.01
MAX_TAGS = 128
# Yes and no, true and false, male and female, or unknown: in any case, these are no grades.
INITIALS = set("yntfmu")
# As Python and NumPy print a list of text.
PRINTED_LIST = re.compile(r"[\[{]['\"][^:]*['\"][]}]$")

LETTER_CASE = (
    "Levels of one letter that differ only in case were kept apart in {}. If they are the same, "
    "use .str.lower(); if not, name the column in categorical_features."
)
DELIMITED = (
    "Each cell seems to hold several tags, but counts as one label, in {}. Make lists of them with "
    ".str.split. If they were lists before Dask made text of them, turn off its "
    "dataframe.convert-string."
)


def gap_words_among(values: Collection[Level], gap_words: Collection[str]) -> set[Level]:
    """The values that mean a gap, and are not one of a family of levels that look like them."""
    gaps = {value for value in values if str(value).casefold() in gap_words}
    if gaps:
        others = [str(value) for value in values if value not in gaps]
        pairs = [text for text in others if len(text) == 2 and text.casefold() != "no"]
        if any(text.isalpha() and text.isupper() for text in pairs):
            gaps.discard("NA")  # Namibia, or North America.
        if any(text.isalpha() and text.istitle() for text in pairs):
            gaps.discard("Na")  # Sodium.
        if "+" in others:
            gaps -= {"-", "--", "–"}
    return gaps


def case_may_matter(values: Iterable[Level]) -> bool:
    """Whether capitals alone set some levels apart, and all are like grades or like genotypes."""
    n_spellings = Counter(str(value).casefold() for value in values)
    shared = [key for key, count in n_spellings.items() if count > 1]
    are_letters = all(re.fullmatch(r"([a-z])\1?[-+\d]*", key) for key in shared)
    return bool(shared) and are_letters and not n_spellings.keys() <= INITIALS


def is_identifier(counts: Counts) -> bool:
    """Whether labels are too varied to be levels, as IDs and free text are."""
    n_distinct = len(set(map(key_of, counts.of_value))) + counts.n_rare
    return n_distinct > max(FEW_VALUES, MAX_DISTINCT_SHARE * counts.n_known)


def with_levels(column: Column, counts: Counts, gaps: Collection[Level]) -> Column:
    """The category with the levels that it lacks, after its own. `gaps` become no levels."""
    code_of = codes_by_key(column)
    by_key: dict[str, Counter[Level]] = defaultdict(Counter)
    # Ties go by the text, so that the order of the rows cannot change a code.
    for value in sorted(counts.of_value, key=str):
        key = key_of(value, column.ignores_case)
        if value not in gaps or key in code_of:
            by_key[key][value] = counts.of_value[value]

    sizes = {key: found.total() for key, found in by_key.items()}
    new = sorted(by_key.keys() - code_of.keys(), key=lambda key: (-sizes[key], key))
    room = MAX_LEVELS - len(code_of)
    is_pooled = len(new) > room
    if is_pooled:  # Of the levels that tie for the last place, none has the better claim.
        new = [key for key in new if sizes[key] > sizes[new[room]]]
    code_of |= {key: code for code, key in enumerate(new, len(column.levels))}
    levels = column.levels + tuple(by_key[key].most_common(1)[0][0] for key in new)
    spellings = {
        str(value): code
        for key, code in code_of.items()
        for value in by_key.get(key, ())
        if str(value) != str(levels[code])
    }
    # A row whose level no other row has is as good as new: the estimate of Good and Turing.
    n_lone = sum(size == 1 for size in sizes.values())
    return replace(
        column,
        levels=levels,
        spellings=column.spellings | spellings,
        unseen_share=1.0 if is_pooled else n_lone / max(counts.n_known, 1),
        is_forgotten=False,
    )


def are_delimited(values: Collection[Level]) -> bool:
    """Whether text is lists of tags, as "jazz;soul" is, and "Paris, France" is not."""
    if any(PRINTED_LIST.match(str(value)) for value in values):
        return True
    if len(values) <= FEW_VALUES:
        return False
    lists = [re.split(r"\s*[;,|]\s*", str(value).strip("[]")) for value in values]
    first = {pieces[0] for pieces in lists}
    later = {piece for pieces in lists for piece in pieces[1:]}
    return len(first | later) < len(values) and 2 * len(first & later) > len(first)


def common_tags(lists: Counter[tuple[Level, ...]]) -> list[Level]:
    """The tags that many of the lists have, by falling frequency, in their usual spelling."""
    counts: Counter[Level] = Counter()
    for tags, count in lists.items():
        counts.update(dict.fromkeys(tags, count))
    n_rows: Counter[str] = Counter()
    for tag, count in counts.items():
        n_rows[key_of(tag)] += count
    ranked = with_levels(Column(Kind.CATEGORY, ignores_case=True), Counts.of(counts), ()).levels
    least = max(MIN_TAG_ROWS, MIN_TAG_SHARE * lists.total())
    return [tag for tag in ranked[:MAX_TAGS] if n_rows[key_of(tag)] >= least]


def tag_column(tag: Level, source: int, source_name: Level) -> Column:
    """The yes-or-no of whether a row's list has this tag."""
    return Column(Kind.BOOLEAN, name=f"{source_name}: {tag}", sources=(source,), tag=tag)


# --- Columns of 0 and 1 that together code one category, as `get_dummies` leaves them.


# Columns exclude one another beyond chance if independent ones would meet in this many rows.
MIN_EXPECTED_MEETINGS = 7
# The first rows rule out nearly every other column.
DUMMIES_FIRST_ROWS = 8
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


def _flags(sample: Floats, is_eligible: Bools) -> list[int]:
    """The eligible columns that have nothing but 0, 1 and gaps."""
    positions = np.flatnonzero(is_eligible)
    for rows in sample[:DUMMIES_FIRST_ROWS], sample:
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


# --- The rows that a spreadsheet puts around its data: units above, and totals below.


# A total may differ from the sum by this share: for rounding, and if the sum is from a sample.
ROUNDING, SAMPLING = 1e-3, 0.25
# Fewer terms could add up to the last one by chance.
MIN_TERMS = 8
TOTAL = re.compile(r"(grand )?(total|sum)s?:?", re.IGNORECASE)


def may_have_units(census: TableSample, schema: Schema) -> bool:
    """Whether some column that was parsed has a word in its first row, and nowhere else."""
    parsed = {j: column for j, column in schema.special.items() if column.is_parsed}
    return any(_lone_text(census, j, 0) in column.gap_words for j, column in parsed.items())


def find_margins(census: TableSample, schema: Schema) -> tuple[list[int], list[int]]:
    """Where the sample has the row of units, and the row of totals, that a schema expects.

    Each list has one row, or none.
    """
    # A spreadsheet adds up the codes for a gap too.
    coded = {j: c for j, c in schema.special.items() if c.kind == Kind.NUMBER and c.missing_codes}
    as_typed = schema.with_columns({j: replace(c, missing_codes=()) for j, c in coded.items()})
    sample = encode(census.sample, as_typed, warns=False)

    measures = schema.positions(Kind.NUMBER, Kind.BOOLEAN, Kind.DATE, Kind.TIME)
    units = [0] if schema.has_units_row and np.isnan(sample[0, measures]).all() else []
    amounts = sample[:, schema.positions(Kind.NUMBER)] if schema.readings else sample
    return units, _totals(amounts, census) if schema.has_totals_row else []


def _totals(amounts: Floats, census: TableSample) -> list[int]:
    """The last row that has numbers, if it says that it has totals or if it has one."""
    filled = [row for row in range(len(amounts))[-END_ROWS:] if not np.isnan(amounts[row]).all()]
    if not filled:
        return []
    last = filled[-1]
    texts = [j for j in census.sample.arrivals if census.sample.kind(j) == TEXT]
    says_so = last >= MIN_TERMS and any(TOTAL.fullmatch(_lone_text(census, j, last)) for j in texts)
    return [last] if says_so or _has_a_sum(amounts[last], amounts[:last], census.rows[last]) else []


def _has_a_sum(row: Floats, above: Floats, n_above: int) -> bool:
    """Whether any of a row's numbers is the sum of the `n_above`, of which `above` is a sample."""
    stands_out = np.abs(row) / 2 > np.fmax.reduce(np.abs(above), axis=0, initial=0)
    terms = np.nan_to_num(above[:, stands_out])
    with np.errstate(over="ignore", invalid="ignore"):
        sums = terms.sum(axis=0, dtype=float) * (n_above / max(len(above), 1))
        errors = np.abs(sums / row[stands_out] - 1)
    is_sum = errors <= (ROUNDING if n_above == len(above) else SAMPLING)
    return bool((is_sum & (np.count_nonzero(terms, axis=0) >= MIN_TERMS)).any())


def _lone_text(census: TableSample, position: int, row: int) -> str:
    """A cell of the sample as text, if no other row has its value; otherwise empty."""
    labels = census.sample.labels(position)
    return str(labels.at(row)) if labels.counts()[labels.at(row)] == 1 else ""


# --- The levels and tags that a schema lacks, from a later table. The rest of its reading stays.


def categories_of(schema: Schema) -> list[int]:
    """The caller's columns that are categories."""
    return [j for j, column in schema.special.items() if column.kind == Kind.CATEGORY]


def with_new_levels(schema: Schema, census: TableSample) -> Schema:
    """The schema with the census's other levels after its own, and tags for the forgotten ones."""
    changed = _tags_for_forgotten(schema, census)
    for position in categories_of(schema):
        column, counts = schema.special[position], census.counts[position]
        gaps = gap_words_among([*counts.of_value, *column.levels], schema.gap_words)
        gaps |= counts.of_value.keys() & column.gap_words
        changed[position] = with_levels(column, counts, gaps)
    return schema.with_columns(changed)


def _tags_for_forgotten(schema: Schema, census: TableSample) -> dict[int, Column]:
    vacant, kept = defaultdict(list), set()
    for position, column in enumerate(schema.made, schema.n_columns):
        if column.is_forgotten:
            vacant[column.sources[0]].append(position)
        elif column.tag is not None:
            kept.add((column.sources[0], key_of(column.tag)))
    filled = {}
    for source, positions in vacant.items():
        if census.sample.kind(source) == LISTS:
            common = common_tags(census.sample.labels(source).counts())
            tags = [tag for tag in common if (source, key_of(tag)) not in kept]
            for position, tag in zip(positions, tags, strict=False):
                filled[position] = tag_column(tag, source, schema.column(source).name)
    return filled
