"""A whole fit under limits on size, after Bradley, Bennett and Demiriz (2000).

It is Lloyd's iteration with another assignment step: each row goes to its cheapest center, where
every cluster has a price that keeps its size within the limits.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from clustering._algorithms.kmeans.assignment import Space
from clustering._algorithms.kmeans.directions import without_empty
from clustering._algorithms.kmeans.fit import Result, Settings
from clustering._algorithms.kmeans.limited.cheapest import CheapestCenter
from clustering._algorithms.kmeans.limited.limits import Limits
from clustering._algorithms.kmeans.limited.packing import packed
from clustering._algorithms.kmeans.limited.start import Sample, swap_and_anneal
from clustering._algorithms.kmeans.lloyd import StoppingRule, lloyd, tolerance_for
from clustering._core.blocks import RowBlocks
from clustering._core.rows import Rows
from clustering._core.sampling import census
from clustering._core.statistics import by_falling_size, inertia
from clustering._core.types import Floats, Ints, Tick

# The default start searches among this many rows for each cluster.
SEARCH_ROWS = 50
# If the table has LARGE_TABLE rows for each, it goes on with a sample of SAMPLE_ROWS for each.
LARGE_TABLE = 2_500
SAMPLE_ROWS = 600
SAMPLE_ITERATIONS = 30
# After the default start, iterations end once one gains less than this many times `tol`. On a
# large table the sample has done the fine work, and a pass costs far more.
GAIN_PER_TOL = 10
GAIN_PER_TOL_IF_LARGE = 100


class SmallGain(NamedTuple):
    """Stop when the rows' mean squared distance falls by little.

    Clusters that limits have cut out of one cloud can turn about it for a hundred iterations, each
    a costly one, and gain next to nothing.
    """

    least_gain: float

    def is_met(self, centers: Floats, squared_moves: Floats) -> bool:
        # A center's move to the mean lowers its rows' squared distances by the move's square.
        return bool(squared_moves.mean() <= self.least_gain)


def limited_kmeans(
    rows: RowBlocks, limits: Limits, settings: Settings, rng: Generator, tick: Tick
) -> Result:
    """Return the best of `n_init` runs. With weights, its sizes may yet miss the limits.

    A start that the caller chose is not adapted to the limits. Under the cosine metric, rows of
    zeros cost the same anywhere and add nothing to a direction, so they count only toward sizes.
    """
    k = len(limits.low)
    rows = rows.cache(lambda block: block)  # Where they must be read, read them once.
    directed = rows.map(without_empty) if settings.spherical else rows
    space = Space.of(rows, settings.spherical)
    shares = limits.scaled(1 / rows.sweep(census)[1])

    def run() -> Result:
        centers = settings.start(directed, space, k, rng)
        if settings.has_default_start and k > 1:
            centers, prices, rule = _adapted(centers, directed, space, shares, settings, rng, tick)
        else:
            prices, rule = np.zeros(k), tolerance_for(directed, space, settings.tol)

        assign = partial(CheapestCenter.to, limits, prices)
        best, n_iter, converged = lloyd(
            rows,
            space,
            centers,
            settings.max_iter,
            rule,
            assign=assign,
            stored_as=settings.dtype,
            tick=tick,
        )
        assert isinstance(best, CheapestCenter)  # An assignment moves to one of its own kind.
        if limits.breaches(best.totals.weight).any():
            best = _repacked(best, settings)
        if not settings.keep_order:
            best = best.renumbered(by_falling_size(best.totals.weight, best.centers))
        return Result(
            centers=best.centers,
            labels=rows.join(_final_labels, best.labels, best.centers, dtype=np.int32),
            inertia=directed.sweep(inertia, best.labels, best.centers),
            n_filled=int(np.count_nonzero(best.totals.count)),
            n_iter=n_iter,
            converged=converged,
            sizes=best.totals.weight,
        )

    def rank(result: Result) -> tuple[float, float]:
        return float(np.abs(limits.breaches(result.sizes)).sum()), result.inertia

    return min((run() for _ in range(settings.n_init)), key=rank)


def _adapted(
    centers: Floats,
    rows: RowBlocks,
    space: Space,
    shares: Limits,
    settings: Settings,
    rng: Generator,
    tick: Tick,
) -> tuple[Floats, Floats, StoppingRule]:
    """Centers and prices that suit the limits, and the rule by which to stop from there."""
    best = swap_and_anneal(Sample.of(rows, space, shares, SEARCH_ROWS, rng), centers, rng, tick)
    mean_error = best.inertia() / best.rows.n_rows
    rule = SmallGain(GAIN_PER_TOL * settings.tol * mean_error)
    if rows.n_rows < LARGE_TABLE * len(centers):
        return best.centers, best.market.prices, rule

    sample = Sample.of(rows, space, shares, SAMPLE_ROWS, rng)
    assign = partial(CheapestCenter.to, sample.limits, best.market.prices)
    last = lloyd(sample.rows, space, best.centers, SAMPLE_ITERATIONS, rule, assign=assign)[0]
    assert isinstance(last, CheapestCenter)
    rule = SmallGain(GAIN_PER_TOL_IF_LARGE * settings.tol * mean_error)
    return last.centers, last.market.prices, rule


def _repacked(rounded: CheapestCenter, settings: Settings) -> CheapestCenter:
    """Rows moved to mend a breach that rounding left, and the centers at their new means."""
    space, limits = rounded.space, rounded.limits
    whole = CheapestCenter.of(packed(rounded.market, limits), space, limits)
    centers = space.project(whole.totals.means(space.anchor, whole.centers), whole.centers)
    return replace(whole, centers=centers.astype(settings.dtype).astype(np.float64))


def _final_labels(block: Rows, labels: Ints, centers: Floats) -> Ints:
    """A row of no weight takes up no room, so it goes to its nearest center."""
    weightless = block.weights_of() == 0
    return np.where(weightless, block.nearest(centers), labels) if weightless.any() else labels
