"""The finish by k-means: round clusters of equal shares, in columns that have a range of 1.

`metric="euclidean"` asks for it. It also steps in where a mixture cannot keep k clusters apart,
as when they are slices of one cloud.
"""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from clustering._algorithms.ihsk.robust.estimate import known_means, maximize
from clustering._algorithms.ihsk.robust.finish import Finished
from clustering._algorithms.ihsk.robust.mixture import Components
from clustering._algorithms.ihsk.robust.prepare import Sample
from clustering._algorithms.kmeans.assignment import Space
from clustering._algorithms.kmeans.lloyd import lloyd
from clustering._algorithms.kmeans.start import overseed_then_merge
from clustering._core.blocks import ArrayBlocks
from clustering._core.statistics import means_and_shares
from clustering._core.types import Floats


def finish_by_k_means(
    sample: Sample, memberships: Floats, k: int, max_iter: int, rng: Generator
) -> Finished:
    """Run k-means from the memberships and from its own start, and keep the better."""
    sample = sample.unrounded()
    k = min(k, len(memberships))
    labels, n_iter, converged = np.zeros(len(memberships), np.intp), 1, True
    if k > 1 and len(sample.scaling.columns):
        points = _points(sample, memberships)
        rows, space = ArrayBlocks.of(points), Space(np.zeros(1))
        starts = [overseed_then_merge(rows, space, k, rng)]
        if memberships.shape[1] == k:
            starts.append(means_and_shares(points, memberships.argmax(axis=1), k)[0])
        runs = (lloyd(rows, space, start, max_iter) for start in starts)
        best, n_iter, converged = min(runs, key=lambda run: run.assignment.inertia())
        _, labels = np.unique(np.concatenate(best.labels), return_inverse=True)
    members = np.eye(labels.max() + 1)[labels]
    return Finished(_round_clusters(sample, members), members, n_iter, converged)


def _points(sample: Sample, memberships: Floats) -> Floats:
    """Coordinates in which a number's range, or a change of level, is a distance of 1.

    A gap gets what the row's memberships lead one to expect.
    """
    scaling, d = sample.scaling, sample.scaling.n_numbers
    is_gap = np.isnan(sample.positions[:, d:]).repeat(scaling.n_levels[d:], axis=1)
    levels = np.where(is_gap, np.nan, sample.cells.levels.toarray()) / np.sqrt(2)
    points = np.hstack([sample.cells.numbers * scaling.deviations[:d], levels])
    means, _ = known_means(points, memberships)
    return np.where(np.isnan(points), memberships @ means, points)


def _round_clusters(sample: Sample, members: Floats) -> Components:
    """Equal shares, and one variance for all numbers when each has a range of 1."""
    components, k = maximize(sample, members, independent=True), members.shape[1]
    squared_units = np.square(sample.scaling.deviations[: sample.scaling.n_numbers])
    variances = squared_units / components.precision
    precision = squared_units * len(variances) / variances.sum()
    return replace(components, shares=np.full(k, 1 / k), precision=precision)
