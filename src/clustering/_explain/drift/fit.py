"""From a model and two tables to their drift: compare the clusters' shares, misfits and columns."""

from typing import Any

import numpy as np

from clustering._core.types import Ints
from clustering._explain.drift.columns import compare_column
from clustering._explain.drift.misfits import count_misfits
from clustering._explain.drift.periods import Sampled, read_both, sample_both
from clustering._explain.drift.result import Drift, MovedColumn
from clustering._explain.drift.statistics import compare_shares
from clustering._explain.groups import Groups
from clustering._explain.labels import names_of
from clustering._explain.pipelines import steps_of
from clustering._tables.schema import Column, Kind, Schema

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


def _all_clusters(model: Any, both: tuple[Groups, Groups]) -> Any:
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
