"""The default start: over-seed, then merge. One good start in place of many restarts.

Lloyd's iteration cannot carry a center from a crowded region to a starved one. Spare centers,
merged away afterwards where they matter least, can. Fritzke's breathing k-means is a relative.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from clustering._algorithms.kmeans.assignment import Space
from clustering._algorithms.kmeans.lloyd import lloyd
from clustering._algorithms.kmeans.seeding import roulette, spin
from clustering._algorithms.kmeans.ward import ward_merge
from clustering._core.blocks import ArrayBlocks, RowBlocks
from clustering._core.rows import Rows
from clustering._core.sampling import draw, sampled
from clustering._core.types import Floats, Ints

# Lloyd iterations before and after a merge.
SPREAD_ITERATIONS = 4
SETTLE_ITERATIONS = 10
# A round that gains less than this share of the sum of squares has failed.
MIN_GAIN = 1e-3
MAX_FAILURES = 2


class Trial(NamedTuple):
    """Centers, and each sampled row's weighted squared distance to its own."""

    centers: Floats
    errors: Floats


def sample_size(k: int) -> int:
    """Enough rows to place k centers."""
    return max(2048, 200 * k)


def overseed_then_merge(rows: RowBlocks, space: Space, k: int, rng: Generator) -> Floats:
    """Return k centers that are near a good optimum."""
    sample = sampled(rows, sample_size(k), rng)
    is_partial = rows.n_rows > 2 * sample_size(k)
    if space.frame is None:
        space = space._replace(frame=Space.of(sample).frame)
    sample = space.prepare(sample)
    best = _squeeze(sample, space, sample.take(roulette(sample, 2 * k, rng)), k)
    if is_partial:
        sample = space.prepare(_importance_sample(rows, best.centers, rng))
        best = _settle(sample, space, best.centers)
    return _improve(sample, space, best, rng)


def improve(sample: RowBlocks, space: Space, centers: Floats, rng: Generator) -> Floats:
    """Add spare centers where the error is and merge them away, for as long as that helps."""
    return _improve(sample, space, _settle(sample, space, centers), rng)


def _improve(sample: RowBlocks, space: Space, best: Trial, rng: Generator) -> Floats:
    k = len(best.centers)
    n_spare, failures = max(2, k), 0
    while failures < MAX_FAILURES and best.errors.any():
        spare = sample.take(np.unique(spin(best.errors, rng.random(n_spare))))
        trial = _squeeze(sample, space, np.vstack([best.centers, spare]), k)
        gain = 1 - trial.errors.sum() / best.errors.sum()
        if gain < MIN_GAIN:
            n_spare, failures = max(1, n_spare // 2), failures + 1
        if gain > 0:
            best = trial
    return best.centers


def _squeeze(sample: RowBlocks, space: Space, centers: Floats, k: int) -> Trial:
    """Let too many centers spread, merge them down to k, and let those settle."""
    spread = lloyd(sample, space, centers, SPREAD_ITERATIONS).assignment
    merged = ward_merge(spread.centers, spread.totals.weight, k)
    return _settle(sample, space, space.project(merged, merged))


def _settle(sample: RowBlocks, space: Space, centers: Floats) -> Trial:
    settled = lloyd(sample, space, centers, SETTLE_ITERATIONS).assignment
    errors = sample.join(_errors, settled.labels, settled.centers, dtype=np.float64)
    return Trial(settled.centers, errors)


def _importance_sample(rows: RowBlocks, centers: Floats, rng: Generator) -> RowBlocks:
    """A reweighted sample, half spread evenly over the clusters and half by error.

    A uniform sample misses rare clusters. The second half finds those that have no center yet,
    and the first keeps those that have one.
    """
    served, summary = rows.advance(_serve, centers)
    size = sample_size(len(centers))
    return ArrayBlocks.of(*draw(rows, rng, _chances, served, summary[:-1], summary[-1], size))


def _errors(block: Rows, labels: Ints, centers: Floats) -> Floats:
    return block.weights_of() * block.errors(centers, labels)


def _serve(block: Rows, centers: Floats) -> tuple[tuple[Ints, Floats], Floats]:
    """Labels and errors; and each cluster's weight, followed by the total error."""
    labels = block.nearest(centers).labels
    errors = _errors(block, labels, centers)
    return (labels, errors), np.append(
        np.bincount(labels, block.weights, len(centers)), errors.sum()
    )


def _chances(
    block: Rows, served: tuple[Ints, Floats], sizes: Floats, total_error: float, size: int
) -> Floats:
    labels, errors = served
    share = block.weights_of() / (len(sizes) * np.where(sizes > 0, sizes, 1)).take(labels)
    return size / 2 * (share + errors / (total_error or 1))
