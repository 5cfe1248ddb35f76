"""From a model and a table to rules: sample, make, try on held-out rows, and count on all rows."""

from __future__ import annotations

import datetime as dt
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from clustering._base import check_integer
from clustering._core.rows import Rows, group_duplicates
from clustering._core.threads import thread_pool
from clustering._core.types import Bools, Floats, Ints
from clustering._explain.data import DURATION_UNITS, GroupedTable, LabeledTable, Result, or_one
from clustering._explain.labels import labels_or_names
from clustering._explain.rule_tree import (
    Among,
    ColumnStats,
    Condition,
    Examples,
    Range,
    Rule,
    Tree,
    find_rule,
    make_tree,
    on_the_clock,
)
from clustering._formatting import GROUPED_FROM, Printout, format_percent, listed
from clustering._tables.checks import plain_names
from clustering._tables.frames import as_sparse, column_names, take_columns
from clustering._tables.read import Reader
from clustering._tables.schema import Column, Kind, Schema

# A few dozen thresholds gain nothing from more rows than this.
SAMPLE_ROWS = 10_000
# Of a wider table's numbers, only those whose means differ most among the clusters are tried.
MAX_COLUMNS = 100
# Nobody reads the rules of more clusters, and a tree's time grows with their number.
MAX_CLUSTERS = 250


def rules(model: Any, X: Any, *, max_rules: int | None = None, sample_weight: Any = None) -> Rules:
    """Say each cluster in a few plain rules, which can also label rows in Python or in SQL.

    Parameters
    ----------
    model : fitted clusterer or array-like of shape (n_samples,)
        Any clusterer or pipeline, which is asked to predict X if it can; or the rows' labels.
    X : table of shape (n_samples, n_features)
        The rows as they are: an array, a sparse matrix, or a pandas, polars, Arrow or Dask frame
        with any categories, dates and gaps. For a pipeline it is the raw input.
    max_rules : int, default=None
        The most rules in all, and at least the number of clusters. Raise it for more fidelity.
        By default there are as few as do nearly as well as three for each cluster.
    sample_weight : array-like of shape (n_samples,), default=None
        How much each row counts, in the rules and in every share.

    Returns
    -------
    Rules
        The rules. Every row meets exactly one, and each cluster has one if X sets it apart.

    Examples
    --------
    >>> import pandas as pd
    >>> from clustering import rules
    >>> X = pd.DataFrame({"age": [21, 23, 24, 58, 61, 64] * 5, "plan": ["a", "b"] * 15})
    >>> found = rules([0, 0, 0, 1, 1, 1] * 5, X)
    >>> found.to_frame()[["cluster", "rule"]]
       cluster       rule
    0        0   age < 40
    1        1  age >= 40
    >>> found.predict(pd.DataFrame({"age": [30, 70]}))
    array([0, 1])
    """
    if max_rules is not None:
        max_rules = check_integer("max_rules", max_rules, 1)
    labeled = LabeledTable.of(model, X, "rules", sample_weight)
    return fit_rules(labeled.own_columns(), labeled.support, max_rules)


def fit_rules(groups: GroupedTable, support: Bools | None, max_rules: int | None = None) -> Rules:
    """The rules of a table that is read and labeled already, in the columns of any `support`."""
    _check_counts(len(groups.clusters), max_rules)
    candidates = _candidates(groups, support)
    sample = groups.sample(candidates, SAMPLE_ROWS)
    examples = Examples(np.asfortranarray(sample.points, float), sample.codes, sample.stands_for)
    has_gaps = groups.missing.max(axis=0) > 0
    habits = [
        ColumnStats.of(values, groups.schema.column(position), bool(has_gaps[position]))
        for values, position in zip(examples.points.T, candidates.tolist(), strict=True)
    ]
    make = partial(make_tree, habits=habits, max_rules=max_rules)
    tree, fidelity = made_and_tried(examples, make)

    # The result knows only the columns that it uses, and numbers them as their own schema does.
    used = sorted({split.condition.column for split in tree.splits.values()})
    schema, positions, places = groups.schema.narrowed(candidates[used])
    place_of = dict(zip(used, places.tolist(), strict=True))
    made = tuple(rule.renumbered(place_of) for rule in tree.rules())
    encoded = np.union1d(positions, candidates[used])
    with thread_pool():
        weights = groups.rows.map_reduce(_weigh, groups.codes, made, encoded, len(groups.clusters))

    names = [groups.schema.column(position).name for position in positions.tolist()]
    return Rules(
        clusters=groups.clusters,
        cluster_names=groups.cluster_names,
        columns=names,
        fidelity=fidelity,
        _rules=made,
        _shares=weights / weights.sum(),
        _schema=replace(schema, names=tuple(names), is_mixed=True),
        _habits={place_of[j]: habits[j] for j in used},
        _has_names=groups.schema.names is not None,
        _positions=positions,
        _n_columns=groups.schema.n_columns,
    )


def _check_counts(n_clusters: int, max_rules: int | None) -> None:
    if n_clusters > MAX_CLUSTERS:
        raise ValueError(
            f"rules takes at most {MAX_CLUSTERS} clusters, but X has rows of {n_clusters:,}. "
            "Fit fewer, or pass labels in which the small ones are merged."
        )
    if max_rules is not None and max_rules < n_clusters:
        raise ValueError(
            f"max_rules is {max_rules}, but each of the {n_clusters} clusters needs a rule. "
            f"Give at least {n_clusters}."
        )


def _candidates(groups: GroupedTable, support: Bools | None) -> Ints:
    """The encoded columns that a rule may ask about."""
    schema = groups.schema
    is_candidate = groups.known.sum(axis=0) > 0
    # A database has the dummies, and not the category behind them.
    is_candidate[[j for j in schema.positions(Kind.CATEGORY) if j >= schema.n_columns]] = False
    if support is not None:
        is_candidate &= schema.unfolded(support)

    explained = 1 - groups.within.sum(axis=0) / or_one(groups.total)
    explained[groups.total == 0] = 0
    explained[schema.positions(Kind.CATEGORY)] = 1  # The means of codes say nothing.
    candidates = np.flatnonzero(is_candidate)
    return np.sort(candidates[np.argsort(-explained[candidates], kind="stable")[:MAX_COLUMNS]])


def _weigh(block: Rows, codes: Ints, made: tuple[Rule, ...], columns: Ints, k: int) -> Any:
    """(rules, clusters): the weight of the rows that meet a rule and are in a cluster."""
    points = block.X[:, columns]
    cells = find_rule(made, points.toarray() if block.is_sparse else points) * k + codes
    return np.bincount(cells, block.weights_of(), len(made) * k).reshape(-1, k)


# --- The rules of a clustering: to read, to label rows with, and to hand to a database.


# A printout cuts a list of levels after this many. `to_frame` has them all.
MAX_PRINTED_LEVELS = 8


class RuleSummary(NamedTuple):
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
    _habits: dict[int, ColumnStats]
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
            return rows.map_concat(_labels, self._rules, self.clusters, dtype=self.clusters.dtype)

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
        from clustering._explain.sql import case_expression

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

    def _summaries(self, max_levels: int | None = MAX_PRINTED_LEVELS) -> list[RuleSummary]:
        """The rules by cluster, and the widest first."""
        lines = []
        for rule, shares in zip(self._rules, self._shares, strict=True):
            phrases = phrases_of(rule, self._schema, self._habits, max_levels)
            coverage, right = shares.sum().round(12), shares[rule.cluster]
            purity = right / shares.sum() if coverage else np.nan
            of_cluster = right / self._shares[:, rule.cluster].sum()
            lines.append(RuleSummary(rule.cluster, phrases, coverage, purity, of_cluster))
        return sorted(lines, key=lambda line: (line.cluster, -line.coverage))

    _lines = _summaries  # TEMP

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
        lines = self._summaries(max_levels=None)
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
        for line in self._summaries():
            name = "" if line.cluster == previous else self.cluster_names[line.cluster]
            cells.append(
                (name, format_percent(line.coverage), format_percent(line.purity), line.text)
            )
            previous = line.cluster
        notes = [
            "coverage: share of all rows; purity: share of those that are in the cluster",
            f"fidelity: {format_percent(self.fidelity, 1)} of held-out rows get the model's label",
            *self._notes(),
        ]
        return [Printout(["cluster", "coverage", "purity", "rule"], cells, notes, words={"rule"})]


def _labels(block: Rows, rules: tuple[Rule, ...], clusters: Any) -> Any:
    labels = clusters[[rule.cluster for rule in rules]]
    return labels[find_rule(rules, block.read())]


# --- How well rules do on rows that had no part in making them.


# On this many rows, the standard error of a fidelity of 0.95 is 0.005.
ENOUGH_ROWS = 2_000
# A table of this many rows can spare a fifth of them.
PLENTY_OF_ROWS = 9_000
N_FOLDS = 10


def made_and_tried(examples: Examples, make: Callable[[Examples], Tree]) -> tuple[Tree, float]:
    """A tree, and the share of held-out rows that get their cluster from it.

    The tree of a short table is made from all its rows. Its fidelity is that of trees which are
    made in the same way without a tenth of them, in turn.
    """
    records = _records(examples)
    folds = _folds(records, examples.codes)
    if records.max() >= PLENTY_OF_ROWS:
        is_held_out = folds >= N_FOLDS * 4 / 5
        tree, held_out = make(examples.take(~is_held_out)), examples.take(is_held_out)
        return tree, float(np.average(tree.is_right(held_out), weights=held_out.weights))

    tree = make(examples)
    is_right, is_tried = tree.is_right(examples), np.zeros(len(folds), bool)
    for fold in np.unique(folds):
        is_held_out = folds == fold
        if is_held_out.all():  # With one row in each cluster, there is nothing to learn from.
            is_right &= len(tree.leaves) == 1
        else:
            other_tree = make(examples.take(~is_held_out))
            is_right[is_held_out] = other_tree.is_right(examples.take(is_held_out))
        is_tried |= is_held_out
        if len(np.unique(records[is_tried])) >= ENOUGH_ROWS:
            break
    return tree, float(np.average(is_right[is_tried], weights=examples.weights[is_tried]))


def _folds(records: Ints, codes: Ints) -> Ints:
    """Deal each cluster's records out to the folds. A tiny cluster does not reach the last ones."""
    code_of_record = np.empty(records.max() + 1, np.intp)
    code_of_record[records] = codes
    folds = np.empty_like(code_of_record)
    rng = np.random.default_rng(0)
    for code in np.unique(codes):
        is_own = code_of_record == code
        folds[is_own] = rng.permutation(is_own.sum()) % N_FOLDS
    return folds[records]


def _records(examples: Examples) -> Ints:
    """A number for each row, shared by copies of one record: those must be held out together.

    Equal rows are no copies if their cluster could well have drawn such a row twice, as in a table
    of a few categories. New rows will then often equal old ones too.
    """
    points, codes, _ = examples
    points = np.column_stack([np.nan_to_num(points, nan=np.inf), codes])  # NaN equals nothing.
    first, groups = group_duplicates(points)
    if len(first) == len(codes):
        return groups
    sizes = np.bincount(codes)
    expected = sizes[codes].astype(float)
    for values in points.T:
        cells = np.unique(values, return_inverse=True)[1] * len(sizes) + codes
        expected *= np.bincount(cells)[cells] / sizes[codes]
    is_copy = expected < 1
    return np.unique(np.where(is_copy, groups, -1 - np.arange(len(codes))), return_inverse=True)[1]


# --- Conditions as a person writes them: `14 <= tenure < 36`, `plan in (basic, trial)`.


def phrases_of(
    rule: Rule, schema: Schema, habits: Mapping[int, ColumnStats], max_levels: int | None
) -> list[str]:
    """A rule's conditions in words, to be joined by "and"."""
    phrases = []
    for condition in rule.conditions:
        name = str(schema.column(schema.sources(condition.column)[0]).name)
        options = _options(name, condition, habits[condition.column], max_levels)
        needs_brackets = len(options) > 1 and len(rule.conditions) > 1
        phrases.append(f"({' or '.join(options)})" if needs_brackets else " or ".join(options))
    return phrases


def _options(
    name: str, condition: Condition, habits: ColumnStats, max_levels: int | None
) -> list[str]:
    """The ways to meet a condition. Where the column had gaps, those are never left unsaid."""
    if not condition.has_values:
        return [f"{name} is missing"]
    if condition.has_all_values:
        return [f"{name} is anything" if condition.takes_gaps else f"{name} is not missing"]
    if habits.column.levels:
        options = _among(name, condition, habits.column, max_levels)
    else:
        assert isinstance(condition, Range)
        options = [_range(name, condition, habits)]
    if condition.takes_gaps and habits.has_gaps:
        options.append("missing")
    return options


def written(number: float, column: Column) -> str:
    """One of a column's floats in the column's form, with every digit that it has."""
    value = column.value(number)
    if column.kind == Kind.DURATION:
        unit = next((name for name, size in DURATION_UNITS.items() if number % size == 0), "s")
        return f"{_number(number / DURATION_UNITS[unit])} {unit}"
    if isinstance(value, dt.datetime):
        clock = "" if value.time() == dt.time() else _clock(value.time())
        return f"{value.date()} {clock}".rstrip()
    if isinstance(value, dt.time):
        return _clock(value)
    if column.kind == Kind.NUMBER:
        return _number(number)
    return "a rare level" if value is None else str(value)


def _among(name: str, condition: Condition, column: Column, max_levels: int | None) -> list[str]:
    """The levels that meet a condition; or if it takes new ones, perhaps those that do not."""
    levels = np.array(column.levels, object)
    meets = condition.holds(np.arange(len(levels), dtype=float))
    takes_new = isinstance(condition, Among) and condition.is_negated
    if takes_new and not 0 < meets.sum() < (~meets).sum():
        return [_listed(name, levels[~meets], True, max_levels)]
    return [_listed(name, levels[meets], False, max_levels), *["a new level"] * takes_new]


def _listed(name: str, levels: Iterable[Any], is_negated: bool, max_levels: int | None) -> str:
    # In quotes, a level with a comma or a bracket cannot be taken for a part of the rule.
    texts = [repr(text) if set(text) & set(",()") else text for text in map(str, levels)]
    if len(texts) == 1:
        return f"{name} {'!=' if is_negated else '='} {texts[0]}"
    if max_levels and len(texts) > max_levels + 1:
        texts[max_levels:] = [f"and {len(texts) - max_levels} more"]
    return f"{name} {'not in' if is_negated else 'in'} ({', '.join(texts)})"


def _range(name: str, condition: Range, habits: ColumnStats) -> str:
    column, low, high = habits.column, condition.low, condition.high
    if column.tag is not None:
        return f"{name} {'has' if low > 0 else 'lacks'} {column.tag}"
    if habits.is_flag:
        return f"{name} = {written(float(low > 0), column)}"
    if column.kind == Kind.TIME:
        low, high = on_the_clock(condition, column.cut)
        return f"{name} from {written(low, column)} until {written(high, column)}"
    if low == -np.inf:
        return f"{name} < {written(high, column)}"
    if high == np.inf:
        return f"{name} >= {written(low, column)}"
    return f"{written(low, column)} <= {name} < {written(high, column)}"


def _number(value: float) -> str:
    if value.is_integer() and abs(value) < 1e15:
        return f"{value:,.0f}" if abs(value) >= GROUPED_FROM else f"{value + 0:.0f}"
    is_float32 = abs(value) < 1e15 and float(np.float32(value)) == value
    return str(np.float32(value) if is_float32 else value)


def _clock(time: dt.time) -> str:
    return time.isoformat("auto" if time.second or time.microsecond else "minutes")


Line = RuleSummary  # TEMP
rules_of = fit_rules  # TEMP
