"""A move, and the search for one in all rows and within each cluster."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from clustering._core.model import Record
from clustering._core.types import Floats
from clustering._explain.drift.periods import Sampled
from clustering._explain.drift.statistics import Comparison, compare_shares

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


class Aspect(NamedTuple):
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
) -> Aspect:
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
    return Aspect(moves, size)
