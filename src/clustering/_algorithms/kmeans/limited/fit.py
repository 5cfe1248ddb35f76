"""A whole fit under limits on size, after Bradley, Bennett and Demiriz (2000).

It is Lloyd's iteration with another assignment step: each row goes to its cheapest center, where
every cluster has a price that keeps its size within the limits.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.random import Generator

from clustering._algorithms.kmeans.assignment import Space
from clustering._algorithms.kmeans.directions import without_empty
from clustering._algorithms.kmeans.fit import Result, Settings
from clustering._algorithms.kmeans.limited.cheapest import CheapestCenter
from clustering._algorithms.kmeans.limited.limits import Limits
from clustering._algorithms.kmeans.limited.packing import packed
from clustering._algorithms.kmeans.limited.start import Start, swap_and_anneal
from clustering._algorithms.kmeans.lloyd import StoppingRule, lloyd, tolerance_for
from clustering._core.blocks import RowBlocks
from clustering._core.rows import Rows
from clustering._core.sampling import census, sampled
from clustering._core.statistics import by_falling_size, inertia
from clustering._core.types import Floats, Ints, Tick

# On a table with LARGE_TABLE rows for each cluster, the default start goes on with a sample.
LARGE_TABLE = 2_500
SAMPLE_ROWS = 600
SAMPLE_ITERATIONS = 30
# After the default start, iterations end once one gains less than this many times `tol`. On a
# large table the sample has done the fine work, and a pass costs far more.
GAIN_PER_TOL = 10
GAIN_PER_TOL_IF_LARGE = 100


@dataclass(frozen=True)
class SmallGain:
    """Stop when the average cluster's error falls by less than a share of itself.

    Clusters that limits have cut out of one cloud can turn about it for a hundred iterations, each
    a costly one, and gain next to nothing.
    """

    share: float
    # The mean squared distance in each cluster. A move to the mean lowers it by the move's square.
    errors: Floats

    def is_met(self, centers: Floats, squared_moves: Floats) -> bool:
        errors = np.maximum(self.errors, np.median(self.errors))
        if not errors.all():
            return not squared_moves.any()
        return bool((squared_moves / errors).mean() <= self.share)


def limited_kmeans(
    rows: RowBlocks,
    limits: Limits,
    settings: Settings,
    adapts_start: bool,
    rng: Generator,
    tick: Tick,
) -> Result:
    """Return the best of `n_init` runs. With weights, its sizes may yet miss the limits.

    A start that the caller chose is not adapted to the limits. Under the cosine metric, rows of
    zeros cost the same anywhere and add nothing to a direction, so they count only toward sizes.
    """
    k = len(limits.low)
    directed = rows.map(without_empty) if settings.spherical else rows
    space = Space.of(rows, settings.spherical)
    rows = space.prepare(rows)

    def run() -> Result:
        centers = settings.start(directed, space, k, rng)
        prices: Floats = np.zeros(k)
        if adapts_start and k > 1:
            shares = limits.scaled(1 / rows.sweep(census)[1])
            start = swap_and_anneal(directed, space, centers, shares, rng, tick)
            centers, prices, rule = _refined(start, rows, space, shares, settings.tol, rng)
        else:
            rule = tolerance_for(directed, space, settings.tol)

        last, n_iter, converged = lloyd(
            rows,
            space,
            centers,
            settings.max_iter,
            rule,
            polish=settings.dtype,
            tick=tick,
            assign=partial(CheapestCenter.to, limits, prices),
            coasting=adapts_start,
        )
        assert isinstance(last, CheapestCenter)  # An assignment moves to one of its own kind.

        best = _within_limits(last, settings)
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


def _refined(
    start: Start, rows: RowBlocks, space: Space, shares: Limits, tol: float, rng: Generator
) -> tuple[Floats, Floats, StoppingRule]:
    """The centers, prices and stopping rule for all rows. A large table begins with a sample."""
    centers, prices, errors = start
    fine = SmallGain(GAIN_PER_TOL * tol, errors)
    if rows.n_rows < LARGE_TABLE * len(centers):
        return centers, prices, fine
    sample = space.prepare(sampled(rows, SAMPLE_ROWS * len(centers), rng))
    assign = partial(CheapestCenter.to, shares.scaled(sample.sweep(census)[1]), prices)
    run = lloyd(sample, space, centers, SAMPLE_ITERATIONS, fine, assign=assign, coasting=True)
    last = run.assignment
    assert isinstance(last, CheapestCenter)
    coarse = SmallGain(GAIN_PER_TOL_IF_LARGE * tol, errors)
    return last.centers, last.prices, coarse


def _within_limits(assignment: CheapestCenter, settings: Settings) -> CheapestCenter:
    """If rounding has breached a limit: rows moved to mend that, and the centers at their means."""
    if not assignment.limits.breaches(assignment.totals.weight).any():
        return assignment
    assignment = packed(assignment)
    means = assignment.totals.means(assignment.space.anchor, assignment.centers)
    centers = assignment.space.project(means, assignment.centers)
    return replace(assignment, centers=centers.astype(settings.dtype).astype(np.float64))


def _final_labels(block: Rows, labels: Ints, centers: Floats) -> Ints:
    """A row of no weight takes up no room, so it goes to its nearest center."""
    weightless = block.weights_of() == 0
    return np.where(weightless, block.nearest(centers), labels) if weightless.any() else labels
