"""Two tables, labeled by one model and read alike, and a sample of the rows of both."""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.neighbors import NearestNeighbors
from sklearn.utils.validation import check_is_fitted

from clustering._core.types import Bools, Floats, Ints
from clustering._explain.groups import Groups, or_one
from clustering._explain.labels import refuse_model_as_table, with_one_noise_label
from clustering._explain.pipelines import steps_of, transformed
from clustering._explain.reading import Labeled, seen_columns
from clustering._tables.frames import column_names
from clustering._tables.messages import listed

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

    def take(self, is_kept: Bools) -> "Sampled":
        kept = self.points[is_kept], self.periods[is_kept], self.codes[is_kept]
        return Sampled(*kept, self.k, self.weights[is_kept])


def read_both(model: Any, X_before: Any, X_after: Any) -> tuple[Groups, Groups]:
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
            Labeled(model, X, X, with_one_noise_label(labels), None, "drift")
            for X, labels in zip(
                (X_before, X_after), _labels(model, X_before, X_after), strict=True
            )
        )
        if not earlier.is_table:
            return earlier.as_clustered(), later.as_clustered()
        before = earlier.own_columns()
        return before, later.own_columns(replace(before.schema, is_mixed=True))


def sample_both(both: tuple[Groups, Groups], clusters: Any, columns: Ints) -> Sampled:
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
