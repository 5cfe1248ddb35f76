"""How a column of numbers, dates or ranks moved."""

from collections.abc import Iterator

import numpy as np

from clustering._core.types import Floats
from clustering._explain.drift.moves import (
    LEAST_EFFECT,
    Aspect,
    Move,
    both_ways,
    known_counts,
    share_moves,
)
from clustering._explain.drift.periods import Sampled
from clustering._explain.drift.statistics import Comparison, compare_histograms
from clustering._explain.formats import in_form
from clustering._tables.schema import Column, Kind

# Numbers are binned at these quantiles. The outer ones also cap them, so no outlier makes a move.
EDGES = np.arange(1, 200) / 200
# The quantiles, of both tables together, at which the tails begin.
TAILS = np.array([0.03, 0.97])


def number_moves(rows: Sampled, values: Floats, column: Column, alpha: float) -> Iterator[Aspect]:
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


def _bulk(rows: Sampled, values: Floats, edges: Floats, deviation: float, alpha: float) -> Aspect:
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
    return Aspect(moves, size)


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
