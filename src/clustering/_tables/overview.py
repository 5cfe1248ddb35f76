"""Every decision about a table's columns, as `IHSK.columns_` shows them."""

import datetime as dt
from dataclasses import dataclass
from typing import Any

import numpy as np

from clustering._core.model import Record
from clustering._core.types import Bools, Floats, Ints
from clustering._printing.numbers import percent
from clustering._printing.printout import Printable, Printout
from clustering._tables.messages import counted, listed
from clustering._tables.schema import Column, Kind, Level, Schema

# A printout stops after this many columns. `to_frame` has them all.
MAX_LISTED_COLUMNS = 60
SELECTED, NOT_SELECTED, SET_ASIDE = "selected", "not selected", "set aside"


@dataclass(frozen=True, eq=False, repr=False)
class Overview(Printable, Record, tag="overview"):
    """A line for each of the caller's columns. It quotes no level, as it is pickled."""

    names: tuple[Level, ...] | None
    # NaN where that is not known.
    gap_shares: Floats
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
        restates: Ints,
        gap_shares: Floats,
        left_out: tuple[int, ...] = (),
    ) -> "Overview":
        """The arrays are by encoded column. One that restates no other has its own position."""
        kinds = {j: column.kind for j, column in schema.special.items()}
        remarks = {j: "; ".join(_what_was_done(column)) for j, column in schema.special.items()}
        shares = gap_shares[: schema.n_columns].copy()
        unread = [j for j, c in schema.special.items() if c.reason and c.reason != "empty"]
        shares[unread] = np.nan
        uses = dict.fromkeys(schema.positions(Kind.SET_ASIDE).tolist(), SET_ASIDE)
        for position, column in enumerate(schema.made, schema.n_columns):
            for source in column.sources:
                kinds[source], remarks[source] = _as_a_source(column, schema, support)
                uses.pop(source, None)
            if column.tag is not None:
                shares[column.sources[0]] = gap_shares[position]
        for position in np.flatnonzero(restates != np.arange(len(restates))).tolist():
            original = schema.column(int(restates[position]))
            if schema.may_cluster[position] and schema.column(position).tag is None:
                name = original.name if original.tag is None else "a tag"
                uses |= dict.fromkeys(schema.sources(position), f"restates {name}")
        for position in np.flatnonzero(schema.folded(support)).tolist():
            uses[position] = f"{SELECTED}, {uses[position]}" if position in uses else SELECTED
        notes = tuple(
            f"the {'last row (totals)' if row else 'first row (units)'} was left out of the fit"
            for row in left_out
        )
        return cls(schema.names, shares, kinds, uses, remarks, notes)

    def _frame_columns(self) -> dict[str, Any]:
        positions = range(len(self.gap_shares))
        return {
            "column": list(self.names or (f"x{j}" for j in positions)),
            "read_as": [self.kinds.get(j, Kind.NUMBER) for j in positions],
            "gaps": self.gap_shares,
            "use": [self.uses.get(j, NOT_SELECTED) for j in positions],
            "remarks": [self.remarks.get(j, "") for j in positions],
        }

    def _printouts(self) -> list[Printout]:
        lines = [
            [str(name), kind, percent(share), use, remarks]
            for name, kind, share, use, remarks in zip(*self._frame_columns().values(), strict=True)
        ]
        notes = list(self.notes)
        if len(lines) > MAX_LISTED_COLUMNS:
            # Columns of which there is something to say go first for a place.
            ranked = sorted(range(len(lines)), key=lambda j: (j not in self.uses, not lines[j][-1]))
            n_hidden = len(lines) - MAX_LISTED_COLUMNS
            notes.append(f"see to_frame() for {counted(n_hidden, 'more column')}")
            lines = [lines[j] for j in sorted(ranked[:MAX_LISTED_COLUMNS])]
        headings = ["column", "read as", "gaps", "use", "remarks"]
        return [Printout(headings, lines, notes, words=set(headings) - {"gaps"})]


def _what_was_done(column: Column) -> list[str]:
    remarks = [column.reason] if column.reason else []
    if column.levels:
        remarks.append(counted(len(column.levels), "level"))
    if column.spellings:
        remarks.append(f"{counted(len(column.spellings), 'other spelling')} merged")
    if column.is_parsed or column.date_format:
        source = "text" if column.is_parsed else "whole numbers"
        writing = f" as {column.date_format}" if column.date_format else ""
        remarks.append(f"from {source}{writing}{column.unit and f' in {column.unit}'}")
    if column.decimal == ",":
        remarks.append("decimal comma")
    if column.missing_codes:
        remarks.append(f"gaps for {listed([f'{code:.15g}' for code in column.missing_codes])}")
    if column.is_parsed and column.gap_words:
        remarks.append(f"gaps for {counted(len(column.gap_words), 'word')}")
    if column.zone:
        remarks.append(f"time zone {column.zone}")
    if column.cut:
        remarks.append(f"the day begins at {dt.time(int(column.cut) // 3_600):%H:%M}")
    return remarks


def _as_a_source(made: Column, schema: Schema, support: Bools) -> tuple[str, str]:
    """The kind and the remark of a column that another is made from."""
    if made.tag is None:
        return "dummy", f"one of {counted(len(made.levels), 'level')} of {made.name}"
    is_own = np.array([column.sources == made.sources for column in schema.made])
    n_selected = support[schema.n_columns :][is_own].sum()
    return "tags", f"{counted(int(is_own.sum()), 'common tag')}, {n_selected} selected"
