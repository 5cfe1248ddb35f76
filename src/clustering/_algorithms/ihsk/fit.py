"""A whole IHSK fit: search a sample for clusters and columns, then finish on all rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from clustering._algorithms.ihsk.harmony import Settings
from clustering._algorithms.ihsk.problem import Problem
from clustering._algorithms.ihsk.scaling import fences, min_max, varying_columns
from clustering._algorithms.ihsk.shape import learn_shape
from clustering._algorithms.kmeans import fit as k_means
from clustering._core.blocks import RowBlocks
from clustering._core.labeling import Landmarks
from clustering._core.sampling import new_seed, sample
from clustering._core.statistics import exact_box
from clustering._core.types import Bools, Floats, Tick
from clustering._core.views import viewed

# The sample has as many rows as make this many entries, within these bounds.
SAMPLE_ENTRIES, MIN_SAMPLE, MAX_SAMPLE = 2**22, 1_000, 5_000
# The finishing k-means stops as `KMeans` does by default.
TOLERANCE = 1e-5


@dataclass(frozen=True)
class Result:
    """The clusters, their columns, and how they were found."""

    # The centers, in the coordinates in which rows go to the nearest.
    landmarks: Landmarks
    support: Bools
    importances: Floats
    fitness: float
    history: Floats
    scores: dict[int, float]
    has_structure: bool
    n_iter: int = 1
    converged: bool = True


def ihsk(
    rows: RowBlocks,
    candidates: Sequence[int],
    settings: Settings,
    rng: Generator,
    tick: Tick,
    *,
    robust: bool,
    mahalanobis: bool,
) -> Result:
    """Find the best of the candidate numbers of clusters, the clusters, and their columns."""
    box, d = rows.sweep(exact_box), rows.n_columns
    varying = varying_columns(box)
    if not len(varying):
        landmarks = Landmarks.at_centers(box.low[None])
        return Result(landmarks, np.zeros(d, bool), np.full(d, 1 / d), 0, np.zeros(1), {}, False)
    X, _ = sample(rows, int(np.clip(SAMPLE_ENTRIES // d, MIN_SAMPLE, MAX_SAMPLE)), rng)
    limits = fences(box, X) if robust else None
    points = min_max(box, varying, limits).of(rng.permutation(X))

    problem, seed = Problem(points, settings, robust, rng), new_seed(rng)
    solutions = {k: problem.solve(k, np.random.default_rng([seed, k]), tick) for k in candidates}
    scores = problem.compare(solutions) if len(candidates) > 1 else {}
    k = max(candidates, key=lambda count: scores.get(count, 0))
    best = solutions[k]

    view, centers = min_max(box, varying[best.columns], limits), best.centers
    if mahalanobis and len(np.unique(best.labels)) == k > 1:
        axes, centers = learn_shape(points[:, best.columns], best.labels)
        view = replace(view, axes=axes)
    finish = k_means.Settings(lambda *_: centers, 1, settings.max_iter, TOLERANCE, keep_order=True)
    end = k_means.kmeans(rows.map(viewed, view, width=centers.shape[1]), k, finish, rng, tick)

    importances = np.zeros(d)
    importances[varying] = problem.importances(best)
    return Result(
        Landmarks.at_centers(end.centers, view),
        np.isin(np.arange(d), varying[best.columns]),
        importances,
        best.fitness,
        best.history,
        scores,
        problem.has_structure(best, rng),
        end.n_iter,
        end.converged,
    )
