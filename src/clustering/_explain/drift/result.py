"""What `drift` found, for a program and for a reader."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from clustering._core.model import Record
from clustering._core.types import Bools, Floats
from clustering._explain.drift.moves import Move
from clustering._explain.formats import in_form
from clustering._explain.labels import labels_or_names
from clustering._explain.result import Result
from clustering._printing.numbers import digits_to_tell_apart, percent
from clustering._printing.printout import MAX_LISTED_CLUSTERS, Printout, note_on_hidden_clusters
from clustering._tables.messages import counted, listed
from clustering._tables.schema import Column, Kind

MAX_PRINTED_COLUMNS = 10
MAX_PRINTED_MOVES = 4
MISFITS = "fit no cluster"


@dataclass(frozen=True, eq=False)
class MovedColumn(Record, tag="moved column"):
    """A column's name in X, how it was read, and its moves."""

    name: Any
    reading: Column
    moves: tuple[Move, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Drift(Result):
    """What changed between two tables, as one segmentation sees them.

    `drift` makes these. One prints as a verdict and two tables. `to_frame` has a row for each
    cluster's share, one for the share of rows that fit no cluster, and one for each move of a
    column, in all rows (where `cluster` is None) or within a cluster.

    Attributes
    ----------
    changed : bool
        Whether a cluster grew or shrank, more rows fit no cluster, or a column moved: beyond
        chance, and by enough to matter.
    shares : ndarray of shape (2, n_clusters)
        Each cluster's share of the rows, before and after.
    columns : list
        The names of the columns that moved, most first. New gaps and new levels are moves too.
    clusters : ndarray of shape (n_clusters,)
        The labels, rising.
    cluster_names : list of str
        The model's names for them, or else the labels as text.
    """

    clusters: Any
    cluster_names: list[str]
    shares: Floats
    _n_rows: tuple[int, int]
    _is_resized: Bools
    # The share of the rows that fit no cluster, before and after.
    _misfits: Floats
    _has_more_misfits: bool
    _moved: tuple[MovedColumn, ...]
    # The names of the columns that only show that time has passed.
    _clocks: tuple[Any, ...]

    @property
    def changed(self) -> bool:
        return bool(self._is_resized.any() or self._has_more_misfits or self._moved)

    @property
    def columns(self) -> list[Any]:
        return list(dict.fromkeys(column.name for column in self._moved))

    def _frame_columns(self) -> dict[str, Any]:
        clusters = labels_or_names(self.clusters, self.cluster_names).tolist()
        by_cluster = zip(clusters, *self.shares, self._is_resized, strict=True)
        rows = [(cluster, None, "share", *rest) for cluster, *rest in by_cluster]
        rows.append((None, None, MISFITS, *self._misfits, self._has_more_misfits))
        for column in self._moved:
            for move in column.moves:
                cluster = None if move.cluster is None else clusters[move.cluster]
                values = map(_form_of(move, column.reading).value, (move.before, move.after))
                rows.append((cluster, column.name, move.measure, *values, True))
        headings = "cluster", "column", "measure", "before", "after", "changed"
        table: dict[str, Any] = dict(zip(headings, map(list, zip(*rows, strict=True)), strict=True))
        return table | {"cluster": np.array(table["cluster"], object)}

    def _printouts(self) -> list[Printout]:
        return [self._of_clusters(), self._of_columns()] if self._moved else [self._of_clusters()]

    def _verdict(self) -> str:
        if not self.changed:
            return "Nothing has changed, beyond chance, by enough to matter."
        findings = {
            f"{counted(self._is_resized.sum(), 'cluster')} grew or shrank": self._is_resized.any(),
            "more rows fit no cluster": self._has_more_misfits,
            f"{counted(len(self.columns), 'column')} moved": self._moved,
        }
        return f"Changed: {'; '.join(text for text, holds in findings.items() if holds)}."

    def _of_clusters(self) -> Printout:
        lines = [
            (name, percent(before), percent(after), _trend(before, after) if is_resized else "")
            for name, before, after, is_resized in zip(
                self.cluster_names, *self.shares, self._is_resized, strict=True
            )
        ][:MAX_LISTED_CLUSTERS]
        trend = "grew" if self._has_more_misfits else ""
        lines.append((MISFITS, percent(self._misfits[0]), percent(self._misfits[1]), trend))
        notes = [
            "shares of {:,} rows before, and of {:,} after".format(*self._n_rows),
            f"{MISFITS}: far from the cluster that they were given, in some column",
            *note_on_hidden_clusters(len(self.clusters)),
        ]
        if self._clocks:
            notes.append(
                f"not compared, as they only ran on: {listed(list(map(str, self._clocks)))}"
            )
        return Printout(["cluster", "before", "after", ""], lines, notes, {""}, self._verdict())

    def _of_columns(self) -> Printout:
        lines = []
        for column in self._moved[:MAX_PRINTED_COLUMNS]:
            for place, move in enumerate(self._worth_printing(column.moves)):
                where = "all rows"
                if move.cluster is not None:
                    where = f"cluster {self.cluster_names[move.cluster]}"
                name = "" if place else str(column.name)
                lines.append((name, where, move.measure, *_as_text(move, column.reading)))
        n_hidden = len(self._moved) - MAX_PRINTED_COLUMNS
        notes = [f"see to_frame() for {counted(n_hidden, 'more column')}"] if n_hidden > 0 else []
        headings = ["column", "in", "what", "before", "after"]
        return Printout(headings, lines, notes, words=headings[:3])

    def _worth_printing(self, moves: tuple[Move, ...]) -> list[Move]:
        """The largest moves. One that most clusters share with the whole table is said once."""
        overall = [move for move in moves if move.cluster is None]
        within = [move for move in moves if move.cluster is not None]
        if overall and 2 * len({move.cluster for move in within}) > len(self.clusters):
            within = []
        by_effect = [sorted(part, key=lambda move: -move.effect) for part in (overall, within)]
        return [*by_effect[0], *by_effect[1]][:MAX_PRINTED_MOVES]


def _trend(before: float, after: float) -> str:
    return "grew" if after > before else "shrank"


def _form_of(move: Move, column: Column) -> Column:
    """How to read a move's floats. A spread of dates is a duration, and a mean rank no level."""
    if move.is_share or (column.kind == Kind.ORDERED and move.measure != "median"):
        return Column()
    is_span = move.measure == "spread" and column.kind in (Kind.DATE, Kind.TIME)
    return Column(Kind.DURATION) if is_span else column


def _as_text(move: Move, column: Column) -> list[str]:
    values, form = (move.before, move.after), _form_of(move, column)
    if move.is_share:
        return [percent(value) for value in values]
    if form.kind == Kind.ORDERED:
        return [str(form.value(value)) for value in values]
    change, digits = abs(move.after - move.before), digits_to_tell_apart(*values)
    return [in_form(value, form, change, digits) for value in values]
