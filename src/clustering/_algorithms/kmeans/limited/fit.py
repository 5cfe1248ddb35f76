"""A whole fit under limits on size (Bradley, Bennett and Demiriz 2000).

It is Lloyd's iteration with another assignment step: each row goes to its cheapest center, where
every cluster has a price that keeps its size within the limits.
"""

from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np
from numpy.random import Generator

from clustering._algorithms.kmeans.assignment import Space
from clustering._algorithms.kmeans.directions import without_empty
from clustering._algorithms.kmeans.fit import Result, Settings
from clustering._algorithms.kmeans.limited.cheapest import CheapestCenter
from clustering._algorithms.kmeans.limited.limits import Limits
from clustering._algorithms.kmeans.limited.packing import packed
from clustering._algorithms.kmeans.limited.start import swap_and_anneal
from clustering._algorithms.kmeans.lloyd import Tolerance, lloyd, tolerance_for
from clustering._core.blocks import RowBlocks
from clustering._core.rows import Rows
from clustering._core.sampling import census, sampled
from clustering._core.statistics import by_falling_size, inertia
from clustering._core.types import Floats, Ints, Tick

# On a large table the default start goes on with samples: first this many rows for each cluster,
# and then GROWTH times as many, for as long as the table is that much larger still.
FIRST_SAMPLE_ROWS = 400
GROWTH = 6
SAMPLE_ITERATIONS = 20


def limited_kmeans(
    rows: RowBlocks, limits: Limits, settings: Settings, searches: bool, rng: Generator, tick: Tick
) -> Result:
    """Return the best of `n_init` runs. With weights, its sizes may yet miss the limits.

    If it `searches`, each start is first adapted to the limits. Under the cosine metric, rows of
    zeros cost the same anywhere and add nothing to a direction, so they count only toward sizes.
    """
    k = len(limits.low)
    directed = rows.map(without_empty) if settings.spherical else rows
    space = Space.of(rows, settings.spherical)
    tolerance = tolerance_for(directed, space, settings.tol)

    def run() -> Result:
        centers = settings.start(directed, space, k, rng)
        prices: Floats = np.zeros(k)
        if searches and k > 1:
            shares = limits.scaled(1 / rows.sweep(census)[1])
            centers, prices = swap_and_anneal(directed, space, centers, shares, rng, tick)
            centers, prices = _on_samples(rows, space, centers, prices, shares, tolerance, rng)
        assign = partial(CheapestCenter.to, limits, prices)
        last, n_iter, converged = lloyd(
            rows, space, centers, settings.max_iter, tolerance, settings.dtype, tick, assign
        )
        best = _within_limits(cast(CheapestCenter, last), settings)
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


def _on_samples(
    rows: RowBlocks,
    space: Space,
    centers: Floats,
    prices: Floats,
    shares: Limits,
    tolerance: Tolerance,
    rng: Generator,
) -> tuple[Floats, Floats]:
    """Better centers and prices from growing samples, which spares passes over all rows."""
    size = FIRST_SAMPLE_ROWS * len(centers)
    while GROWTH * size <= rows.n_rows and size <= rows.max_gathered:
        sample = sampled(rows, size, rng)
        assign = partial(CheapestCenter.to, shares.scaled(sample.sweep(census)[1]), prices)
        run = lloyd(sample, space, centers, SAMPLE_ITERATIONS, tolerance, assign=assign)
        centers, prices = run.assignment.centers, cast(CheapestCenter, run.assignment).prices
        size *= GROWTH
    return centers, prices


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
