"""The rules of a clustering: to read, to label rows with, and to hand to a database."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from clustering._core.rows import Rows
from clustering._core.threads import thread_pool
from clustering._core.types import Floats, Ints
from clustering._explain.labels import labels_or_names
from clustering._explain.result import Result
from clustering._explain.rules.conditions import Rule, find_rule
from clustering._explain.rules.habits import Habits
from clustering._explain.rules.wording import phrases_of, written
from clustering._printing.numbers import percent
from clustering._printing.printout import Printout
from clustering._tables.frames import as_sparse, column_names, take_columns
from clustering._tables.messages import listed
from clustering._tables.names import plain_names
from clustering._tables.read import Reader
from clustering._tables.schema import Column, Kind, Schema

# A printout cuts a list of levels after this many. `to_frame` has them all.
MAX_PRINTED_LEVELS = 8


class Line(NamedTuple):
    """One rule in words. `cluster` is a position among the clusters."""

    cluster: int
    # Each in brackets if it has an "or", and others stand beside it.
    conditions: list[str]
    coverage: float
    purity: float
    share_of_cluster: float

    @property
    def text(self) -> str:
        return " and ".join(self.conditions) or "every row"


@dataclass(frozen=True, eq=False, repr=False)
class Rules(Result):
    """A few rules that label rows nearly as a model does. Every row meets exactly one.

    `rules` makes these. They print as a table, which `to_frame` returns for pandas. It has each
    rule's `coverage` (its share of all rows), `purity` (the share of those that the model puts in
    its cluster) and `share_of_cluster` (the share of that cluster's rows that it covers).

    Attributes
    ----------
    clusters : ndarray of shape (n_clusters,)
        The labels, rising.
    cluster_names : list of str
        The model's names for them, or else the labels as text.
    columns : list
        The names of the columns that the rules use; "x0", "x1", ... if X had none.
    fidelity : float
        The share of rows, held out from making the rules, that get the model's label.
    """

    clusters: Any
    cluster_names: list[str]
    columns: list[Any]
    fidelity: float
    _rules: tuple[Rule, ...]
    # (rules, clusters): the share of the table's weight that meets a rule and is in a cluster.
    _shares: Floats
    # How those columns are read, and what they were like.
    _schema: Schema
    _habits: dict[int, Habits]
    # Whether X had names, where those columns were in it, and its width.
    _has_names: bool
    _positions: Ints
    _n_columns: int

    def predict(self, X: Any) -> Any:
        """Label each row by the rule that it meets.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            A frame needs only `columns`, in any order. An array needs all that the model saw.
            Gaps and new levels are welcome.

        Returns
        -------
        ndarray of shape (n_samples,)
            The labels; a lazy array if X is Dask's.
        """
        needed, schema = self._needed_columns(X), self._schema
        if not self.columns:  # Any one column will tell the number of rows.
            schema = Schema(1, is_mixed=True, special={0: Column(Kind.SET_ASIDE)})
        reader = Reader("Rules.predict", takes_sparse=True, warns=False)
        rows = reader.read(needed, schema=schema, lazy=True).rows
        with thread_pool():
            return rows.join(_labels, self._rules, self.clusters, dtype=self.clusters.dtype)

    def to_sql(self, dialect: str | None = None) -> str:
        """Return a CASE expression that labels the raw table as `predict` does.

        Parameters
        ----------
        dialect : str, default=None
            A dialect of sqlglot, such as "sqlite", "duckdb", "postgres" or "bigquery". Name your
            database's: they differ in quotes, dates and casts. None is sqlglot's generic SQL.

        Returns
        -------
        str
            An expression for the cluster's number, as in ``SELECT *, <it> AS cluster FROM t``.

        Raises
        ------
        ValueError
            If the database could not read some column as `predict` does. The message names it.
        """
        from clustering._explain.rules.sql.case import case_expression

        return case_expression(self._rules, self.clusters.tolist(), self._schema, dialect)

    def _needed_columns(self, X: Any) -> Any:
        names = plain_names(column_names(X))
        if names is not None and (self._has_names or set(self.columns) <= set(names)):
            absent = [repr(name) for name in self.columns if name not in names]
            if absent:
                raise ValueError(f"X lacks columns that the rules use: {listed(absent)}. Add them.")
            positions = [names.index(name) for name in self.columns]
        else:
            shape = X.shape if hasattr(X, "shape") else np.asarray(X, object).shape
            if len(shape) != 2 or shape[1] != self._n_columns:
                raise ValueError(
                    f"X has the shape {shape}, but the rules were made from {self._n_columns} "
                    "columns. Give rows of them all: without names, they are found by position."
                )
            positions = self._positions.tolist()
        table = X if as_sparse(X, False) is None else X.tocsr()
        return take_columns(table, np.array(positions or [0]))

    def _lines(self, max_levels: int | None = MAX_PRINTED_LEVELS) -> list[Line]:
        """The rules by cluster, and the widest first."""
        lines = []
        for rule, shares in zip(self._rules, self._shares, strict=True):
            phrases = phrases_of(rule, self._schema, self._habits, max_levels)
            coverage, right = shares.sum().round(12), shares[rule.cluster]
            purity = right / shares.sum() if coverage else np.nan
            of_cluster = right / self._shares[:, rule.cluster].sum()
            lines.append(Line(rule.cluster, phrases, coverage, purity, of_cluster))
        return sorted(lines, key=lambda line: (line.cluster, -line.coverage))

    def _notes(self) -> list[str]:
        """What a reader must know beside the rules' own words."""
        typical = [
            f"{each.column.name} = {written(each.typical, each.column)}"
            for each in self._habits.values()
            if not each.has_gaps
        ]
        columns = [each.column for each in self._habits.values()]
        zones = [f"{column.name} ({column.zone})" for column in columns if column.zone]
        ruled = {rule.cluster for rule in self._rules}
        unruled = [name for j, name in enumerate(self.cluster_names) if j not in ruled]
        notes = {
            "a missing value counts as": typical,
            "time zones": zones,
            "no rule, as these columns do not set its rows apart": unruled,
        }
        return [f"{note}: {', '.join(items)}" for note, items in notes.items() if items]

    def _frame_columns(self) -> dict[str, Any]:
        lines = self._lines(max_levels=None)
        clusters = labels_or_names(self.clusters, self.cluster_names)
        return {
            "cluster": clusters[[line.cluster for line in lines]],
            "rule": [line.text for line in lines],
            "coverage": [line.coverage for line in lines],
            "purity": [line.purity for line in lines],
            "share_of_cluster": [line.share_of_cluster for line in lines],
        }

    def _printouts(self) -> list[Printout]:
        cells, previous = [], None
        for line in self._lines():
            name = "" if line.cluster == previous else self.cluster_names[line.cluster]
            cells.append((name, percent(line.coverage), percent(line.purity), line.text))
            previous = line.cluster
        notes = [
            "coverage: share of all rows; purity: share of those that are in the cluster",
            f"fidelity: {percent(self.fidelity, 1)} of held-out rows get the model's label",
            *self._notes(),
        ]
        return [Printout(["cluster", "coverage", "purity", "rule"], cells, notes, words={"rule"})]


def _labels(block: Rows, rules: tuple[Rule, ...], clusters: Any) -> Any:
    labels = clusters[[rule.cluster for rule in rules]]
    return labels[find_rule(rules, block.read())]
