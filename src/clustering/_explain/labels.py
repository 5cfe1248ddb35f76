"""Cluster labels: from a model or from the caller, checked, and compared."""

from typing import Any

import numpy as np
from scipy import sparse, stats
from scipy.sparse.csgraph import min_weight_full_bipartite_matching
from sklearn.utils.validation import check_is_fitted

from clustering._core.types import Bools, Ints
from clustering._explain.pipelines import steps_of
from clustering._tables.frames import is_lazy

MISSING_LABELS = "The labels have missing values or mixed types. Give each row a label."
# Pairing takes time in proportion to classes × clusters, and cannot be interrupted.
MAX_PAIRS = 10**10
# Labels are taken to be of the same rows if chance would let them agree so well this seldom.
SAME_ROWS_CHANCE = 1e-3


def labels_for(X: Any, source: Any) -> Any:
    """The labels that a fitted clusterer gives X; or `source` itself, if it is labels."""
    if hasattr(source, "predict"):
        return _within_size_limits(source.predict(X), steps_of(source)[-1])
    if hasattr(source, "fit"):
        clusterer = steps_of(source)[-1]
        check_is_fitted(clusterer, "labels_")
        return clusterer.labels_
    if is_lazy(source) and source.ndim == 1:
        return source
    return as_labels(source)


def _within_size_limits(predicted: Any, clusterer: Any) -> Any:
    """`predict` knows no size limits, so the rows that were fitted under some keep `labels_`."""
    has_limits = any(getattr(clusterer, name, None) for name in ("size_min", "size_max"))
    if not (has_limits and hasattr(clusterer, "labels_")):
        return predicted
    predicted, fitted = np.asarray(predicted), np.asarray(clusterer.labels_)
    return fitted if _are_of_same_rows(predicted, fitted) else predicted


def _are_of_same_rows(first: Ints, second: Ints) -> bool:
    """Whether two labelings agree more than those of other rows, or another order, would."""
    n = len(first)
    if len(second) != n:
        return False
    k = max(first.max(), second.max()) + 1
    by_chance = np.bincount(first, minlength=k) @ np.bincount(second, minlength=k) / n**2
    n_agreeing = np.count_nonzero(first == second)
    return bool(stats.binom.sf(n_agreeing - 1, n, by_chance) < SAME_ROWS_CHANCE)


def refuse_model_as_table(X: Any, user: str) -> None:
    """Catch arguments in the wrong order, which would otherwise fail far from their cause."""
    if hasattr(X, "fit") and not hasattr(X, "shape"):
        raise TypeError(f"{user} got a model in place of X. Swap the arguments.")


def as_labels(values: Any) -> Any:
    """The values as a 1-D array."""
    labels = np.asarray(values)
    if labels.ndim != 1:
        raise ValueError("Expected a fitted clusterer, or one label for each row of X.")
    if np.ma.is_masked(values):
        raise ValueError(MISSING_LABELS)
    if labels.dtype.kind == "U":  # NumPy makes text of a NaN in a list of text.
        distinct(np.asarray(values, object))
    return labels


def distinct(labels: Any) -> Any:
    """The distinct labels, rising."""
    try:
        found = np.unique(labels)
        has_gaps = (found != found).any()
    except TypeError:
        raise ValueError(MISSING_LABELS) from None
    if has_gaps:
        raise ValueError(MISSING_LABELS)
    return found


def cluster_name(label: Any) -> str:
    """A label as text. By scikit-learn's convention, -1 is noise."""
    return "noise" if str(label) in ("-1", "-1.0") else str(label)


def is_noise(clusters: Any) -> Bools:
    """Which of these distinct labels stands for noise."""
    return np.array([cluster_name(label) == "noise" for label in clusters], bool)


def overlaps(first: Any, second: Any) -> Any:
    """The sparse table of how many rows have each pair of distinct labels."""
    rows = distinct(first).searchsorted(first)
    columns = distinct(second).searchsorted(second)
    return sparse.csr_array((np.ones(len(rows)), (rows, columns)))


def most_paired(overlaps: Any) -> int:
    """The most rows that agree when each label is paired with at most one of the other kind."""
    if overlaps.shape[0] > overlaps.shape[1]:
        overlaps = overlaps.T.tocsr()
    fewer, more = overlaps.shape
    if fewer * more > MAX_PAIRS:
        raise ValueError(
            f"{fewer:,} × {more:,} distinct labels are past the limit of {MAX_PAIRS:,} pairs. "
            "Compare them with sklearn.metrics.adjusted_rand_score."
        )
    # The solver minimizes, pairs every row, and takes a cost of 0 for no edge. So a pair costs a
    # fixed price less its overlap, and each row may take a partner of its own at the full price.
    price = overlaps.max() + 1
    costs = overlaps.copy()
    costs.data = price - costs.data
    unpaired = price * sparse.identity(fewer)
    costs = sparse.csr_array(sparse.hstack([costs, unpaired]))
    # Older SciPy takes only 32-bit indices here.
    costs.indices, costs.indptr = costs.indices.astype(np.int32), costs.indptr.astype(np.int32)
    rows, partners = min_weight_full_bipartite_matching(costs)
    return int(price * fewer - costs[rows, partners].sum())
