"""How far two samples differ, and how likely chance alone is to part them so.

Every array here has the period first: 0 is before, and 1 is after.
"""

from typing import NamedTuple

import numpy as np
from scipy import stats

from clustering._core.types import Bools, Floats
from clustering._explain.groups import or_one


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
