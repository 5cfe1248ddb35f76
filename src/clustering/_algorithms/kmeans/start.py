"""The default start: over-seed, then merge. One good start in place of many restarts.

Lloyd's iteration cannot carry a center from a crowded region to a starved one. Spare centers,
merged away afterwards where they matter least, can. Fritzke's breathing k-means is a relative.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from clustering._algorithms.kmeans.assignment import Space
from clustering._algorithms.kmeans.coresets import Pilot, growing_samples
from clustering._algorithms.kmeans.lloyd import lloyd, tolerance_for
from clustering._algorithms.kmeans.seeding import roulette, spin
from clustering._algorithms.kmeans.ward import ward_merge
from clustering._core.blocks import RowBlocks
from clustering._core.dense_rows import DenseRows
from clustering._core.sampling import sampled
from clustering._core.statistics import weighted_errors
from clustering._core.types import Floats

# A sample has this many rows for each center, within these limits; but never under MIN_ROWS_EACH.
ROWS_EACH = 200
MIN_ROWS, MAX_ROWS = 2048, 20_000
MIN_ROWS_EACH = 40
SEED_GROWTH = 0.3
# Lloyd iterations before and after a merge.
SPREAD_ITERATIONS = 4
SETTLE_ITERATIONS = 10
# A round that gains less than this share of the sum of squares has failed. With many centers,
# rounds are costly and always find a little in the sample's noise, so each center adds a demand.
MIN_GAIN = 1e-3
MIN_GAIN_EACH = 1e-5
MAX_FAILURES = 2
# A spare center starts this share of the way from a center to a badly served row.
SPARE_STEP = 0.5
# In many columns all rows have much the same error, so a few draws would miss a small cluster.
MIN_SPARES = 16
# Centers are dense even where rows are sparse, so more than k spares must fit in this many entries.
SPARE_ENTRIES = 2**20
# When Lloyd's iteration leaves one of the growing samples for the next.
SAMPLE_ITERATIONS = 100
SAMPLE_TOL = 1e-5


class Trial(NamedTuple):
    """Centers, and each sampled row's weighted squared distance to its own."""

    centers: Floats
    errors: Floats


def sample_size(k: int) -> int:
    """Enough rows to place k centers."""
    usual = min(max(ROWS_EACH * k, MIN_ROWS), MAX_ROWS)
    return max(usual, MIN_ROWS_EACH * k)


def overseed_then_merge(rows: RowBlocks, space: Space, k: int, rng: Generator) -> Floats:
    """Return k centers that are near a good optimum."""
    size = sample_size(k)
    sample = sampled(rows, size, rng)
    sample = space.prepare(sample)
    n_seeds = k + _n_spares(2 * k, k, rows.n_columns)
    seeds = roulette(sample, n_seeds, rng, n_trials=1, growth=SEED_GROWTH)
    best = _squeeze(sample, space, sample.take(seeds), k)
    if rows.n_rows <= 2 * size:  # The sample is all the rows.
        return _improve(sample, space, best, rng)

    pilot = Pilot.of(sample, best.centers)
    del sample  # It can be half the size of the table.
    smallest, *larger = growing_samples(rows, pilot, size, rng)
    centers = improve(space.prepare(smallest), space, best.centers, rng)
    for sample in map(space.prepare, larger):
        tolerance = tolerance_for(smallest, space, SAMPLE_TOL)
        run = lloyd(sample, space, centers, SAMPLE_ITERATIONS, tolerance, coasting=True)
        centers = run.assignment.centers
    return centers


def improve(sample: RowBlocks, space: Space, centers: Floats, rng: Generator) -> Floats:
    """Add spare centers where the error is and merge them away, for as long as that helps."""
    return _improve(sample, space, _settle(sample, space, centers), rng)


def _improve(sample: RowBlocks, space: Space, best: Trial, rng: Generator) -> Floats:
    k = len(best.centers)
    n_spare, failures = _n_spares(MIN_SPARES, k, sample.n_columns), 0
    while failures < MAX_FAILURES and best.errors.any():
        drawn = np.unique(spin(best.errors, rng.random(n_spare)))
        spares = _on_the_way(best.centers, sample.take(drawn), space)
        trial = _squeeze(sample, space, np.vstack([best.centers, spares]), k)
        gain = 1 - trial.errors.sum() / best.errors.sum()
        if gain < max(MIN_GAIN, MIN_GAIN_EACH * k):
            n_spare, failures = max(1, n_spare // 2), failures + 1
        if gain > 0:
            best = trial
    return best.centers


def _n_spares(wanted: int, k: int, n_columns: int) -> int:
    """At least k, and as many as are wanted if they take little memory."""
    return max(k, 2, min(wanted, SPARE_ENTRIES // n_columns))


def _on_the_way(centers: Floats, rows: Floats, space: Space) -> Floats:
    """Points between the rows and their centers.

    In many columns, a row's own noise puts it farther from its fellows than even a wrong center
    is, so a spare center on the row itself would attract none of them.
    """
    own = centers[DenseRows(rows).nearest(centers)]
    return space.project(own + SPARE_STEP * (rows - own), rows)


def _squeeze(sample: RowBlocks, space: Space, centers: Floats, k: int) -> Trial:
    """Let too many centers spread, merge them down to k, and let those settle."""
    spread = lloyd(sample, space, centers, SPREAD_ITERATIONS).assignment
    merged = ward_merge(spread.centers, spread.totals.weight, k)
    return _settle(sample, space, space.project(merged, merged))


def _settle(sample: RowBlocks, space: Space, centers: Floats) -> Trial:
    settled = lloyd(sample, space, centers, SETTLE_ITERATIONS).assignment
    errors = sample.join(weighted_errors, settled.labels, settled.centers, dtype=np.float64)
    return Trial(settled.centers, errors)
