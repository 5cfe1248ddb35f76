"""What KMeans keeps between calls of `partial_fit`."""

import sys
from dataclasses import dataclass
from math import sqrt
from typing import Any

import numpy as np

from clustering._algorithms.kmeans.stream.fit import State
from clustering._algorithms.kmeans.stream.merging import anonymous
from clustering._algorithms.kmeans.stream.summary import Summary, room_for
from clustering._core.model import Record
from clustering._core.sampling import census
from clustering._core.statistics import Box
from clustering._core.types import Floats
from clustering._core.units import unit_for, unit_for_points
from clustering._estimators.counts import read_candidates
from clustering._tables.read import Table

# The micro-clusters are dense, and a batch holds about five tables of their size.
MAX_SUMMARY_ENTRIES = 2**27
# Merging them takes time in proportion to the square of their number.
MAX_CLUSTERS = 4_096


@dataclass(frozen=True, eq=False)
class Stream(Record, tag="stream"):
    """The summary of all rows so far, in the caller's units, since each batch picks its own."""

    points: Floats
    weights: Floats
    counts: Floats
    # Where the next batch's randomness starts.
    seed: int
    # The two errors of a `State`, as roots of mean squares, which stay in range where sums may not.
    spread: float = 0.0
    usual_spread: float = 0.0

    @classmethod
    def of(cls, state: State, unit: float, weight_unit: float, seed: int) -> "Stream":
        """From a state in these units."""
        points, weights, counts, error = state.summary
        return cls(
            points=points if unit == 1 else points * unit,
            weights=weights * weight_unit,
            counts=counts,
            seed=seed,
            spread=unit * sqrt(error / weights.sum()) if error else 0.0,
            usual_spread=unit * sqrt(state.usual_error),
        )

    def state(self, centers: Floats | None, unit: float, weight_unit: float) -> State:
        """The inverse of `of`, with the model's centers if it has any."""
        points = self.points if unit == 1 else self.points / unit
        weights = self.weights / weight_unit
        error = (self.spread / unit) ** 2 * weights.sum()
        if centers is not None:
            centers = np.divide(centers, unit, dtype=np.float64)
        return State(
            Summary(points, weights, self.counts, error), centers, (self.usual_spread / unit) ** 2
        )

    def anonymous(self, centers: Floats) -> "Stream":
        """The stream as it is pickled, in which no micro-cluster gives away a row."""
        unit, weight_unit = unit_for_points(self.points), _power_of_two(self.weights.max())
        state = self.state(centers, unit, weight_unit)
        assert state.centers is not None
        summary = anonymous(state.summary, state.centers)
        if len(summary.points) == len(self.points):
            return self
        return self.of(state._replace(summary=summary), unit, weight_unit, self.seed)

    def unit_beside(self, table: Table) -> float:
        """A unit of length that suits both the summary and the batch."""
        batch_unit = table.unit  # It refuses a batch that no unit suits.
        if not len(self.points):
            return batch_unit
        box = Box.around(self.points)
        magnitude = max(box.high.max(), -box.low.min(), table.survey.magnitude)
        return unit_for(box + table.survey.box, magnitude)

    def weight_unit_beside(self, table: Table) -> float:
        """A unit of weight that suits both."""
        return _power_of_two(max(self.weights.max(initial=0), table.weight_unit))


def first_stream(centers: Floats | None, sizes: Floats | None, table: Table, seed: int) -> Stream:
    """The stream before its first batch: empty, or a fitted model's centers at their sizes."""
    if centers is None:
        return Stream(np.empty((0, table.rows.n_columns)), np.empty(0), np.empty(0), seed)
    if sizes is None or len(sizes) != len(centers):  # Then the past counts as much as this batch.
        sizes = np.full(len(centers), table.rows.sweep(census)[1] / len(centers))
    points = np.asarray(centers, np.float64)[sizes > 0]
    return Stream(points, sizes[sizes > 0], np.ones(len(points)), seed)


def streamed_count(n_clusters: Any, fitted_count: int | None, n_columns: int) -> int:
    """The number of clusters for `partial_fit`, which cannot choose it."""
    counts, limit = read_candidates(n_clusters, n_rows=sys.maxsize)
    k = fitted_count if counts[0] < limit else limit
    if k is None:
        raise ValueError(
            "partial_fit cannot choose among numbers of clusters. Give one number as "
            "n_clusters, or call fit on a first sample and go on from there."
        )
    room = room_for(k, n_columns)
    if k > MAX_CLUSTERS or room * n_columns > MAX_SUMMARY_ENTRIES:
        raise ValueError(
            f"partial_fit keeps {room:,} dense points of {n_columns:,} columns for {k:,} "
            f"clusters. The limits are {MAX_CLUSTERS:,} clusters and {MAX_SUMMARY_ENTRIES:,} "
            "entries. Use fewer clusters or columns, as with HashingVectorizer(n_features=2**16)."
        )
    return k


def _power_of_two(value: float) -> float:
    """The largest that is no more than the value."""
    return float(2.0 ** (np.frexp(value)[1] - 1))
