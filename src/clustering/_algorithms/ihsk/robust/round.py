"""The finish by k-means: round clusters of equal shares, in columns that have a range of 1.

`metric="euclidean"` asks for it. It also steps in where a mixture cannot keep k clusters apart, as
when they are slices of one cloud.
"""

from dataclasses import replace
from functools import partial

import numpy as np
from numpy.random import Generator

from clustering._algorithms.ihsk.robust.finish import Clusters
from clustering._algorithms.ihsk.robust.sample import Sample
from clustering._algorithms.kmeans.arrays import lloyd_steps, seed_rows
from clustering._algorithms.mixture.em import Problem, as_memberships, expect, fit_to
from clustering._algorithms.mixture.model import Mixture
from clustering._algorithms.mixture.numbers import Numbers
from clustering._algorithms.mixture.scaling import Scaling
from clustering._core.distances import squared_norms
from clustering._core.types import Bools, Floats, Ints

# A change of level is a distance of 1, as a number's range is.
LEVEL_SCALE = 0.5**0.5
# k-means runs from this many seedings, and from the mixture's clusters.
N_SEEDINGS = 5


def round_clusters(
    sample: Sample,
    selected: Bools,
    n_levels: Ints,
    start: Floats | None,
    k: int,
    max_iter: int,
    rng: Generator,
) -> Clusters:
    """Run k-means, from the memberships `start` too. `n_levels` is 0 for a yes-or-no number."""
    positions, weights = sample.positions[:, selected], sample.weights
    scaling, no_heaps = (
        partial(Scaling.centered, positions, weights),
        np.full(selected.sum(), np.nan),
    )
    unfitted = Mixture.of_columns(
        n_levels[selected], no_heaps, sample.column_weights[selected], scaling
    )
    problem = Problem.of(unfitted, positions, weights, sample.held[:0])
    points = problem.whole.points(problem.cells, len(weights), LEVEL_SCALE)

    if not selected.any():
        return Clusters(selected, replace(expect(problem, problem.whole), converged=True))
    k = min(k, sample.n_rows)
    starts = []
    if start is not None:
        starts.append((start * weights) @ points / (start @ weights)[:, None])
    if start is None or not len(sample.held):
        starts += [points[seed_rows(points, weights, k, rng, None)] for _ in range(N_SEEDINGS)]
    ends = (lloyd_steps(points, weights, centers, max_iter) for centers in starts)
    _, labels = min(ends, key=lambda end: weights @ squared_norms(points - end[0][end[1]]))

    _, labels = np.unique(labels, return_inverse=True)
    mixture = _made_round(fit_to(problem, as_memberships(labels, labels.max() + 1)).mixture)
    return Clusters(selected, replace(expect(problem, mixture), converged=True))


def _made_round(mixture: Mixture) -> Mixture:
    """Equal shares, and one variance for all numbers."""
    variances = [part.variances.mean() for part in mixture.parts if isinstance(part, Numbers)]
    parts = (
        part.gaussian(np.mean(variances)) if isinstance(part, Numbers) else part
        for part in mixture.parts
    )
    return Mixture(np.full(len(mixture.shares), 1 / len(mixture.shares)), tuple(parts))
