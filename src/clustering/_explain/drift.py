"""From a model and two tables to their drift: compare the clusters' shares, misfits and columns."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import stats
from sklearn.neighbors import NearestNeighbors
from sklearn.utils.validation import check_is_fitted

from clustering._core.model import Record
from clustering._core.types import Bools, Floats, Ints
from clustering._explain.data import (
    GroupedTable,
    LabeledTable,
    Result,
    in_form,
    or_one,
    seen_columns,
)
from clustering._explain.labels import (
    labels_or_names,
    names_of,
    refuse_model_as_table,
    steps_of,
    transformed,
    with_one_noise_label,
)
from clustering._formatting import (
    MAX_LISTED_CLUSTERS,
    Printout,
    counted,
    digits_to_tell_apart,
    format_percent,
    listed,
    note_on_hidden_clusters,
)
from clustering._tables.frames import column_names
from clustering._tables.schema import OTHER_LEVEL, Column, Kind, Schema

# The chance of a false alarm from the shares, from the misfits, and from all columns together.
ALPHA = 0.01
# The change that matters in a cluster's share, or the misfits', as Cohen's h: 50% to 55%, 10% to
# 13%, or 2% to 3.6%.
LEAST_SHARE_EFFECT = 0.1


def drift(model: Any, X_before: Any, X_after: Any) -> Drift:
    """Say whether a segmentation still fits: what changed from one table to a later one.

    A change counts if it is both beyond chance and large enough to matter. The two tables are
    taken for separate samples; they may differ in length.

    Parameters
    ----------
    model : fitted clusterer
        Any clusterer or pipeline. If it cannot predict, X_before must be the rows that it was
        fitted on, and each later row gets the label of the nearest of those.
    X_before, X_after : tables of shape (n_samples, n_features)
        The rows as they are: arrays, or pandas, polars, Arrow or Dask frames with any categories,
        dates and gaps. Only the columns that the model saw are compared.

    Returns
    -------
    Drift
        The clusters' shares, the rows that fit no cluster, and the columns that moved.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from clustering import KMeans, drift
    >>> X, _ = make_blobs(2000, n_features=3, random_state=0)
    >>> before, after = X[:1000], X[1000:]
    >>> model = KMeans(3, random_state=0).fit(before)
    >>> drift(model, before, after).changed
    False
    >>> drift(model, before, after + [0, 0, 1]).columns
    ['x2']
    """
    both = read_both(model, X_before, X_after)
    schema = both[1].schema  # It also has the new levels.
    clusters = _all_clusters(model, both)
    sizes = np.zeros((2, len(clusters)))
    for own, groups in zip(sizes, both, strict=True):
        own[clusters.searchsorted(groups.clusters)] = groups.sizes
    n_rows = sizes.sum(axis=1, keepdims=True)
    resizing = compare_shares(sizes, n_rows, LEAST_SHARE_EFFECT, ALPHA / len(clusters))

    positions = _compared(schema)
    rows = sample_both(both, clusters, positions)
    columns = dict(enumerate(map(schema.column, positions.tolist())))
    names = [both[0].names[schema.sources(position)[0]] for position in positions.tolist()]
    clocks = [j for j in columns if _only_ran_on(rows, j, columns[j])]
    columns = {j: column for j, column in columns.items() if j not in clocks}

    n_levels = schema.n_levels[positions]
    n_misfits, n_judged = count_misfits(rows, {j: int(n_levels[j]) for j in columns})
    # The limit is itself an earlier row, which the test must count for it to be exact.
    with_limit = np.add(n_misfits, [1, 0])
    misfitting = compare_shares(with_limit[:, None], n_judged[:, None], LEAST_SHARE_EFFECT, ALPHA)
    misfits = n_misfits / np.maximum(n_judged, 1)

    found = {j: compare_column(rows, j, columns[j], ALPHA / len(columns)) for j in columns}
    ranked = sorted((j for j in found if found[j].moves), key=lambda j: -found[j].size)
    return Drift(
        clusters=clusters,
        cluster_names=names_of(clusters, model),
        shares=sizes / n_rows,
        _n_rows=(both[0].n, both[1].n),
        _is_resized=resizing.is_found,
        _misfits=misfits,
        _has_more_misfits=bool(misfitting.is_found[0] and misfits[1] > misfits[0]),
        _moved=tuple(MovedColumn(names[j], columns[j], tuple(found[j].moves)) for j in ranked),
        _clocks=tuple(names[j] for j in clocks),
    )


def _all_clusters(model: Any, both: tuple[GroupedTable, GroupedTable]) -> Any:
    """The labels in either table, and those of the model's clusters that have no row in them."""
    clusterer = steps_of(model)[-1]
    centers = getattr(clusterer, "cluster_centers_", getattr(clusterer, "means_", ()))
    labels = np.union1d(both[0].clusters, both[1].clusters)
    return np.union1d(labels, np.arange(len(centers))) if len(centers) else labels


def _compared(schema: Schema) -> Ints:
    """The encoded columns, but not those set aside, nor the category that dummies show already."""
    made_categories = [j for j in schema.positions(Kind.CATEGORY) if j >= schema.n_columns]
    skipped = [*schema.positions(Kind.SET_ASIDE), *made_categories]
    return np.setdiff1d(np.arange(schema.n_encoded), skipped)


def _only_ran_on(rows: Sampled, position: int, column: Column) -> bool:
    """Whether a date or a serial number is wholly later, which says only that time has passed."""
    values = rows.points[:, position]
    is_known = ~np.isnan(values)
    before, after = (values[is_known & (rows.periods == period)] for period in (0, 1))
    if not len(before) or not len(after) or after.min() < before.max():
        return False
    is_dense = np.ptp(before) < 2 * rows.weights[rows.periods == 0].sum()
    is_serial = is_dense and not (before % 1).any() and len(np.unique(before)) == len(before)
    return column.kind == Kind.DATE or (column.kind == Kind.NUMBER and is_serial)


# --- What `drift` found, for a program and for a reader.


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
            (
                name,
                format_percent(before),
                format_percent(after),
                _trend(before, after) if is_resized else "",
            )
            for name, before, after, is_resized in zip(
                self.cluster_names, *self.shares, self._is_resized, strict=True
            )
        ][:MAX_LISTED_CLUSTERS]
        trend = "grew" if self._has_more_misfits else ""
        lines.append(
            (MISFITS, format_percent(self._misfits[0]), format_percent(self._misfits[1]), trend)
        )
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
        return [format_percent(value) for value in values]
    if form.kind == Kind.ORDERED:
        return [str(form.value(value)) for value in values]
    change, digits = abs(move.after - move.before), digits_to_tell_apart(*values)
    return [in_form(value, form, change, digits) for value in values]


# --- Two tables, labeled by one model and read alike, and a sample of the rows of both.


# From each table. A share is then known to within 0.004, far less than any change that matters.
SAMPLE_ROWS = 20_000
# A wide table gets fewer rows, down to 2,000 at the limit.
SAMPLE_CELLS = 10_000_000
MAX_COLUMNS = 5_000


@dataclass(frozen=True)
class Sampled:
    """Sampled rows of both tables. Small clusters have more than their share of them."""

    points: Floats
    # 0 for before, and 1 for after.
    periods: Ints
    codes: Ints
    k: int
    # How many rows of its table each row stands for.
    weights: Floats

    def counts(self, bins: Ints | Bools, n_bins: int) -> tuple[Floats, Floats]:
        """The rows in each bin: (2, bins) for the tables as wholes, and (2, k, bins) by cluster.

        A weighted sample is as precise as a smaller plain one, so the first is scaled to that
        (Kish's effective sample size).
        """
        cells = (self.periods * self.k + self.codes) * n_bins + bins
        by_cluster = np.bincount(cells, minlength=2 * self.k * n_bins).reshape(2, self.k, n_bins)
        return np.einsum("pk,pkb->pb", self._worth, by_cluster), by_cluster.astype(float)

    @cached_property
    def _worth(self) -> Floats:
        """(2, k): what one row of a cluster counts for in its table as a whole."""
        cells = self.periods * self.k + self.codes
        n_rows, weight, squares = (
            np.bincount(cells, self.weights**power, 2 * self.k).astype(float).reshape(2, self.k)
            for power in range(3)
        )
        scale = weight.sum(axis=1) / or_one(squares.sum(axis=1))
        return weight / or_one(n_rows) * scale[:, None]

    def take(self, is_kept: Bools) -> Sampled:
        kept = self.points[is_kept], self.periods[is_kept], self.codes[is_kept]
        return Sampled(*kept, self.k, self.weights[is_kept])


def read_both(model: Any, X_before: Any, X_after: Any) -> tuple[GroupedTable, GroupedTable]:
    """Both tables under the model's labels. The later is read as the earlier was."""
    for X in X_before, X_after:
        refuse_model_as_table(X, "drift")
    if not hasattr(model, "fit") and not hasattr(model, "predict"):
        raise TypeError("drift needs the fitted model, not its labels: it must label X_after too.")
    X_before, X_after = (seen_columns(model, X) for X in (X_before, X_after))
    _refuse_other_columns(column_names(X_before), column_names(X_after))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* levels that fit never saw")  # The result says so.
        earlier, later = (
            LabeledTable(model, X, X, with_one_noise_label(labels), None, "drift")
            for X, labels in zip(
                (X_before, X_after), _labels(model, X_before, X_after), strict=True
            )
        )
        if not earlier.is_table:
            return earlier.as_clustered(), later.as_clustered()
        before = earlier.own_columns()
        return before, later.own_columns(replace(before.schema, is_mixed=True))


def sample_both(both: tuple[GroupedTable, GroupedTable], clusters: Any, columns: Ints) -> Sampled:
    """Rows of both tables in some columns, with codes that are positions among `clusters`."""
    if len(columns) > MAX_COLUMNS:
        raise ValueError(
            f"drift takes at most {MAX_COLUMNS:,} columns, but X has {len(columns):,}. Reduce "
            "them, as with sklearn.decomposition.TruncatedSVD, and pass a model of the result."
        )
    size = min(SAMPLE_ROWS, SAMPLE_CELLS // max(len(columns), 1))
    samples = [groups.sample(columns, size) for groups in both]
    codes = [
        clusters.searchsorted(groups.clusters)[sample.codes]
        for groups, sample in zip(both, samples, strict=True)
    ]
    return Sampled(
        points=np.asfortranarray(np.concatenate([sample.points for sample in samples]), float),
        periods=np.repeat([0, 1], [len(each) for each in codes]),
        codes=np.concatenate(codes),
        k=len(clusters),
        weights=np.concatenate([sample.stands_for for sample in samples]),
    )


def _labels(model: Any, X_before: Any, X_after: Any) -> tuple[Any, Any]:
    """Where a model cannot predict, a later row gets the label of the nearest earlier one."""
    if hasattr(model, "predict"):
        return model.predict(X_before), model.predict(X_after)
    *steps, clusterer = steps_of(model)
    check_is_fitted(clusterer, "labels_")
    labels, earlier = clusterer.labels_, transformed(steps, X_before)
    metric = getattr(clusterer, "metric", "euclidean")
    is_pairwise = "precomputed" in f"{metric} {getattr(clusterer, 'affinity', '')}"
    if is_pairwise or np.shape(earlier)[0] != len(labels):
        raise ValueError(
            f"{type(clusterer).__name__} cannot predict, so X_before must be the {len(labels):,} "
            "rows that it was fitted on, and not their distances."
        )
    neighbors = NearestNeighbors(n_neighbors=1, metric=metric).fit(earlier)
    nearest = neighbors.kneighbors(transformed(steps, X_after), return_distance=False)
    return labels, labels[nearest[:, 0]]


def _refuse_other_columns(before: list[Any] | None, after: list[Any] | None) -> None:
    if before is None or after is None or before == after:
        return
    unshared = [repr(name) for name in [*before, *after] if (name in before) != (name in after)]
    cause = f"only one of them has {listed(unshared)}" if unshared else "their order differs"
    raise ValueError(f"X_before and X_after need the same columns, but {cause}. Select them alike.")


# --- The rows that fit no cluster, though a model must give each of them one.
#
# Half of the earlier rows say what each cluster looks like. The other half say how far from that a
# row may be, so earlier and later rows are judged alike: by a picture that neither helped to draw.


# A row is a misfit if it is stranger than all but this share of the earlier rows.
USUAL_SHARE = 0.02
# A cluster's variances and shares of levels lean toward the table's, as if by this many rows.
PRIOR_ROWS = 10
# No cluster is taken to be narrower than this share of a column's standard deviation.
LEAST_WIDTH = 0.05
# Surprises are measured against what is usual in their column, so that one with a long tail does
# not drown the others; but against no less than is usual for a normal one.
NORMAL_SURPRISE = stats.chi2.isf(USUAL_SHARE, 1) / 2
SEED = 0x0D21_F7ED


def count_misfits(rows: Sampled, n_levels: dict[int, int]) -> tuple[Floats, Floats]:
    """In each period, the misfits and the rows that were judged.

    `n_levels` has the columns to look at, and 0 for a number. A row is as strange as its strangest
    cell, so that many columns in which nothing happened do not hide the one in which it did.
    """
    is_reference = np.random.default_rng(SEED).random(len(rows.codes)) < 1 / 2
    is_reference &= rows.periods == 0
    strangeness = np.zeros(len(rows.codes))
    for position, count in n_levels.items():
        values = rows.points[:, position]
        known = np.flatnonzero(~np.isnan(values))
        if is_reference[known].any():
            cells = values[known], rows.codes[known], is_reference[known], rows.k
            surprises = _of_levels(*cells, count) if count else _of_numbers(*cells)
            usual = np.quantile(surprises[rows.periods[known] == 0], 1 - USUAL_SHARE)
            surprises /= max(usual, NORMAL_SURPRISE)
            strangeness[known] = np.maximum(strangeness[known], surprises)

    usual = strangeness[~is_reference & (rows.periods == 0)]
    limit = np.quantile(usual, 1 - USUAL_SHARE, method="higher") if len(usual) else np.inf
    # The reference goes in a third bin, and is not counted.
    counts, _ = rows.counts(np.where(is_reference, 2, strangeness > limit), 3)
    return counts[:, 1], counts[:, :2].sum(axis=1)


def _of_numbers(values: Floats, codes: Ints, is_reference: Bools, k: int) -> Floats:
    """How much less likely each value is than its cluster's mean, were it normal, as a log."""
    values = values / (np.abs(values).max() or 1)  # So that no square overflows.
    own = codes[is_reference]
    sizes = np.bincount(own, minlength=k)
    means = np.bincount(own, values[is_reference], k) / np.maximum(sizes, 1)
    squares = np.where(sizes[codes] > 0, (values - means[codes]) ** 2, 0)
    within = np.bincount(own, squares[is_reference], k)
    variances = (within + PRIOR_ROWS * within.sum() / sizes.sum()) / (sizes + PRIOR_ROWS)
    variances = np.maximum(variances, LEAST_WIDTH**2 * values.var())
    return squares / or_one(2 * variances)[codes]


def _of_levels(values: Floats, codes: Ints, is_reference: Bools, k: int, n_levels: int) -> Floats:
    """How much less likely each level is than its cluster's most common one, as a log."""
    levels = values.astype(np.intp) + 1  # Rare levels have the code −1.
    cells = codes * (n_levels + 1) + levels
    counts = np.bincount(cells[is_reference], minlength=k * (n_levels + 1)).reshape(k, -1)
    overall = counts.sum(axis=0) + 1
    leaning = counts + PRIOR_ROWS * overall / overall.sum()
    return np.log(leaning.max(axis=1, keepdims=True) / leaning)[codes, levels]


# --- How one column moved: its gaps, and its values or levels, in all rows and in each cluster.


MAX_NAMED_LEVELS = 3


def compare_column(rows: Sampled, position: int, column: Column, alpha: float) -> DriftTest:
    """All of a column's moves. If nothing changed, the chance of finding any is under `alpha`."""
    values = rows.points[:, position]
    is_gap = np.isnan(values)
    alpha /= 2 if is_gap.any() else 1
    aspects = [share_moves(*rows.counts(is_gap, 2), {1: "missing"}, alpha)] if is_gap.any() else []
    if column.kind == Kind.CATEGORY:
        aspects += _levels(rows, values, column, alpha)
    elif column.kind != Kind.ORDERED and np.isin(values[~is_gap], (0, 1)).all():
        measure = f"has {column.tag}" if column.tag is not None else f"is {_yes(column)}"
        counts = known_counts(rows, values, 2)
        aspects.append(share_moves(*counts, {1: measure}, alpha))
    else:
        aspects += number_moves(rows, values, column, alpha)
    moves = [move for aspect in aspects for move in aspect.moves]
    return DriftTest(moves, max((aspect.size for aspect in aspects if aspect.moves), default=0))


def _yes(column: Column) -> str:
    return "true" if column.kind == Kind.BOOLEAN else "1"


def _levels(rows: Sampled, codes: Floats, column: Column, alpha: float) -> Iterator[DriftTest]:
    """Each level's share; and unless one new level stands out, that of all new levels together."""
    n_levels = len(column.levels)
    bins = np.where(codes == OTHER_LEVEL, n_levels, codes)
    overall, by_cluster = known_counts(rows, bins, n_levels + 1)
    n_before, n_after = by_cluster.sum(axis=1)
    is_new = n_before == 0
    measures = {
        code: f"{'new level' if is_new[code] else 'is'} {column.levels[code]}"
        for code in np.flatnonzero((n_before + n_after)[:n_levels]).tolist()
    }
    if measures:
        yield (each := share_moves(overall, by_cluster, measures, alpha / 2))
        if any(move.measure.startswith("new level") for move in each.moves):
            return

    # A long tail of levels brings new ones by chance: as many as it had levels of one row before
    # (Good and Turing).
    is_unfamiliar = np.array([n_before == 1, is_new])
    is_unfamiliar[:, n_levels] = True
    counts, totals = (overall * is_unfamiliar).sum(axis=1), overall.sum(axis=1)
    effect, is_found = compare_shares(counts[:, None], totals[:, None], LEAST_EFFECT, alpha / 2)
    before, after = (counts / or_one(totals)).tolist()
    if is_found[0] and after > before:
        common = np.argsort(-(n_after * is_new)[:n_levels], kind="stable")[:MAX_NAMED_LEVELS]
        names = [str(column.levels[code]) for code in common if is_new[code] and n_after[code]]
        measure = f"new levels, such as {', '.join(names)}" if names else "new levels"
        yield DriftTest([Move(None, measure, True, before, after, effect[0])], 2 * effect[0])


# --- How a column of numbers, dates or ranks moved.


# Numbers are binned at these quantiles. The outer ones also cap them, so no outlier makes a move.
EDGES = np.arange(1, 200) / 200
# The quantiles, of both tables together, at which the tails begin.
TAILS = np.array([0.03, 0.97])


def number_moves(
    rows: Sampled, values: Floats, column: Column, alpha: float
) -> Iterator[DriftTest]:
    """The bulk of the values; and unless that moved, the tails, where a small new group shows."""
    is_known = ~np.isnan(values)
    ordered = np.sort(values[is_known])
    edges = np.unique(ordered[(EDGES * len(ordered)).astype(int)])
    if len(edges) == 1:
        return
    half_range = edges[-1] / 2 - edges[0] / 2  # In this unit, no square overflows.
    deviation = half_range * np.std(ordered.clip(edges[0], edges[-1]) / half_range)
    yield (bulk := _bulk(rows, values, edges, deviation, alpha / 2))
    if bulk.moves or column.kind == Kind.ORDERED:
        return

    # With a margin, so that no trifling shift carries a heap of values across.
    margins = np.array([-1, 1]) * LEAST_EFFECT * deviation
    ends = ordered[(TAILS * len(ordered)).astype(int)] + margins
    low, high = (in_form(end, column, deviation) for end in ends.tolist())
    bins = np.where(is_known, np.digitize(values, ends), np.nan)
    yield share_moves(
        *known_counts(rows, bins, 3), {0: f"below {low}", 2: f"above {high}"}, alpha / 2
    )


def _bulk(
    rows: Sampled, values: Floats, edges: Floats, deviation: float, alpha: float
) -> DriftTest:
    """Compare histograms, on a scale of the column's standard deviation in all rows."""
    is_known = ~np.isnan(values)
    bins = np.where(is_known, edges[:-1].searchsorted(values), np.nan)

    def compare(counts: Floats, alpha: float) -> Comparison:
        return compare_histograms(counts, np.diff(edges / deviation), LEAST_EFFECT, alpha)

    finds, size = both_ways(compare, *known_counts(rows, bins, len(edges)), alpha)
    moves = []
    for cluster, _, effect in finds:
        is_inside = is_known if cluster is None else is_known & (rows.codes == cluster)
        halves = [is_inside & (rows.periods == period) for period in (0, 1)]
        samples = [(values[half], rows.weights[half]) for half in halves]
        measure, before, after = _plainest(samples, effect * deviation)
        moves.append(Move(cluster, measure, False, before, after, effect))
    return DriftTest(moves, size)


def _plainest(samples: list[tuple[Floats, Floats]], distance: float) -> tuple[str, float, float]:
    """The median or else the mean, if it shows at least half of a move; otherwise the spread."""
    for measure, statistic in ("median", _median), ("mean", _mean):
        before, after = (statistic(*sample) for sample in samples)
        if abs(after - before) >= distance / 2:
            return measure, before, after
    return "spread", _spread(*samples[0]), _spread(*samples[1])


def _median(values: Floats, weights: Floats) -> float:
    order = values.argsort()
    return float(values[order[weights[order].cumsum().searchsorted(weights.sum() / 2)]])


def _mean(values: Floats, weights: Floats) -> float:
    return float(values @ (weights / weights.sum()))


def _spread(values: Floats, weights: Floats) -> float:
    return _mean(np.abs(values - _mean(values, weights)), weights)


# --- A move, and the search for one in all rows and within each cluster.


# A move matters from this many standard deviations on, which is what Cohen calls small.
LEAST_EFFECT = 0.2


@dataclass(frozen=True, eq=False)
class Move(Record, tag="move"):
    """A change in a column that is beyond chance, and large enough to matter."""

    # A position among the clusters; None for all rows.
    cluster: int | None
    # What `before` and `after` are: "median", "mean" or "spread", or else the rows whose share.
    measure: str
    is_share: bool
    before: float
    after: float
    effect: float


class DriftTest(NamedTuple):
    """What was found about one side of a column, such as its gaps."""

    moves: list[Move]
    # To rank columns by: the effect in all rows, plus the mean effect within the clusters. When a
    # shift sends rows to other clusters, other columns move within those, but not in all rows.
    size: float


def known_counts(rows: Sampled, bins: Floats, n_bins: int) -> tuple[Floats, Floats]:
    """`counts`, without the rows whose bin is NaN."""
    overall, by_cluster = rows.counts(np.nan_to_num(bins, nan=n_bins).astype(np.intp), n_bins + 1)
    return overall[..., :-1], by_cluster[..., :-1]


def both_ways(
    compare: Callable[..., Comparison], overall: Floats, by_cluster: Floats, alpha: float
) -> tuple[list[tuple[int | None, tuple[int, ...], float]], float]:
    """Each find's cluster, other indices and effect; and their size. Each way has half of alpha."""
    whole = compare(overall[:, None], alpha / 2)
    within = compare(by_cluster, alpha / 2 / by_cluster.shape[1])
    finds = [
        (None if found is whole else int(at[0]), tuple(at[1:]), float(found.effects[tuple(at)]))
        for found in (whole, within)
        for at in np.argwhere(found.is_found)
    ]
    sizes = by_cluster.sum(axis=(0, 2))
    return finds, float(np.max(whole.effects[0] + sizes @ within.effects / max(sizes.sum(), 1)))


def share_moves(
    overall: Floats, by_cluster: Floats, measures: dict[int, str], alpha: float
) -> DriftTest:
    """Compare the share of each bin that has a measure."""
    bins = list(measures)

    def compare(counts: Floats, alpha: float) -> Comparison:
        totals = counts.sum(axis=-1, keepdims=True)
        return compare_shares(counts[..., bins], totals, LEAST_EFFECT, alpha / len(bins))

    finds, size = both_ways(compare, overall, by_cluster, alpha)
    moves = []
    for cluster, (place,), effect in finds:
        counts = overall if cluster is None else by_cluster[:, cluster]
        before, after = (counts[:, bins[place]] / counts.sum(axis=1)).tolist()
        moves.append(Move(cluster, measures[bins[place]], True, before, after, effect))
    return DriftTest(moves, size)


# --- How far two samples differ, and how likely chance alone is to part them so.
#
# Every array here has the period first: 0 is before, and 1 is after.


class Comparison(NamedTuple):
    """Sizes of differences, in about standard deviations, and which of them count."""

    effects: Floats
    is_found: Bools


def compare_shares(counts: Floats, totals: Floats, least: float, alpha: float) -> Comparison:
    """Cohen's h between counts out of totals, and Fisher's exact test where h is at least `least`.

    h is a difference on the scale on which every share has the same standard error, so 50% to 55%
    is as large as 10% to 13%.
    """
    counts, totals = np.broadcast_arrays(counts, totals)
    angles = 2 * np.arcsin(np.sqrt(np.minimum(counts / or_one(totals), 1)))
    effects = np.where(totals.all(axis=0), np.abs(angles[1] - angles[0]), 0)
    is_found = np.array(effects >= least)
    if is_found.any():
        hits, rows = np.rint(counts[:, is_found]), np.rint(totals[:, is_found])
        draw = rows.sum(axis=0), hits.sum(axis=0), rows[1]
        tail = np.minimum(
            stats.hypergeom.cdf(hits[1], *draw), stats.hypergeom.sf(hits[1] - 1, *draw)
        )
        is_found[is_found] = 2 * tail < alpha
    return Comparison(effects, is_found)


def compare_histograms(counts: Floats, widths: Floats, least: float, alpha: float) -> Comparison:
    """Wasserstein's distance, and the test of Kolmogorov and Smirnov, along the last axis.

    That distance is how far the rows must move on average to turn one histogram into the other:
    the size of a shift, but it also sees a change of spread or shape. `widths` lie between bins.
    """
    totals = counts.sum(axis=-1)
    cumulative = counts.cumsum(axis=-1)[..., :-1] / or_one(totals)[..., None]
    gaps = np.abs(cumulative[1] - cumulative[0]) * totals.all(axis=0)[..., None]
    harmonic_rows = totals.prod(axis=0) / or_one(totals.sum(axis=0))
    chance = stats.kstwobign.sf(np.sqrt(harmonic_rows) * gaps.max(axis=-1, initial=0))
    effects = gaps @ widths
    return Comparison(effects, (effects >= least) & (chance < alpha))
