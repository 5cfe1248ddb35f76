"""The default start: over-seed, then merge. One good start in place of many restarts.

Lloyd's iteration cannot carry a center from a crowded region to a starved one. Spare centers,
merged away afterwards where they matter least, can. Fritzke's breathing k-means is a relative.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from clustering._algorithms.kmeans.assignment import Space
from clustering._algorithms.kmeans.coresets import growing_samples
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
# Lloyd iterations after a merge. With fewer, a better trial can still look worse.
SETTLE_ITERATIONS = 10
# A spare center starts this share of the way from a center to a row. In many columns the row's own
# noise is most of that way, and a spare that went farther would attract no other row.
SPARE_STEP = 0.1
# Rounds end with one that gains less than this share of the sum of squares. With many centers,
# rounds are costly and always find a little in the sample's noise, so each center adds a demand.
MIN_GAIN = 1e-3
MIN_GAIN_EACH = 1e-5
# In many columns all rows have much the same error, so a few draws would miss a small cluster.
# A round draws a spare center for each column up to this many, even if k is less.
WIDE_SPARES = 16
# Centers are dense even where rows are sparse, so spares shrink to fit in this many entries.
SPARE_ENTRIES = 2**19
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
    sample = sampled(rows, sample_size(k), rng).prepared()
    n_seeds = k + _affordable(2 * k, k, rows.n_columns)
    seeds = roulette(sample, n_seeds, rng, n_trials=1, doubling=True)
    best = _squeeze(sample, space, sample.take(seeds), k)
    if sample.n_rows == rows.n_rows:
        return _improve(sample, space, best, rng)

    # That sample may have missed rare clusters. These are drawn so as to have them.
    samples = growing_samples(rows, sample, best.centers, sample_size(k), rng)
    sample = samples.pop(0).prepared()
    centers = _improve(sample, space, _settle(sample, space, best.centers), rng)
    for larger in samples:
        centers = _converge(larger.prepared(), space, centers)
    return centers


def _improve(sample: RowBlocks, space: Space, best: Trial, rng: Generator) -> Floats:
    """Add spare centers where the error is and merge them away, for as long as that helps."""
    k = len(best.centers)
    least_gain = max(MIN_GAIN, MIN_GAIN_EACH * k)
    while error := best.errors.sum():
        trial = _squeeze(sample, space, _with_spares(sample, space, best, rng), k)
        gain = 1 - trial.errors.sum() / error
        if gain > 0:
            best = trial
        if gain < least_gain:
            break
    return best.centers


def _with_spares(sample: RowBlocks, space: Space, best: Trial, rng: Generator) -> Floats:
    """The centers, and spare ones a little way from them toward rows drawn by their errors."""
    k, d = best.centers.shape
    n_spares = _affordable(max(k, min(d, WIDE_SPARES)), k, d)
    drawn = sample.take(spin(best.errors, rng.random(n_spares)))
    own = best.centers[DenseRows(drawn).nearest(best.centers)]
    spares = space.project(own + SPARE_STEP * (drawn - own), drawn)
    return np.concatenate([best.centers, spares])


def _affordable(n_spares: int, k: int, n_columns: int) -> int:
    """The spares that fit in memory, but no fewer than half of k."""
    return max(min(n_spares, SPARE_ENTRIES // n_columns), k // 2, 2)


def _squeeze(sample: RowBlocks, space: Space, centers: Floats, k: int) -> Trial:
    """Let too many centers take one step, merge their clusters down to k, and let those settle."""
    totals = lloyd(sample, space, centers, max_iter=1).assignment.totals
    centers, weights = totals.means(space.anchor, centers), totals.weight
    del totals  # Beside sparse rows, each table of centers is much of the memory.
    centers = ward_merge(centers, weights, k)
    centers = space.project(centers, centers)
    return _settle(sample, space, centers)


def _settle(sample: RowBlocks, space: Space, centers: Floats) -> Trial:
    settled = lloyd(sample, space, centers, SETTLE_ITERATIONS).assignment
    errors = sample.join(weighted_errors, settled.labels, settled.centers, dtype=np.float64)
    return Trial(settled.centers, errors)


def _converge(sample: RowBlocks, space: Space, centers: Floats) -> Floats:
    tolerance = tolerance_for(sample, space, SAMPLE_TOL)
    run = lloyd(sample, space, centers, SAMPLE_ITERATIONS, tolerance, with_momentum=True)
    return run.assignment.centers
