"""From a census to a schema: the one place that decides how each column is read."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from clustering._core.types import Floats
from clustering._tables import dummies, levels, numbers, text, times
from clustering._tables.cells import LISTS, NESTED, TEXT
from clustering._tables.census import Census, Counts
from clustering._tables.encode import encode
from clustering._tables.headers import refuse_lost_header
from clustering._tables.margins import find_margins, may_have_units
from clustering._tables.messages import column_title, listed
from clustering._tables.names import plain_names
from clustering._tables.schema import GAP_WORDS, Column, Kind, Level, Schema

STRAY_TEXT = (
    "Text among numbers or dates was read as a gap in {}. If it means something, replace it with a "
    "value, or name the column in categorical_features."
)
UNPACK = "Nested values were set aside in {}. Unpack them into columns, or drop them."


def learn_schema(
    census: Census, names: Sequence[Any] | None, named: Collection[int] | None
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

    census: Census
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
        for position in numbers.may_be_special(sample):
            column = schema.special.get(position, Column())
            if column.kind == Kind.NUMBER:
                found, doubted = numbers.learn_numbers(
                    column, sample[:, position], self.census.n_rows
                )
                if found.kind != Kind.NUMBER or found.missing_codes:
                    changed[position] = found
                if doubted is not None:
                    self._doubt(numbers.POSSIBLE_CODE, position, f"{doubted:.15g}")
        for position in schema.positions(Kind.TIME).tolist():
            cut = times.emptiest_hour(sample[:, position])
            changed[position] = replace(schema.special[position], cut=cut)
        read = schema.with_columns(changed)
        return read if read.may_cluster.any() else schema  # A counter may be all there is.

    def make_columns(self, schema: Schema, sample: Floats) -> Schema:
        """Add the categories behind dummies, and the tags in lists."""
        is_flag = np.isin(range(schema.n_columns), schema.positions(Kind.NUMBER, Kind.BOOLEAN))
        made = dummies.categories_behind(sample, is_flag, schema)
        for position in schema.special:
            if self.census.sample.kind(position) == LISTS:
                tags = levels.common_tags(self.census.sample.labels(position).counts())
                name = schema.column(position).name
                made += [levels.tag_column(tag, position, name) for tag in tags]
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
        gaps = levels.gap_words_among(counts.of_value, GAP_WORDS)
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
        for value in levels.gap_words_among(counts, GAP_WORDS) | fringe:
            del counts[value]
        column, doubt = text.learn_writing(counts)
        if doubt:
            self._doubt(doubt, position, repr(counts.most_common(1)[0][0]))
        if column is None:
            return None
        if column.gap_words:
            self._doubt(STRAY_TEXT, position, repr(column.gap_words[0]))
        words = [str(value) for value in fringe if not text.can_parse(value, column)]
        return replace(column, gap_words=column.gap_words + tuple(sorted(words)))

    def _read_labels(self, position: int, counts: Counts, gaps: set[Level]) -> Column:
        if levels.are_delimited(counts.of_value):
            self._doubt(levels.DELIMITED, position, repr(counts.of_value.most_common(1)[0][0]))
        if levels.is_identifier(counts):
            return _set_aside("an ID or free text")
        keeps_case = levels.case_may_matter(counts.of_value.keys() - gaps)
        if keeps_case:
            self._doubt(levels.LETTER_CASE, position)
        return self._category(position, counts, not keeps_case, gaps)

    def _category(
        self, position: int, counts: Counts, ignores_case: bool, gaps: set[Level]
    ) -> Column:
        fringe = self._fringe(position, counts.of_value)
        words = tuple(sorted(map(str, fringe)))
        blank = Column(Kind.CATEGORY, ignores_case=ignores_case, gap_words=words)
        column = levels.with_levels(blank, counts, gaps | fringe)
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
