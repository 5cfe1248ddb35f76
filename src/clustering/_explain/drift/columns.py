"""How one column moved: its gaps, and its values or levels, in all rows and in each cluster."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from clustering._core.model import Record
from clustering._core.types import Floats
from clustering._explain.drift.periods import Sampled
from clustering._explain.drift.statistics import Comparison, compare_histograms, compare_shares
from clustering._explain.formats import in_form
from clustering._explain.groups import or_one
from clustering._tables.schema import OTHER_LEVEL, Column, Kind

# A move matters from this many standard deviations on, which is what Cohen calls small.
LEAST_EFFECT = 0.2
# Numbers are binned at these quantiles. The outer ones also cap them, so no outlier makes a move.
EDGES = np.arange(1, 200) / 200
# The quantiles, of both tables together, at which the tails begin.
TAILS = np.array([0.03, 0.97])
MAX_NAMED_LEVELS = 3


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


class Aspect(NamedTuple):
    """What was found about one side of a column, such as its gaps."""

    moves: list[Move]
    # To rank columns by: the effect in all rows, plus the mean effect within the clusters. When a
    # shift sends rows to other clusters, other columns move within those, but not in all rows.
    size: float


def compare_column(rows: Sampled, position: int, column: Column, alpha: float) -> Aspect:
    """All of a column's moves. If nothing changed, the chance of finding any is under `alpha`."""
    values = rows.points[:, position]
    is_gap = np.isnan(values)
    alpha /= 2 if is_gap.any() else 1
    aspects = [_shares(*rows.counts(is_gap, 2), {1: "missing"}, alpha)] if is_gap.any() else []
    if column.kind == Kind.CATEGORY:
        aspects += _levels(rows, values, column, alpha)
    elif column.kind != Kind.ORDERED and np.isin(values[~is_gap], (0, 1)).all():
        measure = f"has {column.tag}" if column.tag is not None else f"is {_yes(column)}"
        counts = _known_counts(rows, values, 2)
        aspects.append(_shares(*counts, {1: measure}, alpha))
    else:
        aspects += _numbers(rows, values, column, alpha)
    moves = [move for aspect in aspects for move in aspect.moves]
    return Aspect(moves, max((aspect.size for aspect in aspects if aspect.moves), default=0))


def _yes(column: Column) -> str:
    return "true" if column.kind == Kind.BOOLEAN else "1"


def _known_counts(rows: Sampled, bins: Floats, n_bins: int) -> tuple[Floats, Floats]:
    """`counts`, without the rows whose bin is NaN."""
    overall, by_cluster = rows.counts(np.nan_to_num(bins, nan=n_bins).astype(np.intp), n_bins + 1)
    return overall[..., :-1], by_cluster[..., :-1]


def _both_ways(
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


def _shares(overall: Floats, by_cluster: Floats, measures: dict[int, str], alpha: float) -> Aspect:
    """Compare the share of each bin that has a measure."""
    bins = list(measures)

    def compare(counts: Floats, alpha: float) -> Comparison:
        totals = counts.sum(axis=-1, keepdims=True)
        return compare_shares(counts[..., bins], totals, LEAST_EFFECT, alpha / len(bins))

    finds, size = _both_ways(compare, overall, by_cluster, alpha)
    moves = []
    for cluster, (place,), effect in finds:
        counts = overall if cluster is None else by_cluster[:, cluster]
        before, after = (counts[:, bins[place]] / counts.sum(axis=1)).tolist()
        moves.append(Move(cluster, measures[bins[place]], True, before, after, effect))
    return Aspect(moves, size)


def _levels(rows: Sampled, codes: Floats, column: Column, alpha: float) -> Iterator[Aspect]:
    """Each level's share; and unless one new level stands out, that of all new levels together."""
    n_levels = len(column.levels)
    bins = np.where(codes == OTHER_LEVEL, n_levels, codes)
    overall, by_cluster = _known_counts(rows, bins, n_levels + 1)
    n_before, n_after = by_cluster.sum(axis=1)
    is_new = n_before == 0
    measures = {
        code: f"{'new level' if is_new[code] else 'is'} {column.levels[code]}"
        for code in np.flatnonzero((n_before + n_after)[:n_levels]).tolist()
    }
    if measures:
        yield (each := _shares(overall, by_cluster, measures, alpha / 2))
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
        yield Aspect([Move(None, measure, True, before, after, effect[0])], 2 * effect[0])


def _numbers(rows: Sampled, values: Floats, column: Column, alpha: float) -> Iterator[Aspect]:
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
    ends = (
        ordered[(TAILS * len(ordered)).astype(int)] + np.array([-1, 1]) * LEAST_EFFECT * deviation
    )
    low, high = (in_form(end, column, deviation) for end in ends.tolist())
    bins = np.where(is_known, np.digitize(values, ends), np.nan)
    yield _shares(*_known_counts(rows, bins, 3), {0: f"below {low}", 2: f"above {high}"}, alpha / 2)


def _bulk(rows: Sampled, values: Floats, edges: Floats, deviation: float, alpha: float) -> Aspect:
    """Compare histograms, on a scale of the column's standard deviation in all rows."""
    is_known = ~np.isnan(values)
    bins = np.where(is_known, edges[:-1].searchsorted(values), np.nan)

    def compare(counts: Floats, alpha: float) -> Comparison:
        return compare_histograms(counts, np.diff(edges / deviation), LEAST_EFFECT, alpha)

    finds, size = _both_ways(compare, *_known_counts(rows, bins, len(edges)), alpha)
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
