"""Rules for a clustering: the leaves of a surrogate decision tree, to read, to apply and to export.

1. Choose the candidate columns, and draw a sample that is stratified by cluster.
2. Fit the surrogate tree (`rule_tree`), each of whose leaves is a rule.
3. Estimate its *fidelity*, the share of new rows that it labels as the model does, on a holdout set
   or by cross-validation.
4. Count the rows of each rule and cluster in the whole table, for the rules' coverage and purity.

A cluster's *code* is its position among the sorted labels.
"""

from __future__ import annotations

import datetime as dt
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from clustering._base import NONE, ParameterError, integer_from
from clustering._core.rows import Rows, group_duplicates
from clustering._core.stats import correlation_ratio
from clustering._core.threads import thread_pool
from clustering._core.types import ALL, Bools, Floats, Index, Ints
from clustering._explain.data import (
    GroupedTable,
    LabeledTable,
    PublicResult,
    RowSample,
    one_if_zero,
)
from clustering._explain.labels import count_cells, labels_or_names
from clustering._explain.rule_tree import (
    ColumnStats,
    Condition,
    LevelSubset,
    Range,
    Rule,
    Tree,
    as_printed,
    fit_surrogate_tree,
)
from clustering._formatting import GROUPED_FROM, Printout, check_limit, format_percent, listed
from clustering._tables.columns import (
    DURATION_UNITS,
    CategoryColumn,
    Column,
    DateColumn,
    DummyCategoryColumn,
    NumberColumn,
    SetAsideColumn,
    TimeColumn,
)
from clustering._tables.disclosure import is_withheld, note_on_withheld
from clustering._tables.frames import columns_by_name, positions_by_name, take_columns
from clustering._tables.read import Reader
from clustering._tables.schema import Schema
from clustering._tables.text import DAY

# These three are resource limits. A few dozen thresholds gain nothing from more rows than this.
SAMPLE_ROWS = 10_000
# Of a wider table's numbers, only those whose means differ most among the clusters are tried.
MAX_COLUMNS = 100
# Nobody reads the rules of more clusters, and a tree's time grows with their number.
MAX_CLUSTERS = 250


def rules(model: Any, X: Any, *, max_rules: int | None = None, sample_weight: Any = None) -> Rules:
    """Describe each cluster by a few if-then rules, which can also label rows in Python or in SQL.

    The rules are the leaves of a surrogate decision tree: a small tree that is trained to predict
    the model's labels.

    Parameters
    ----------
    model : fitted clusterer or array-like of shape (n_samples,)
        Any clusterer or pipeline, or else the labels of the rows of X. A model's labels come from
        its `predict`, or from its `labels_` if it cannot predict.
    X : table of shape (n_samples, n_features)
        An array, a sparse matrix, or a pandas, polars, Arrow or Dask frame. It may have categories,
        dates and missing values. For a pipeline, pass the input of its first step.
    max_rules : int, default=None
        The maximum number of rules over all clusters. Set it to the number of clusters for one
        rule each, or raise it to 5 or 10 times that if the fidelity is too low. None allows three
        rules per cluster, and drops those that add little fidelity.
    sample_weight : array-like of shape (n_samples,), default=None
        The weight of each row, in fitting the rules and in their coverage, purity and fidelity.

    Returns
    -------
    Rules
        The rules. Every row meets exactly one. Each cluster has at least one, unless no column of X
        distinguishes it.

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
    max_rules = (integer_from(1) | NONE).check("max_rules", max_rules)
    labeled = LabeledTable.of(model, X, "rules", sample_weight)
    return fit_rules(labeled.input_columns(), labeled.support, max_rules)


def fit_rules(table: GroupedTable, support: Bools | None, max_rules: int | None = None) -> Rules:
    """Return the rules of a labeled table. `support` masks the input columns that they may use."""
    k = len(table.clusters)
    cure = "Fit fewer clusters, or pass labels in which the small ones are merged."
    check_limit("For rules, the number of clusters", k, MAX_CLUSTERS, cure)
    if max_rules is not None and max_rules < k:
        raise ParameterError("max_rules", max_rules, f"at least {k}, as each cluster needs a rule")
    candidates = _candidate_columns(table, support)
    data, has_missing = table.sample(candidates, SAMPLE_ROWS), table.missing.max(axis=0) > 0
    columns = map(table.schema.column, candidates.tolist())
    stats = list(map(ColumnStats.from_sample, data.X.T, columns, has_missing[candidates].tolist()))
    fit = partial(fit_surrogate_tree, columns=stats, max_rules=max_rules)
    tree, fidelity = _fit_and_validate(fit, data)

    # The result knows only the columns that it uses, and numbers them as their own schema does.
    used = sorted({split.condition.column for split in tree.splits.values()})
    schema, input_positions, new_positions = table.schema.subset(candidates[used])
    new_position = dict(zip(used, new_positions.tolist(), strict=True))
    leaf_rules = tuple(tree.rules(new_position))
    encoded = np.union1d(input_positions, candidates[used])
    with thread_pool():
        weights = table.rows.map_reduce(_cross_tabulate, table.codes, leaf_rules, encoded, k)

    names = [table.schema.column(position).name for position in input_positions.tolist()]
    withheld = [j for j, column in table.schema.special.items() if is_withheld(column)]
    return Rules(
        clusters=table.clusters,
        cluster_names=table.cluster_names,
        columns=names,
        fidelity=fidelity,
        _rules=leaf_rules,
        _shares=weights / weights.sum(),
        _schema=replace(schema, names=tuple(names), is_mixed=True),
        _column_stats={new_position[j]: stats[j] for j in used},
        _has_names=table.schema.names is not None,
        _positions=input_positions,
        _n_columns=table.schema.n_columns,
        _withheld=tuple(str(table.schema.column(j).name) for j in withheld),
    )


def _candidate_columns(table: GroupedTable, support: Bools | None) -> Ints:
    """The encoded columns that a rule may test.

    Past MAX_COLUMNS, those of the highest correlation ratio are kept.
    """
    schema = table.schema
    is_candidate = table.observed.sum(axis=0) > 0
    # A database has the dummies, and not the category behind them.
    is_candidate[schema.positions(DummyCategoryColumn)] = False
    if support is not None:
        is_candidate &= schema.to_encoded_columns(support)

    variances = table.total_ss / one_if_zero(table.observed.sum(axis=0))
    explained = correlation_ratio(table.observed, table.observed * table.centered_means, variances)
    explained[schema.positions(CategoryColumn)] = 1  # The means of codes say nothing.
    candidates = np.flatnonzero(is_candidate)
    return np.sort(candidates[np.argsort(-explained[candidates], kind="stable")[:MAX_COLUMNS]])


def _cross_tabulate(block: Rows, codes: Ints, rules: Sequence[Rule], columns: Ints, k: int) -> Any:
    """(rules, k): the weight of the block's rows that meet each rule and are in each cluster."""
    matches = _apply_rules(block, columns, rules, np.arange(len(rules)))
    return count_cells((matches, codes), (len(rules), k), block.weights_of())


def _apply_rules(block: Rows, columns: Index, rules: Sequence[Rule], outputs: Any) -> Any:
    """For each row, the output of the one rule that it meets. The rules are on these columns."""
    X = block.X[:, columns].toarray() if block.is_sparse else block.X[:, columns]
    X = np.asfortranarray(X, float)  # In float32, a threshold would be rounded too.
    matches = np.zeros(len(X), np.intp)
    for position, rule in enumerate(rules):
        meets = np.ones(len(X), bool)
        for condition in rule.conditions:
            meets &= condition.holds(X[:, condition.column])
        matches[meets] = position
    return outputs[matches]


# --- Fidelity ---

# A table of this many records can spare a fifth of them as a holdout set. A heuristic.
MIN_RECORDS_FOR_HOLDOUT = 9_000
# The usual number for cross-validation.
N_FOLDS = 10
# Derived: on this many records, the standard error of a fidelity of 0.95 is 0.005.
ENOUGH_TEST_RECORDS = 2_000


def _fit_and_validate(fit: Callable[[RowSample], Tree], data: RowSample) -> tuple[Tree, float]:
    """Return a tree, and its fidelity on rows that took no part in fitting it.

    A long table is split into a training set and a holdout set. The tree of a short one is fitted
    to all rows, and its fidelity comes from cross-validation, on only as many folds as hold enough
    records. The folds are stratified by cluster, and grouped by record.
    """
    records = _record_ids(data)
    folds = _stratified_folds(records, data.codes)
    if not folds.any():  # Each cluster has one record, so a held-out row's cluster is unknown.
        return fit(data), float(len(set(data.codes)) == 1)
    has_holdout = records.max() >= MIN_RECORDS_FOR_HOLDOUT
    n_folds = math.ceil(N_FOLDS * ENOUGH_TEST_RECORDS / (records.max() + 1))
    cv_tests = [folds == fold for fold in np.unique(folds)[:n_folds]]
    tests = [folds >= N_FOLDS * 4 / 5] if has_holdout else cv_tests
    is_correct = np.zeros(len(folds), bool)
    for is_test in tests:
        tree = fit(data.take(~is_test))
        is_correct[is_test] = tree.is_correct(data, np.flatnonzero(is_test), tree.root)
    fidelity = np.average(is_correct, weights=data.weights * np.any(tests, axis=0))
    return tree if has_holdout else fit(data), float(fidelity)


def _record_ids(data: RowSample) -> Ints:
    """Number the rows so that copies of one record share a number, and are held out together.

    Otherwise a copy would leak into the training set. But equal rows are no copies if their cluster
    could well have drawn such a row twice, as in a table of a few categories: new rows will then
    often equal old ones too. They count as copies if their expected number is below 1, were the
    columns independent within the cluster: (its rows) · Πⱼ P(value in column j | cluster).
    """
    codes = data.codes
    X = np.column_stack([np.nan_to_num(data.X, nan=np.inf), codes])  # NaN equals nothing.
    first, groups = group_duplicates(X)
    if len(first) == len(codes):
        return groups
    sizes = np.bincount(codes)
    expected = sizes[codes].astype(float)
    for values in X.T:
        cells = np.unique(values, return_inverse=True)[1] * len(sizes) + codes
        expected *= np.bincount(cells)[cells] / sizes[codes]
    is_copy = expected < 1
    return np.unique(np.where(is_copy, groups, -1 - np.arange(len(codes))), return_inverse=True)[1]


def _stratified_folds(records: Ints, codes: Ints) -> Ints:
    """Deal each cluster's records out to the folds. A tiny cluster gets none in the last folds."""
    folds, rng = np.empty_like(codes), np.random.default_rng(0)
    for code in np.unique(codes):
        own, inverse = np.unique(records[codes == code], return_inverse=True)
        folds[codes == code] = rng.permutation(len(own))[inverse] % N_FOLDS
    return folds


# --- The result ---

# How a list of levels is written. A printout cuts a long one, and `to_frame` has them all.
ListOf = Callable[[Sequence[str]], str]


class RuleSummary(NamedTuple):
    """One rule in words, with its cluster's code and the three shares that `Rules` describes."""

    cluster: int
    # Each in brackets if it has an "or", and others stand beside it.
    conditions: list[str]
    coverage: float
    purity: float
    share_of_cluster: float

    @property
    def text(self) -> str:
        return " and ".join(self.conditions) or "every row"


class Rules(PublicResult, repr=False):
    """A few rules that label rows nearly as a model does. Every row meets exactly one.

    This is the result of `rules`. It prints as a table, which `to_frame` returns as a pandas
    DataFrame. For each rule, the table has its `coverage` (the share of all rows that meet it), its
    `purity` (precision: the share of those rows that the model puts in the rule's cluster) and its
    `share_of_cluster` (recall: the share of that cluster's rows that meet it).

    Attributes
    ----------
    clusters : ndarray of shape (n_clusters,)
        The labels, in ascending order.
    cluster_names : list of str
        The model's names for the clusters, or else their labels as text.
    columns : list
        The names of the columns that the rules use; "x0", "x1", ... if X had none.
    fidelity : float
        The share of held-out rows to which the rules give the same label as the model does. It is
        measured on a holdout set, or by ten-fold cross-validation if X has under 9,000 rows.
    """

    clusters: Any
    cluster_names: list[str]
    columns: list[Any]
    fidelity: float
    _rules: tuple[Rule, ...]
    # (rules, clusters): the share of the table's weight that meets a rule and is in a cluster.
    _shares: Floats
    # How `columns` are read, and what they were like, by their encoded position in that schema.
    _schema: Schema
    _column_stats: dict[int, ColumnStats]
    # Whether X had names, where those columns were in it, and its width.
    _has_names: bool
    _positions: Ints
    _n_columns: int
    # The names of the columns that the rules might have used, but may not quote.
    _withheld: tuple[str, ...] = ()

    def predict(self, X: Any) -> Any:
        """Label each row by the rule that it meets.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            A data frame needs only the columns in `columns`, in any order. An array needs all the
            columns that the model saw. Missing values and unseen categories are allowed.

        Returns
        -------
        ndarray of shape (n_samples,)
            The labels; a lazy array if X is Dask's.
        """
        needed, schema = self._select_columns(X), self._schema
        if not self.columns:  # Any one column will tell the number of rows.
            schema = Schema(1, is_mixed=True, special={0: SetAsideColumn()})
        reader = Reader("Rules.predict", takes_sparse=True, warns=False)
        rows = reader.read(needed, schema=schema, lazy=True).rows
        labels = self.clusters[[rule.cluster for rule in self._rules]]
        with thread_pool():
            return rows.map_concat(_apply_rules, ALL, self._rules, labels, dtype=labels.dtype)

    def to_sql(self, dialect: str | None = None) -> str:
        """Return a CASE expression that labels the raw table as `predict` does.

        Rules only approximate their model. `clustering.to_sql` exports the model itself.

        Parameters
        ----------
        dialect : str, default=None
            Any dialect that sqlglot knows, such as "sqlite", "duckdb", "postgres" or "bigquery".
            Give that of your database, since dialects differ in their quoting, dates and casts.
            None gives generic SQL, which runs in SQLite and DuckDB.

        Returns
        -------
        str
            An expression for the cluster's number, as in ``SELECT *, <it> AS cluster FROM t``.

        Raises
        ------
        ValueError
            If the database could not read some column as `predict` does. The message names it.
        """
        from clustering._explain.sql_columns import case_expression

        return case_expression(self._rules, self.clusters.tolist(), self._schema, dialect)

    def _select_columns(self, X: Any) -> Any:
        """The columns of X that the rules use: by name if that is possible, or else by position."""
        found = positions_by_name(X, self.columns)
        if found is not None and (self._has_names or (found >= 0).all()):
            return columns_by_name(X, self.columns)
        shape = X.shape if hasattr(X, "shape") else np.asarray(X, object).shape
        if len(shape) != 2 or (self.columns and shape[1] != self._n_columns):
            raise ValueError(
                f"X has the shape {shape}, but the rules were made from {self._n_columns} columns. "
                "Pass all of those, in the same order, as they cannot be matched by name."
            )
        return take_columns(X, self._positions if self.columns else np.array([0]))

    def _summaries(self, list_of: ListOf = listed) -> list[RuleSummary]:
        """The rules in words, by cluster and then by falling coverage."""
        summaries = []
        for rule, shares in zip(self._rules, self._shares, strict=True):
            phrases = []
            for condition in rule.conditions:
                name = str(self._schema.column(self._schema.sources(condition.column)[0]).name)
                ways = _phrase(name, condition, self._column_stats[condition.column], list_of)
                text = " or ".join(ways)
                phrases.append(f"({text})" if len(ways) > 1 and len(rule.conditions) > 1 else text)
            coverage, correct = shares.sum().round(12), shares[rule.cluster]
            purity = correct / shares.sum() if coverage else np.nan
            recall = correct / self._shares[:, rule.cluster].sum()
            summaries.append(RuleSummary(rule.cluster, phrases, coverage, purity, recall))
        return sorted(summaries, key=lambda summary: (summary.cluster, -summary.coverage))

    def _notes(self) -> list[str]:
        """The notes below the table: on missing values, time zones and clusters without a rule."""
        complete = [stats for stats in self._column_stats.values() if not stats.has_missing]
        typical = [f"{x.column.name} = {_format_exactly(x.typical, x.column)}" for x in complete]
        columns = [stats.column for stats in self._column_stats.values()]
        zones = [f"{x.name} ({x.zone})" for x in columns if isinstance(x, DateColumn) and x.zone]
        has_rule = {rule.cluster for rule in self._rules}
        without_rule = [name for j, name in enumerate(self.cluster_names) if j not in has_rule]
        notes = {
            "a missing value counts as": typical,
            "time zones": zones,
            "no rule, as these columns do not set its rows apart": without_rule,
        }
        lines = [f"{note}: {', '.join(items)}" for note, items in notes.items() if items]
        return lines + note_on_withheld(self._withheld)

    def _frame_columns(self) -> dict[str, Any]:
        summaries = self._summaries(list_of=", ".join)
        clusters = labels_or_names(self.clusters, self.cluster_names)
        return {
            "cluster": clusters[[rule.cluster for rule in summaries]],
            "rule": [rule.text for rule in summaries],
            "coverage": [rule.coverage for rule in summaries],
            "purity": [rule.purity for rule in summaries],
            "share_of_cluster": [rule.share_of_cluster for rule in summaries],
        }

    def _printouts(self) -> list[Printout]:
        lines, previous = [], None
        for rule in self._summaries():
            name = "" if rule.cluster == previous else self.cluster_names[rule.cluster]
            lines.append((name, *map(format_percent, (rule.coverage, rule.purity)), rule.text))
            previous = rule.cluster
        notes = [
            "coverage: share of all rows; purity: share of those that are in the cluster",
            f"fidelity: {format_percent(self.fidelity, 1)} of held-out rows get the model's label",
            *self._notes(),
        ]
        return [Printout(["cluster", "coverage", "purity", "rule"], lines, notes, words={"rule"})]


# --- Conditions in words ---


def _phrase(name: str, condition: Condition, stats: ColumnStats, list_of: ListOf) -> list[str]:
    """The ways to meet a condition, to be joined by "or", such as `14 <= tenure < 36`, `missing`.

    Missing values are mentioned if the column had any. Otherwise a note says where they go.
    """
    if condition.tests_only_missingness:
        return [f"{name} is missing" if condition.takes_missing else f"{name} is not missing"]
    or_missing = ["missing"] if condition.takes_missing and stats.has_missing else []
    if isinstance(condition, Range) and not stats.column.levels:
        return [_phrase_range(name, condition, stats), *or_missing]

    levels = np.array(stats.column.levels, object)
    meets = condition.holds(np.arange(len(levels), dtype=float))
    takes_new = isinstance(condition, LevelSubset) and condition.is_negated
    # `not in` takes new levels too, but it may be shorter to name those that meet the condition.
    is_negated = takes_new and not 0 < meets.sum() < (~meets).sum()
    or_new = ["a new level"] if takes_new and not is_negated else []
    phrase = _phrase_levels(name, levels[meets != is_negated], is_negated, list_of)
    return [phrase, *or_new, *or_missing]


def _phrase_range(name: str, condition: Range, stats: ColumnStats) -> str:
    column, low, high = stats.column, condition.low, condition.high
    write = partial(_format_exactly, column=column)
    if column.tag is not None:
        return f"{name} {'has' if low > 0 else 'lacks'} {column.tag}"
    if stats.is_binary:
        return f"{name} = {write(float(low > 0))}"
    if isinstance(column, TimeColumn):  # Its day begins at the cut, and may span midnight.
        start, end = np.clip([low, high], column.cut, column.cut + DAY)
        return f"{name} from {write(start)} until {write(end)}"
    if low == -np.inf:
        return f"{name} < {write(high)}"
    if high == np.inf:
        return f"{name} >= {write(low)}"
    return f"{write(low)} <= {name} < {write(high)}"


def _phrase_levels(name: str, levels: Any, is_negated: bool, list_of: ListOf) -> str:
    # In quotes, a level with a comma or a bracket cannot be taken for a part of the rule.
    texts = [repr(text) if set(text) & set(",()") else text for text in map(str, levels)]
    if len(texts) == 1:
        return f"{name} {'!=' if is_negated else '='} {texts[0]}"
    return f"{name} {'not in' if is_negated else 'in'} ({list_of(texts)})"


def _format_exactly(number: float, column: Column) -> str:
    """One of a column's floats as text. Unlike `Column.format`, it keeps every digit."""
    value = column.decode(number)
    if isinstance(column, NumberColumn):
        return _format_number(number)
    if isinstance(value, dt.timedelta):
        unit = next((name for name, size in DURATION_UNITS.items() if number % size == 0), "s")
        return f"{_format_number(number / DURATION_UNITS[unit])} {unit}"
    if isinstance(value, dt.datetime | dt.time):
        precision = "auto" if value.second or value.microsecond else "minutes"
        text = value.replace(tzinfo=None).isoformat(timespec=precision)
        return text.removesuffix("T00:00").replace("T", " ")  # Midnight needs only its date.
    return "a rare level" if value is None else str(value)


def _format_number(value: float) -> str:
    """The shortest text that identifies the number, as a float32 if it is one."""
    if value.is_integer() and abs(value) < 1e15:  # Adding 0 turns −0 into 0.
        return f"{value:,.0f}" if abs(value) >= GROUPED_FROM else f"{value + 0:.0f}"
    return str(as_printed(value) if abs(value) < 1e15 else value)
