"""The schema, which says how each column of a table is read, and its overview for the user.

`fit` infers the schema, and every later table is encoded through it. The *input* columns are the
caller's. The *encoded* columns are one of floats for each of those, in order, and then the
*derived* ones: the category behind each set of dummies, and a boolean for each tag.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import field, replace
from typing import Any, TypeVar

import numpy as np

from clustering._core.blocks import RowBlocks
from clustering._core.model import Record
from clustering._core.rows import Rows
from clustering._core.types import Bools, Floats, Ints
from clustering._formatting import (
    Printable,
    Printout,
    column_title,
    counted,
    format_percent,
    note_on_hidden,
)
from clustering._tables.cells import Cells, Level
from clustering._tables.columns import (
    OTHER_LEVEL,
    CategoryColumn,
    NumberColumn,
    ScalarColumn,
    SetAsideColumn,
    SourceColumn,
    TagColumn,
    TimeColumn,
)

# Profiles that release 1.1 pickled look for `Column` in this module.
from clustering._tables.columns import Column as Column
from clustering._tables.disclosure import is_disclosable, is_pseudonym, pseudonymized, revealed
from clustering._tables.text import DAY

# What people and programs write for a missing value, in lower case. Words that may be a real
# answer, such as "none" and "unknown", are not here. A real status called "missing" is lost, unless
# its column is in `categorical_features`.
NA_VALUES = (
    *("?", "??", "???", "-", "--", "---", "–", "—", ".", "..", "...", "\\n"),
    *("na", "n/a", "n.a.", "n.a", "<na>", "nan", "nat", "null", "(null)", "missing", "(blank)"),
    *("#n/a", "#null!", "#div/0!", "#value!", "#ref!", "#num!", "#name?"),
)

SomeColumn = TypeVar("SomeColumn", bound=Column)


class Schema(Record, tag="schema"):
    """How every column of a table is read."""

    # The number and the names of the input columns.
    n_columns: int
    names: tuple[Level, ...] | None = None
    # Whether missing values, and columns that are not numbers, are allowed.
    is_mixed: bool = False
    # The input columns that are not plain numbers, by position. A wide table has few, or none.
    special: dict[int, Column] = field(default_factory=dict)
    # The columns that follow the input columns. A column of lists is itself set aside for its tags.
    derived: tuple[Column, ...] = ()
    # The words that mean a missing value, in any letter case, wherever they are not a level.
    na_values: tuple[str, ...] = NA_VALUES
    # Whether the first row gave the units, and the last the totals. Such *summary rows* get a
    # weight of 0.
    has_units_row: bool = False
    has_totals_row: bool = False

    def encode(self, cells: Cells, warns: bool = True) -> Floats:
        """The (rows, n_encoded) floats of a table.

        Cells that hold their own copy are overwritten. A table of plain numbers is not copied.
        """
        columns = dict.fromkeys(cells.source_types, NumberColumn()) | self.readings
        for position, column in sorted(columns.items()):
            first = self.sources(position)[0]  # The column itself, unless it is derived.
            if any(map(is_pseudonym, column.na_values + column.levels)):
                column = revealed(column, cells.factorize(first).values)
            na_values = {*self.na_values, *map(str.casefold, column.na_values)}
            source = SourceColumn(cells, first, column_title(self.names, first), na_values, warns)
            if (floats := column.encode(source)) is not source.floats:
                if not cells.is_copy or cells.values.shape[1] < self.n_encoded:
                    values = np.empty((len(cells.values), self.n_encoded), cells.values.dtype, "F")
                    values[:, : self.n_columns] = cells.values
                    cells = replace(cells, values=values, is_copy=True)
                cells.values[:, position] = floats
        return cells.values

    @property
    def n_encoded(self) -> int:
        return self.n_columns + len(self.derived)

    @property
    def readings(self) -> dict[int, Column]:
        """The encoded columns that are not plain numbers, by position."""
        return self.special | dict(enumerate(self.derived, self.n_columns))

    def column(self, position: int) -> Column:
        """An encoded column, with its name. Without names, columns are called "x0", "x1", ..."""
        if position >= self.n_columns:
            return self.derived[position - self.n_columns]
        name = f"x{position}" if self.names is None else self.names[position]
        return replace(self.special.get(position, NumberColumn()), name=name)

    def positions(self, *classes: type[Column]) -> Ints:
        """The encoded columns that are instances of any of these classes."""
        is_wanted = np.full(self.n_encoded, issubclass(NumberColumn, classes))
        for position, column in self.readings.items():
            is_wanted[position] = isinstance(column, classes)
        return np.flatnonzero(is_wanted)

    def special_columns(self, kind: type[SomeColumn]) -> dict[int, SomeColumn]:
        """The input columns of one class, by position. Plain numbers are never among them."""
        return {j: column for j, column in self.special.items() if isinstance(column, kind)}

    def sources(self, position: int) -> tuple[int, ...]:
        """The input columns that an encoded column stands for."""
        return (position,) if position < self.n_columns else self.column(position).sources

    @property
    def n_levels(self) -> Ints:
        """For each encoded column, the number of its levels if it is a category, or else 0."""
        counts, categories = np.zeros(self.n_encoded, np.intp), self.positions(CategoryColumn)
        counts[categories] = [len(self.column(j).levels) for j in categories.tolist()]
        return counts

    @property
    def may_cluster(self) -> Bools:
        """Which encoded columns may form clusters. Dummies leave that to their category."""
        is_allowed = np.ones(self.n_encoded, bool)
        sources = [source for column in self.derived for source in column.sources]
        is_allowed[[*self.special_columns(SetAsideColumn), *sources]] = False
        return is_allowed

    def to_input_columns(self, values: Floats | Bools) -> Any:
        """From a mask or an amount for each encoded column, to one for each input column.

        The sources of a derived column are in a mask if it is, and share its amount evenly.
        """
        own = np.where(self.may_cluster, values, False)[: self.n_columns]
        for column, value in zip(self.derived, values[self.n_columns :], strict=True):
            own[list(column.sources)] += value if own.dtype == bool else value / len(column.sources)
        return own

    def to_encoded_columns(self, values: Floats | Bools) -> Any:
        """From a value for each input column, to one for each encoded column.

        A derived column gets the largest value among its sources.
        """
        of_derived = [np.fmax.reduce(values[list(column.sources)]) for column in self.derived]
        return np.append(values, np.array(of_derived, values.dtype))

    def input_centers(self, centers: Floats) -> Floats:
        """From (k, n_encoded) centers to (k, n_columns), with times back within one day."""
        own = centers[:, : self.n_columns].copy()
        own[:, self.positions(TimeColumn)] %= DAY
        return own

    def with_columns(self, changed: Mapping[int, Column]) -> Schema:
        """The schema with some encoded columns replaced."""
        inputs = {j: column for j, column in changed.items() if j < self.n_columns}
        derived = tuple(changed.get(j, old) for j, old in enumerate(self.derived, self.n_columns))
        return replace(self, special=dict(sorted((self.special | inputs).items())), derived=derived)

    def level_counts(
        self, rows: RowBlocks, codes: Any = 0, k: int = 1, *, is_weighted: bool = False
    ) -> dict[int, Floats]:
        """The (k, 1 + levels) contingency table of each column that has levels, by its position.

        `codes` puts each of the encoded rows in one of k groups. The entries are weights, or else
        numbers of rows of positive weight. The first column of a table is that of OTHER_LEVEL.
        """
        widths = {j: 1 + len(c.levels) for j, c in self.readings.items() if c.levels}
        if not widths:
            return {}
        counts = rows.map_reduce(_count_levels, codes, k, widths, is_weighted)
        return dict(zip(widths, np.hsplit(counts, np.cumsum([*widths.values()])), strict=False))

    def pseudonymized(self, rows: RowBlocks, codes: Any = 0, k: int = 1) -> Schema:
        """The schema with a pseudonym for each text that may not be disclosed. It reads the same.

        The arguments are those of `level_counts`.
        """
        counts = self.level_counts(rows, codes, k)
        is_kept = {j: is_disclosable(self.column(j), counts[j][:, 1:]) for j in counts}
        changed = {j: pseudonymized(c, is_kept.get(j, ())) for j, c in self.readings.items()}
        return self.with_columns(changed)

    def redacted(self, is_needed: Bools) -> Schema:
        """The schema without the caller's text from the encoded columns that are not needed."""
        bare: dict[int, Any] = {j: each for j, each in self.readings.items() if not is_needed[j]}
        for j, column in bare.items():
            if isinstance(column, TagColumn):  # Its name quotes the tag too.
                bare[j] = replace(column, name=self.column(column.sources[0]).name, tag=None)
            elif type(column) is CategoryColumn:  # The levels of dummies are only names of columns.
                bare[j] = replace(column, levels=(), spellings={}, na_values=(), is_redacted=True)
            elif isinstance(column, ScalarColumn) and column.na_values:
                bare[j] = replace(column, na_values=(), ignores_strays=True)
        return self.with_columns(bare)

    def subset(self, wanted: Ints) -> tuple[Schema, Ints, Ints]:
        """A schema for only those input columns that the `wanted` encoded columns need.

        Also returns the positions of those input columns here, and of the wanted columns there.
        """
        needed = sorted({source for j in wanted.tolist() for source in self.sources(j)})
        wanted_derived = sorted({j for j in wanted.tolist() if j >= self.n_columns})
        new_position = {j: new for new, j in enumerate(needed + wanted_derived)}
        names = self.names and tuple(self.names[j] for j in needed)
        special = {new_position[j]: self.special[j] for j in needed if j in self.special}
        derived: list[Any] = [self.column(j) for j in wanted_derived]
        derived = [replace(c, sources=tuple(map(new_position.get, c.sources))) for c in derived]
        schema = Schema(len(needed), names, self.is_mixed, special, tuple(derived), self.na_values)
        positions = [new_position[j] for j in wanted.tolist()]
        return schema, np.array(needed, np.intp), np.array(positions, np.intp)


def _count_levels(block: Rows, codes: Any, k: int, widths: dict[int, int], weighs: bool) -> Floats:
    """The contingency tables of `Schema.level_counts`, side by side."""
    tables, weights = [], block.weights_of() if weighs else np.sign(block.weights_of())
    for position, width in widths.items():
        cells = codes * width + block.X[:, position].astype(float) - OTHER_LEVEL
        bins = np.nan_to_num(cells, nan=k * width).astype(np.intp)  # The last bin is dropped.
        tables.append(np.bincount(bins, weights, k * width + 1)[:-1].reshape(k, width))
    return np.hstack(tables)


# --- The overview that `IHSK.columns_` shows ---

# A printout stops after this many columns, which fill a screen. `to_frame` has them all.
MAX_LISTED_COLUMNS = 60


class ColumnOverview(Printable, Record, tag="overview", repr=False):
    """How each input column was read and used. It quotes no level, because it is pickled."""

    names: tuple[Level, ...] | None
    # NaN where the share is not known.
    missing_shares: Floats
    # By position. A column that is in none of these is plain numbers, and is not selected.
    kinds: dict[int, str]
    uses: dict[int, str]
    remarks: dict[int, str]
    notes: tuple[str, ...]

    @classmethod
    def of(
        cls,
        schema: Schema,
        support: Bools,
        redundant_with: Ints,
        missing_shares: Floats,
        summary_rows: tuple[int, ...] = (),
    ) -> ColumnOverview:
        """The arrays are by encoded column. One that is not redundant has its own position."""
        kinds = {j: column.kind for j, column in schema.special.items()}
        remarks = {j: "; ".join(column.remarks()) for j, column in schema.special.items()}
        shares = missing_shares[: schema.n_columns].copy()
        aside = schema.special_columns(SetAsideColumn)
        # Such a column is encoded as NaN, whatever it holds.
        shares[[j for j in aside if aside[j].reason not in ("", "empty")]] = np.nan
        for position, column in enumerate(schema.derived, schema.n_columns):
            if column.tag is None:  # It is the category behind some dummies.
                remark = f"one of {counted(len(column.levels), 'level')} of {column.name}"
                kinds |= dict.fromkeys(column.sources, "dummy")
                remarks |= dict.fromkeys(column.sources, remark)
            else:
                (j,) = column.sources
                of_tags = support[[i for i, each in schema.readings.items() if j in each.sources]]
                remarks[j] = f"{counted(len(of_tags), 'common tag')}, {of_tags.sum()} selected"
                kinds[j], shares[j] = "tags", missing_shares[position]
        uses = {j: kind for j, kind in kinds.items() if kind == SetAsideColumn.kind}
        for position in np.flatnonzero(redundant_with != np.arange(schema.n_encoded)).tolist():
            original = schema.column(int(redundant_with[position]))
            if schema.may_cluster[position] and schema.column(position).tag is None:
                name = original.name if original.tag is None else "a tag"
                uses |= dict.fromkeys(schema.sources(position), f"redundant with {name}")
        for position in np.flatnonzero(schema.to_input_columns(support)).tolist():
            uses[position] = f"selected, {uses[position]}" if position in uses else "selected"
        left_out = ["last row (totals)" if row else "first row (units)" for row in summary_rows]
        notes = tuple(f"the {row} was left out of the fit" for row in left_out)
        return cls(schema.names, shares, kinds, uses, remarks, notes)

    def _frame_columns(self) -> dict[str, Any]:
        positions = range(len(self.missing_shares))
        return {
            "column": list(self.names or (f"x{j}" for j in positions)),
            "read_as": [self.kinds.get(j, NumberColumn.kind) for j in positions],
            "gaps": self.missing_shares,
            "use": [self.uses.get(j, "not selected") for j in positions],
            "remarks": [self.remarks.get(j, "") for j in positions],
        }

    def _printouts(self) -> list[Printout]:
        columns = self._frame_columns() | {"gaps": map(format_percent, self.missing_shares)}
        lines = [list(map(str, line)) for line in zip(*columns.values(), strict=True)]
        notes = [*self.notes, *note_on_hidden(len(lines), MAX_LISTED_COLUMNS, "column")]
        # The columns of which there is something to say are the last to be hidden.
        ranked = sorted(range(len(lines)), key=lambda j: (j not in self.uses, not lines[j][-1]))
        lines = [lines[j] for j in sorted(ranked[:MAX_LISTED_COLUMNS])]
        headings = ["column", "read as", "missing", "use", "remarks"]
        return [Printout(headings, lines, notes, words=set(headings) - {"missing"})]
