"""Drift detection: two-sample tests between an earlier and a later table, under one clustering.

| what is compared                            | effect size          | test               |
| ------------------------------------------- | -------------------- | ------------------ |
| each cluster's share of the rows            | Cohen's h            | Fisher's exact     |
| the share of outliers                       | Cohen's h            | Fisher's exact     |
| a column's missing values, levels and tails | Cohen's h            | Fisher's exact     |
| a column's distribution                     | Wasserstein distance | Kolmogorov–Smirnov |

A change counts only if its p-value is below `alpha` and its effect size reaches a minimum, since
with enough rows any difference is significant. Wherever `alpha` is divided among several tests,
that is the Bonferroni correction.

In arrays of counts the first axis is the *period*: 0 is before, and 1 is after. A column is tested
in 1 + k *groups* of rows: group 0 is all of them, and group 1 + c is the cluster with the code c.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import stats
from sklearn.neighbors import NearestNeighbors
from sklearn.utils.validation import check_is_fitted

from clustering._core.model import Record
from clustering._core.stats import EmpiricalCDF
from clustering._core.types import Bools, Floats, Ints
from clustering._explain.data import (
    GroupedTable,
    LabeledTable,
    PublicResult,
    absent_unselected_columns,
    one_if_zero,
    select_fitted_columns,
)
from clustering._explain.labels import (
    apply_steps,
    cluster_names_of,
    count_cells,
    labels_or_names,
    merge_noise_labels,
    n_fitted_clusters,
    pipeline_steps,
    refuse_model_as_table,
    takes_pairwise_matrix,
)
from clustering._formatting import (
    MAX_LISTED_CLUSTERS,
    Printout,
    check_limit,
    counted,
    digits_to_tell_apart,
    format_percent,
    listed,
    note_on_hidden,
)
from clustering._tables.columns import (
    OTHER_LEVEL,
    BooleanColumn,
    CategoryColumn,
    Column,
    DateColumn,
    DummyCategoryColumn,
    DurationColumn,
    InstantColumn,
    NumberColumn,
    OrderedColumn,
    SetAsideColumn,
)
from clustering._tables.disclosure import TIMES, WITHHELD, coarsened, withheld
from clustering._tables.frames import column_names, with_empty_columns
from clustering._tables.infer_text import MAX_LEVELS

# The family-wise error rate of each of three families of tests: the clusters' shares, the outliers,
# and all columns together. A conventional level.
FAMILY_ALPHA = 0.01
# The least Cohen's h that matters in the share of a cluster or of the outliers: 50% to 55%, 10% to
# 13%, or 2% to 3.6%. A heuristic.
MIN_SHARE_EFFECT = 0.1
# The least effect that matters in a column, in standard deviations or as h. Cohen calls it small.
MIN_COLUMN_EFFECT = 0.2


def drift(model: Any, X_before: Any, X_after: Any) -> Drift:
    """Test for data drift: compare a later table with an earlier one, under the same clustering.

    It compares the clusters' shares, the share of outliers, and the distribution of each column,
    both in all rows and within each cluster. A change counts only if it is both statistically
    significant and large enough to matter. The tests assume that the tables are independent samples
    of rows. They may differ in length.

    Parameters
    ----------
    model : fitted clusterer
        Any clusterer or pipeline. If it has no `predict`, X_before must be the rows that it was
        fitted on, and each later row gets the label of its nearest neighbor among those.
    X_before, X_after : tables of shape (n_samples, n_features)
        The raw data: arrays, or pandas, polars, Arrow or Dask frames, which may have categories,
        dates and missing values. Only the columns that the model saw are compared.

    Returns
    -------
    Drift
        The clusters' shares, the share of outliers, and the columns that drifted.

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
    before, after, common_levels = _read_tables(model, X_before, X_after)

    # The clusters' shares, from all rows. A fitted cluster may have no row in either table.
    clusters = np.unique([*before.clusters, *after.clusters, *range(n_fitted_clusters(model))])
    sizes = np.zeros((2, len(clusters)))
    for period, table in enumerate([before, after]):
        sizes[period, clusters.searchsorted(table.clusters)] = table.sizes
    n_rows = sizes.sum(axis=1, keepdims=True)
    _, resized = compare_proportions(sizes, n_rows, MIN_SHARE_EFFECT, FAMILY_ALPHA / len(clusters))

    # The other tests need only a sample.
    sample = PooledSample([before, after], clusters, common_levels)
    names = {j: before.names[after.schema.sources(j)[0]] for j in sample.columns}
    tested = [j for j in sample.columns if not _is_time_index(sample, j)]
    outlier_shares, has_more_outliers = _test_outliers(sample, tested, FAMILY_ALPHA)
    changes = {j: tuple(_test_column(sample, j, FAMILY_ALPHA / len(tested))) for j in tested}
    drifted = [DriftedColumn(names[j], sample.columns[j], changes[j]) for j in tested if changes[j]]

    # A column ranks by its largest effect, times the share of the rows that it is in. When a shift
    # sends rows to other clusters, other columns move only within those, and so rank below it.
    extent: dict[Any, float] = {None: 1, **dict(enumerate(sizes.sum(axis=0) / n_rows.sum()))}
    drifted.sort(key=lambda column: -max(x.effect * extent[x.cluster] for x in column.changes))
    return Drift(
        clusters=clusters,
        cluster_names=cluster_names_of(clusters, model),
        shares=sizes / n_rows,
        _n_rows=(before.n_rows, after.n_rows),
        _is_resized=resized,
        _outlier_shares=outlier_shares,
        _has_more_outliers=has_more_outliers,
        _drifted=tuple(drifted),
        _time_indexes=tuple(names[j] for j in names if j not in changes),
    )


# --- Reading and sampling the two tables ---

# Rows from each table. A share then has a standard error of at most 0.5 / √20,000 < 0.004, which is
# far less than any change that matters.
SAMPLE_ROWS = 20_000
# Resource limits: a wide table gets fewer rows, down to 2,000 at the most columns.
SAMPLE_CELLS = 10_000_000
MAX_COLUMNS = 5_000
# Derived: a level that grows by MIN_COLUMN_EFFECT has 1% of the later rows, so it is among their
# 100 most common. A category with too many levels to keep leaves room for those.
MAX_EARLIER_LEVELS = MAX_LEVELS - 100


def _read_tables(model: Any, *given: Any) -> tuple[GroupedTable, GroupedTable, dict[int, Floats]]:
    """Group the two given tables by the model's labels. The later is read as the earlier is.

    Also returns, for each category whose rare levels are pooled, the earlier rows in each of its
    first levels, which were kept for being common in the earlier table.
    """
    for X in given:
        refuse_model_as_table(X, "drift")
    if not hasattr(model, "fit") and not hasattr(model, "predict"):
        raise TypeError("drift must label X_after too, so pass the fitted model, not its labels.")
    # A column that one table can do without is compared in neither.
    absent = {name for X in given for name in absent_unselected_columns(model, X)}
    tables = [select_fitted_columns(model, with_empty_columns(X, absent)) for X in given]
    first, second = map(column_names, tables)
    if first and second and first != second:
        unshared = [repr(name) for name in first + second if (name in first) != (name in second)]
        cause = f"only one of them has {listed(unshared)}" if unshared else "their order differs"
        raise ValueError(f"Pass the same columns in X_before and X_after: {cause}.")

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* levels that fit never saw")  # The result says so.
        earlier, later = (
            LabeledTable(model, X, X, merge_noise_labels(labels), None, "drift")
            for X, labels in zip(tables, _predict_both(model, *tables), strict=True)
        )
        if not earlier.is_table:
            return earlier.transformed_columns(), later.transformed_columns(), {}
        before = earlier.input_columns()
        pooled = {
            position: replace(column, levels=column.levels[:MAX_EARLIER_LEVELS], spellings={})
            for position, column in before.schema.special_columns(CategoryColumn).items()
            if column.unseen_share == 1 and column.levels
        }
        after = later.input_columns(replace(before.schema.with_columns(pooled), is_mixed=True))
        if not pooled:
            return before, after, {}
        counts = before.level_counts()
        common = {j: counts[j].sum(axis=0)[1 : 1 + MAX_EARLIER_LEVELS] for j in pooled}
        before = earlier.input_columns(after.schema)  # A later level may be a rare earlier one.
        after.schema = before.schema
        return before, after, common


def _predict_both(model: Any, X_before: Any, X_after: Any) -> tuple[Any, Any]:
    """Label both tables. If the model cannot predict, a later row follows its nearest neighbor."""
    if hasattr(model, "predict"):
        return model.predict(X_before), model.predict(X_after)
    *steps, clusterer = pipeline_steps(model)
    check_is_fitted(clusterer, "labels_")
    labels, earlier = clusterer.labels_, apply_steps(steps, X_before)
    if takes_pairwise_matrix(clusterer) or np.shape(earlier)[0] != len(labels):
        raise ValueError(
            f"{type(clusterer).__name__} cannot predict, so X_before must be the {len(labels):,} "
            "rows that it was fitted on. A precomputed matrix of distances will not do."
        )
    metric = getattr(clusterer, "metric", "euclidean")
    options = dict(getattr(clusterer, "metric_params", None) or {})
    p = options.pop("p", getattr(clusterer, "p", None) or 2)
    neighbors = NearestNeighbors(n_neighbors=1, metric=metric, p=p, metric_params=options)
    nearest = neighbors.fit(earlier).kneighbors(apply_steps(steps, X_after), return_distance=False)
    return labels, labels[nearest[:, 0]]


class PooledSample:
    """Rows of both tables, stratified by cluster. Small clusters are oversampled.

    Attributes
    ----------
    X, columns
        For each encoded column that can be compared, by its position j: the (n,) values, and how
        they were read.
    periods, codes, weights : (n,)
        Each row's period, its position among the k `clusters`, and how many rows it stands for.
    common_levels
        For each category whose rare levels are pooled: all earlier rows in each common level.
    """

    def __init__(self, tables: list[GroupedTable], clusters: Any, common: dict[int, Floats]):
        schema = tables[1].schema  # The later table's has the new levels.
        # The category behind some dummies would only repeat their changes.
        skipped = schema.positions(SetAsideColumn, DummyCategoryColumn)
        positions = np.setdiff1d(np.arange(schema.n_encoded), skipped)
        cure = "Reduce them, as with sklearn.decomposition.TruncatedSVD, and cluster the result."
        check_limit("For drift, the number of columns", len(positions), MAX_COLUMNS, cure)
        size = min(SAMPLE_ROWS, SAMPLE_CELLS // max(len(positions), 1))
        self.k, self.common_levels = len(clusters), common

        # (2, k): what one row of a cluster counts for in its table as a whole. A weighted sample
        # is only as precise as a smaller plain one, so the weights w are scaled to add up to
        # Kish's effective sample size, (Σ w)² / Σ w².
        self._effective_weights = np.zeros((2, self.k))
        parts = []
        for period, table in enumerate(tables):
            rows = table.sample(positions, size)
            codes, w = clusters.searchsorted(table.clusters)[rows.codes], rows.weights
            self._effective_weights[period, codes] = w * w.sum() / (w @ w)
            parts.append((rows.X, np.full(len(codes), period), codes, w))
        X, self.periods, self.codes, self.weights = map(np.concatenate, zip(*parts, strict=True))
        self.X = dict(zip(positions.tolist(), np.ascontiguousarray(X.T), strict=True))
        self.columns = {j: withheld(schema.column(j), self.split(x)) for j, x in self.X.items()}

    def split(self, values: Floats, rows: Bools | bool = True) -> list[Floats]:
        """The earlier and the later of these (n,) values, in all rows or only in some."""
        return [values[rows & (self.periods == period)] for period in (0, 1)]

    def count(self, bins: Floats | Bools, n_bins: int) -> Floats:
        """(2, 1 + k, n_bins): the rows of each period and group in each bin. NaN is in no bin."""
        bin_codes = np.nan_to_num(bins, nan=n_bins).astype(np.intp)
        by_cluster = count_cells((self.periods, self.codes, bin_codes), (2, self.k, n_bins + 1))
        overall = np.einsum("pk,pkb->pb", self._effective_weights, by_cluster)
        return np.concatenate([overall[:, None], by_cluster], axis=1, dtype=float)[..., :-1]


def _is_time_index(sample: PooledSample, j: int) -> bool:
    """Whether column j is a date or a serial number that is wholly later in the later table.

    That says only that time has passed. A serial number is whole, unique, and takes more than half
    of the values in its range.
    """
    values, column = sample.X[j], sample.columns[j]
    before, after = sample.split(values, ~np.isnan(values))
    if not len(before) or not len(after) or after.min() < before.max():
        return False
    is_dense = np.ptp(before) < 2 * sample.weights[sample.periods == 0].sum()
    is_serial = is_dense and not (before % 1).any() and len(np.unique(before)) == len(before)
    return isinstance(column, DateColumn) or (isinstance(column, NumberColumn) and is_serial)


# --- Outliers ---

# The next three are heuristics. An outlier scores higher than all but this share of earlier rows.
OUTLIER_RATE = 0.02
# A cluster's variances and level frequencies are shrunk toward the pooled ones by this many rows.
PRIOR_ROWS = 10
# A cluster's standard deviation is at least this share of the whole column's.
MIN_RELATIVE_STD = 0.05
# Derived: the score z² / 2 that a share OUTLIER_RATE of a normal column exceeds.
NORMAL_SCORE_QUANTILE = stats.chi2.isf(OUTLIER_RATE, 1) / 2
# Arbitrary, and fixed so that the same tables always give the same result.
SPLIT_SEED = 0x0D21_F7ED


def _test_outliers(sample: PooledSample, tested: list[int], alpha: float) -> tuple[Floats, bool]:
    """Return each period's share of outliers, and whether it has grown.

    An outlier is a row with a value that is unlikely in its own cluster. As in split conformal
    prediction, a random half of the earlier rows trains the score, and the other half calibrates
    its threshold. So earlier and later rows alike are judged by a score that they did not train.
    Unlike in that method, both halves help to set the scale of each column's scores.
    """
    is_before = sample.periods == 0
    is_training = is_before & (np.random.default_rng(SPLIT_SEED).random(len(is_before)) < 1 / 2)
    scores = _outlier_scores(sample, tested, is_training)
    held_out = scores[is_before & ~is_training]
    limit = np.quantile(held_out, 1 - OUTLIER_RATE, method="higher") if len(held_out) else np.inf

    counts = sample.count(np.where(is_training, np.nan, scores > limit), 2)[:, 0]  # All rows.
    n_outliers, totals = counts[:, 1], counts.sum(axis=1)
    # The limit is itself an earlier row, which the test must count for it to be exact.
    _, differs = compare_proportions(np.add(n_outliers, [1, 0]), totals, MIN_SHARE_EFFECT, alpha)
    shares = n_outliers / np.maximum(totals, 1)
    return shares, bool(differs and shares[1] > shares[0])


def _outlier_scores(sample: PooledSample, tested: list[int], is_training: Bools) -> Floats:
    """Score each row by its least likely cell, given its cluster.

    A cell's score is the log-likelihood ratio log(p(mode) / p(value)). It is divided by its
    column's upper quantile in the earlier rows, so that a column with a heavy tail does not drown
    the others, but by no less than a normal column's. The row takes the maximum and not the sum,
    so that many columns in which nothing happened do not hide the one in which it did.
    """
    row_scores = np.zeros(len(sample.codes))
    for j in tested:
        column, rows = sample.columns[j], np.flatnonzero(~np.isnan(sample.X[j]))
        if not is_training[rows].any():
            continue
        cells = sample.X[j][rows], sample.codes[rows], is_training[rows], sample.k
        levels = column.levels if isinstance(column, CategoryColumn) else ()
        n_levels = len(sample.common_levels.get(j, levels))
        scores = _level_scores(*cells, n_levels) if n_levels else _number_scores(*cells)
        quantile = np.quantile(scores[sample.periods[rows] == 0], 1 - OUTLIER_RATE)
        scores /= max(quantile, NORMAL_SCORE_QUANTILE)
        row_scores[rows] = np.maximum(row_scores[rows], scores)
    return row_scores


def _level_scores(values: Floats, codes: Ints, is_training: Bools, k: int, n_levels: int) -> Floats:
    """log(p(most common level) / p(level)) within each row's cluster. All arrays are (n,).

    p is the posterior mean under a Dirichlet prior that is centered on the pooled frequencies,
    which themselves have add-one smoothing. Rare levels count as one. So do those past `n_levels`,
    which were picked for being common later, and would seem more so than they are.
    """
    levels = np.where(values < n_levels, values - OTHER_LEVEL, 0).astype(np.intp)
    counts = count_cells((codes, levels), (k, n_levels + 1), is_training)
    pooled = counts.sum(axis=0) + 1
    smoothed = counts + PRIOR_ROWS * pooled / pooled.sum()
    return np.log(smoothed.max(axis=1, keepdims=True) / smoothed)[codes, levels]


def _number_scores(values: Floats, codes: Ints, is_training: Bools, k: int) -> Floats:
    """The log-likelihood ratio under a normal model, (x − μ)² / 2σ². All arrays are (n,).

    μ and σ² are the mean and the shrunk variance of the training rows in each row's cluster. The
    score is 0 in a cluster that has no training row.
    """
    values = values / (np.abs(values).max() or 1)  # So that no square overflows.
    training_codes = codes[is_training]
    sizes = np.bincount(training_codes, minlength=k)
    means = np.bincount(training_codes, values[is_training], k) / np.maximum(sizes, 1)
    squares = np.where(sizes[codes] > 0, (values - means[codes]) ** 2, 0)
    within_ss = np.bincount(training_codes, squares[is_training], k)
    variances = (within_ss + PRIOR_ROWS * within_ss.sum() / sizes.sum()) / (sizes + PRIOR_ROWS)
    variances = np.maximum(variances, MIN_RELATIVE_STD**2 * values.var())
    return squares / one_if_zero(2 * variances)[codes]


# --- The tests of one column ---

# The next two are heuristics, and are quantiles of both tables together. Numbers are binned at
# these. The outer ones also winsorize them, so that a few extreme values make no change.
BIN_QUANTILES = np.arange(1, 200) / 200
# Where the tails begin.
TAIL_QUANTILES = np.array([0.03, 0.97])
# A few examples of new levels fit on one printed line.
MAX_NAMED_LEVELS = 3


class Change(Record, tag="move"):
    """A change in a column that is significant, and large enough to matter."""

    # A cluster's code; None for all rows.
    cluster: int | None
    # What `before` and `after` are: "median", "mean" or "spread", or else the rows whose share.
    measure: str
    is_share: bool
    before: float
    after: float
    effect: float


def _test_column(sample: PooledSample, j: int, alpha: float) -> Iterator[Change]:
    """Test the share of missing values in column j, if it has any, and its observed values."""
    values, column = sample.X[j], sample.columns[j]
    is_missing = np.isnan(values)
    if is_missing.any():
        alpha /= 2
        yield from _test_shares(sample.count(is_missing, 2), {1: "missing"}, alpha)
    if isinstance(column, CategoryColumn):
        yield from _test_levels(sample, j, alpha)
    elif not column.levels and np.isin(values[~is_missing], (0, 1)).all():
        measure = "is true" if isinstance(column, BooleanColumn) else "is 1"
        measure = measure if column.tag is None else f"has {column.tag}"
        yield from _test_shares(sample.count(values, 2), {1: measure}, alpha)
    else:
        yield from _test_numbers(sample, j, alpha)


def _test_levels(sample: PooledSample, j: int, alpha: float) -> Iterator[Change]:
    """Test each level's share; and unless one new level stands out, that of all new ones."""
    values, levels = sample.X[j], sample.columns[j].levels
    n_levels = len(levels)
    bins = np.where(values == OTHER_LEVEL, n_levels, values)  # Rare levels share a last bin.
    counts = sample.count(bins, n_levels + 1)
    n_before, n_after = counts[:, 1:].sum(axis=1)
    is_new = n_before == 0
    measures = {
        code: f"{'new level' if is_new[code] else 'is'} {levels[code]}"
        for code in np.flatnonzero((n_before + n_after)[:n_levels]).tolist()
    }
    yield from (changes := list(_test_shares(counts, measures, alpha / 2)))
    if any(change.measure.startswith("new level") for change in changes):
        return

    # A long tail of levels brings new ones by chance. The Good–Turing estimate of their share is
    # that of the earlier rows whose level occurred only once. Likewise, levels that occurred up to
    # c times will have the share of those that occurred up to c + 1 times. That is the test where
    # only common levels are kept, since some are common by luck, and the pooled rest then grows.
    # Only group 0, all rows, is tested.
    n_seen = sample.common_levels.get(j, n_before[:n_levels])
    cutoff = n_seen.min() if j in sample.common_levels else 0
    is_unfamiliar = np.ones((2, n_levels + 1), bool)
    is_unfamiliar[:, : len(n_seen)] = n_seen <= cutoff + 1, n_seen <= cutoff
    hits, totals = (counts[:, 0] * is_unfamiliar).sum(axis=1), counts[:, 0].sum(axis=1)
    effect, differs = compare_proportions(hits, totals, MIN_COLUMN_EFFECT, alpha / 2)
    before, after = (hits / one_if_zero(totals)).tolist()
    if differs and after > before:
        examples = np.argsort(-(n_after * is_new)[:n_levels], kind="stable")[:MAX_NAMED_LEVELS]
        names = [str(levels[code]) for code in examples if is_new[code] and n_after[code]]
        names = [name for name in names if name != WITHHELD]
        measure = f"new levels, such as {', '.join(names)}" if names else "new levels"
        measure = f"rare or {measure}" if j in sample.common_levels else measure
        yield Change(None, measure, True, before, after, float(effect))


def _test_numbers(sample: PooledSample, j: int, alpha: float) -> Iterator[Change]:
    """Test the distribution; and unless that changed, the tails, where a small new group shows.

    The values are numbers, dates, times or ranks. The unit of the effects is their winsorized
    standard deviation in all rows.
    """
    values, column = sample.X[j], sample.columns[j]
    observed = ~np.isnan(values)
    ordered = np.sort(values[observed])
    edges = np.unique(ordered[(BIN_QUANTILES * len(ordered)).astype(int)])
    if len(edges) == 1:
        return
    half_range = edges[-1] / 2 - edges[0] / 2  # In this unit, no square overflows.
    std = half_range * np.std(ordered.clip(edges[0], edges[-1]) / half_range)
    counts = sample.count(np.where(observed, edges[:-1].searchsorted(values), np.nan), len(edges))
    alphas = _group_alphas(alpha / 2, counts)
    effects, differs = compare_histograms(counts, np.diff(edges / std), alphas)
    for group in np.flatnonzero(differs).tolist():
        yield _describe(sample, j, group - 1 if group else None, float(effects[group]), std)
    if differs.any() or column.levels:  # Ranks have no tails.
        return

    # With a margin, so that no negligible shift carries a point mass into a tail.
    margins = np.array([-1, 1]) * MIN_COLUMN_EFFECT * std
    limits = ordered[(TAIL_QUANTILES * len(ordered)).astype(int)] + margins
    low, high = (column.format(limit, std) for limit in limits.tolist())
    counts = sample.count(np.where(observed, np.digitize(values, limits), np.nan), 3)
    yield from _test_shares(counts, {0: f"below {low}", 2: f"above {high}"}, alpha / 2)


def _describe(sample: PooledSample, j: int, code: int | None, effect: float, std: float) -> Change:
    """Show a change of distribution, in a cluster or in all rows, by a familiar statistic.

    That is the median or else the mean, if it moved by at least half of the Wasserstein distance.
    Otherwise it is the spread.
    """
    rows = ~np.isnan(sample.X[j]) & (code is None or sample.codes == code)
    periods = zip(sample.split(sample.X[j], rows), sample.split(sample.weights, rows), strict=True)
    before, after = (_summarize(values, weights, sample.columns[j]) for values, weights in periods)
    moved = (name for name in before if abs(after[name] - before[name]) >= effect * std / 2)
    measure = next(moved, "spread")
    return Change(code, measure, False, before[measure], after[measure], effect)


def _summarize(values: Floats, weights: Floats, column: Column) -> dict[str, float]:
    """The weighted median, mean, and mean absolute deviation about the mean ("spread").

    The median is the lower one, which is a level even if the values are ranks. As it is one row's
    value, it is coarsened.
    """
    cdf, shares = EmpiricalCDF.of(values[:, None], weights), weights / weights.sum()
    median = coarsened(cdf.inverse(np.array([0.5])), cdf.values, isinstance(column, TIMES)).item()
    mean = float(shares @ values)
    return {"median": median, "mean": mean, "spread": float(shares @ np.abs(values - mean))}


def _test_shares(counts: Floats, measures: dict[int, str], alpha: float) -> Iterator[Change]:
    """Test, in each group, the share of each bin that `measures` has a name for."""
    bins, totals = list(measures), counts.sum(axis=-1, keepdims=True)
    alphas = _group_alphas(alpha, counts)[:, None] / max(len(bins), 1)
    effects, differs = compare_proportions(counts[..., bins], totals, MIN_COLUMN_EFFECT, alphas)
    for group, i in np.argwhere(differs).tolist():
        cluster, effect = group - 1 if group else None, float(effects[group, i])
        before, after = (counts[:, group, bins[i]] / totals[:, group, 0]).tolist()
        yield Change(cluster, measures[bins[i]], True, before, after, effect)


def _group_alphas(alpha: float, counts: Floats) -> Floats:
    """(1 + k,): all rows get half of alpha, and the k clusters share the other half."""
    k = counts.shape[1] - 1
    return alpha / 2 / np.array([1] + [k] * k)


# --- Two-sample tests ---


def compare_proportions(
    counts: Floats, totals: Floats, min_effect: float, alpha: float | Floats
) -> tuple[Floats, Bools]:
    """Cohen's h = |2 arcsin √p₁ − 2 arcsin √p₀| and Fisher's exact test, for p = counts / totals.

    The arguments broadcast to (2, ...). Returns h, and whether h ≥ min_effect and the p-value is
    below alpha, both (...). On the arcsine scale every proportion has the same standard error, so
    50% to 55% is as large as 10% to 13%. The two-sided p-value is twice the smaller tail of the
    hypergeometric distribution, on counts that are rounded to whole rows.
    """
    counts, totals = np.broadcast_arrays(counts, totals)
    angles = 2 * np.arcsin(np.sqrt(np.minimum(counts / one_if_zero(totals), 1)))
    effects = np.where(totals.all(axis=0), np.abs(angles[1] - angles[0]), 0)
    is_large, p_values = effects >= min_effect, np.ones(effects.shape)
    if is_large.any():  # The test is slow, so it runs only where the effect is large enough.
        hits, rows = np.rint(counts[:, is_large]), np.rint(totals[:, is_large])
        margins = rows.sum(axis=0), hits.sum(axis=0), rows[1]
        lower_tail = stats.hypergeom.cdf(hits[1], *margins)
        p_values[is_large] = 2 * np.minimum(lower_tail, stats.hypergeom.sf(hits[1] - 1, *margins))
    return effects, is_large & (p_values < alpha)


def compare_histograms(counts: Floats, spacings: Floats, alpha: Floats) -> tuple[Floats, Bools]:
    """The Wasserstein distance W₁ = Σ |F₁ − F₀| · spacing and the Kolmogorov–Smirnov test.

    counts is (2, ..., bins), F is its cumulative distribution, and `spacings` (bins − 1,) are the
    distances between neighboring bins. Returns W₁, and whether W₁ ≥ MIN_COLUMN_EFFECT and the
    p-value is below alpha, both (...).

    W₁ is how far the rows must move on average to turn one histogram into the other: the size of a
    shift, but it also sees a change of spread or shape. The p-value is the asymptotic one, from
    Kolmogorov's distribution of √(n₀ n₁ / (n₀ + n₁)) · max |F₁ − F₀|. Binning makes it
    conservative.
    """
    totals = counts.sum(axis=-1)
    cdfs = counts.cumsum(axis=-1)[..., :-1] / one_if_zero(totals)[..., None]
    differences = np.abs(cdfs[1] - cdfs[0]) * totals.all(axis=0)[..., None]
    effective_size = totals.prod(axis=0) / one_if_zero(totals.sum(axis=0))
    p_values = stats.kstwobign.sf(np.sqrt(effective_size) * differences.max(axis=-1, initial=0))
    effects = differences @ spacings
    return effects, (effects >= MIN_COLUMN_EFFECT) & (p_values < alpha)


# --- The result ---

# A printout stops after this many columns, and changes of each. `to_frame` has them all.
MAX_PRINTED_COLUMNS, MAX_PRINTED_CHANGES = 10, 4


class DriftedColumn(Record, tag="moved column"):
    """A column's name in X, how it was read, and its changes."""

    name: Any
    column: Column
    changes: tuple[Change, ...]


class Drift(PublicResult, repr=False):
    """What changed between two tables, under one clustering.

    This is the result of `drift`. It prints as a summary and two tables. `to_frame` has a row for
    each cluster's share; one for the share of outliers, whose `measure` is "fit no cluster"; and
    one for each change in a column, within a cluster or in all rows (where `cluster` is None).

    Attributes
    ----------
    changed : bool
        Whether a cluster grew or shrank, the share of outliers grew, or a column drifted, both
        significantly and by enough to matter.
    shares : ndarray of shape (2, n_clusters)
        Each cluster's share of the rows, before and after.
    columns : list
        The names of the columns that drifted, with the largest change first. A change in the share
        of missing values counts, and so does a new level.
    clusters : ndarray of shape (n_clusters,)
        The labels, in ascending order.
    cluster_names : list of str
        The model's names for them, or else the labels as text.
    """

    clusters: Any
    cluster_names: list[str]
    shares: Floats
    _n_rows: tuple[int, int]
    _is_resized: Bools
    # Before and after.
    _outlier_shares: Floats
    _has_more_outliers: bool
    _drifted: tuple[DriftedColumn, ...]
    # The names of the columns that only show that time has passed.
    _time_indexes: tuple[Any, ...]

    @property
    def changed(self) -> bool:
        return bool(self._is_resized.any() or self._has_more_outliers or self._drifted)

    @property
    def columns(self) -> list[Any]:
        return list(dict.fromkeys(drifted.name for drifted in self._drifted))

    def _frame_columns(self) -> dict[str, Any]:
        clusters = labels_or_names(self.clusters, self.cluster_names).tolist()
        by_cluster = zip(clusters, *self.shares, self._is_resized, strict=True)
        rows = [(cluster, None, "share", *rest) for cluster, *rest in by_cluster]
        rows.append((None, None, "fit no cluster", *self._outlier_shares, self._has_more_outliers))
        for drifted in self._drifted:
            for change in drifted.changes:
                cluster = None if change.cluster is None else clusters[change.cluster]
                values = map(_form_of(change, drifted.column).decode, (change.before, change.after))
                rows.append((cluster, drifted.name, change.measure, *values, True))
        headings = "cluster", "column", "measure", "before", "after", "changed"
        table: dict[str, Any] = dict(zip(headings, map(list, zip(*rows, strict=True)), strict=True))
        return table | {"cluster": np.array(table["cluster"], object)}

    def _printouts(self) -> list[Printout]:
        clusters = list(zip(self.cluster_names, *self.shares, self._is_resized, strict=True))
        outliers = "outliers", *self._outlier_shares, self._has_more_outliers
        lines = []
        for name, before, after, changed in [*clusters[:MAX_LISTED_CLUSTERS], outliers]:
            trend = "grew" if after > before else "shrank"
            lines.append((name, *map(format_percent, (before, after)), trend if changed else ""))
        notes = [
            "shares of {:,} rows before, and of {:,} after".format(*self._n_rows),
            "outliers: rows with a value that is unusual for their cluster (about 2% are expected)",
            *note_on_hidden(len(self.clusters), MAX_LISTED_CLUSTERS, "cluster"),
        ]
        if names := [str(name) for name in self._time_indexes]:
            notes.append(f"not compared, as they only show that time has passed: {listed(names)}")
        shares = Printout(["cluster", "before", "after", ""], lines, notes, {""}, self._summary())
        return [shares, self._column_table()] if self._drifted else [shares]

    def _summary(self) -> str:
        if not self.changed:
            return "Nothing has changed: no difference is both significant and large."
        findings = {
            f"{counted(self._is_resized.sum(), 'cluster')} grew or shrank": self._is_resized.any(),
            "the share of outliers grew": self._has_more_outliers,
            f"{counted(len(self.columns), 'column')} drifted": self._drifted,
        }
        return f"Changed: {'; '.join(text for text, holds in findings.items() if holds)}."

    def _column_table(self) -> Printout:
        lines = []
        for drifted in self._drifted[:MAX_PRINTED_COLUMNS]:
            for i, change in enumerate(self._largest(drifted.changes)):
                name, code = "" if i else str(drifted.name), change.cluster
                where = "all rows" if code is None else f"cluster {self.cluster_names[code]}"
                lines.append((name, where, change.measure, *_format_change(change, drifted.column)))
        notes = note_on_hidden(len(self._drifted), MAX_PRINTED_COLUMNS, "column")
        headings = ["column", "in", "what", "before", "after"]
        return Printout(headings, lines, notes, words=headings[:3])

    def _largest(self, changes: tuple[Change, ...]) -> list[Change]:
        """The changes to print. If the table and most clusters changed, only the table's."""
        places = {change.cluster for change in changes}
        if None in places and len(places - {None}) > len(self.clusters) / 2:
            changes = tuple(change for change in changes if change.cluster is None)
        overall_first = sorted(changes, key=lambda x: (x.cluster is not None, -x.effect))
        return overall_first[:MAX_PRINTED_CHANGES]


def _form_of(change: Change, column: Column) -> Column:
    """How to read a change's floats. A spread of dates is a duration, and a mean rank no level."""
    if change.is_share or (isinstance(column, OrderedColumn) and change.measure != "median"):
        return NumberColumn()
    is_span = change.measure == "spread" and isinstance(column, InstantColumn)
    return DurationColumn() if is_span else column


def _format_change(change: Change, column: Column) -> list[str]:
    """The values before and after, with enough digits to tell them apart."""
    values, form = (change.before, change.after), _form_of(change, column)
    if change.is_share:
        return [format_percent(value) for value in values]
    if form.levels:
        return [str(form.decode(value)) for value in values]
    difference, digits = abs(change.after - change.before), digits_to_tell_apart(*values)
    return [form.format(value, difference, digits) for value in values]
