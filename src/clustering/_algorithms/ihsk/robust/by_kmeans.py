"""The finish by k-means: spherical clusters of equal shares, in columns that have a range of 1.

`metric="euclidean"` asks for it. It also steps in where a mixture cannot keep k clusters apart, as
when they are slices of one cloud.
"""

from dataclasses import replace
from functools import partial

import numpy as np
from numpy.random import Generator

from clustering._algorithms.ihsk.robust.clusters import Clusters
from clustering._algorithms.ihsk.robust.sample import Sample
from clustering._algorithms.kmeans.arrays import lloyd_steps, seed_rows
from clustering._algorithms.mixture.em import Problem, as_memberships, expect, fit_to
from clustering._algorithms.mixture.model import Mixture
from clustering._algorithms.mixture.numbers import Numbers
from clustering._algorithms.mixture.scaling import TINY, Scaling
from clustering._core.distances import squared_norms
from clustering._core.types import Bools, Floats, Ints

# A change of level is a distance of 1, as a number's range is.
LEVEL_SCALE = 0.5**0.5
# Besides any memberships, k-means starts from this many seedings.
N_SEEDINGS = 5


def by_kmeans(
    sample: Sample,
    selected: Bools,
    memberships: Floats | None,
    is_only_start: bool,
    k: int,
    max_iter: int,
    rng: Generator,
) -> Clusters:
    """Run k-means from several starts, and keep the best."""
    problem, weights = _at_a_range_of_1(sample, selected), sample.weights
    labels: Ints = np.zeros(len(weights), np.intp)
    if selected.any():
        points = problem.whole.points(problem.cells, LEVEL_SCALE)
        starts: list[Floats] = []
        if memberships is not None:
            starts.append(memberships * weights @ points / (memberships @ weights + TINY)[:, None])
        if not (starts and is_only_start):
            k = min(k, sample.n_rows)
            starts += [points[seed_rows(points, weights, k, rng, None)] for _ in range(N_SEEDINGS)]
        ends = [lloyd_steps(points, weights, centers, max_iter) for centers in starts]
        inertias = [weights @ squared_norms(points - centers[own]) for centers, own in ends]
        _, labels = ends[np.argmin(inertias)]

    if not is_only_start:
        _, labels = np.unique(labels, return_inverse=True)
        k = labels.max() + 1
    mixture = _made_spherical(fit_to(problem, as_memberships(labels, k)).mixture)
    return Clusters(sample, selected, replace(expect(problem, mixture), converged=True))


def _at_a_range_of_1(sample: Sample, selected: Bools) -> Problem:
    """No digit is rounded, no tail drawn in, and a heap or a yes-or-no stays a number."""
    positions, weights = sample.view_of(selected).of(sample.values), sample.weights
    n_levels = (sample.n_levels * sample.is_category)[selected]
    no_heaps = np.full(len(n_levels), np.nan)
    scaling = partial(Scaling.centered, positions, weights)
    unfitted = Mixture.of_columns(n_levels, no_heaps, sample.column_weights[selected], scaling)
    return Problem.of(unfitted, positions, weights, held=sample.held[:0])


def _made_spherical(mixture: Mixture) -> Mixture:
    """Equal shares, and one variance for all numbers."""
    variances = [part.variances.mean() for part in mixture.parts if isinstance(part, Numbers)]
    parts = (
        part.gaussian(float(np.mean(variances))) if isinstance(part, Numbers) else part
        for part in mixture.parts
    )
    return Mixture(np.full(len(mixture.shares), 1 / len(mixture.shares)), tuple(parts))
