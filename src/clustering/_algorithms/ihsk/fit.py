"""A whole IHSK fit: search a sample for clusters and their columns, then label all rows."""

import numpy as np
from numpy.random import Generator

from clustering._algorithms.choosing import Candidates
from clustering._algorithms.ihsk.harmony import Settings
from clustering._algorithms.ihsk.model import Result, as_importances, verdict_on
from clustering._algorithms.ihsk.ranges import fences, min_max, sample_size, varying_columns
from clustering._algorithms.ihsk.robust.count import choose
from clustering._algorithms.ihsk.robust.euclidean import finish_by_k_means
from clustering._algorithms.ihsk.robust.finish import (
    Finished,
    excess_relevance,
    finish,
    one_cluster,
)
from clustering._algorithms.ihsk.robust.mixture import Mixture
from clustering._algorithms.ihsk.robust.numbering import means_and_labels, numbered_by_size
from clustering._algorithms.ihsk.robust.prepare import Sample, prepare
from clustering._algorithms.ihsk.robust.sample import even_sample, overview
from clustering._algorithms.ihsk.robust.solve import Solution, Solver
from clustering._algorithms.ihsk.screening.screen import screen
from clustering._core.blocks import RowBlocks
from clustering._core.types import Bools, Ints, Tick


def ihsk(
    rows: RowBlocks,
    n_levels: Ints,
    candidates: Candidates,
    settings: Settings,
    rng: Generator,
    tick: Tick,
) -> Result:
    """Find the number of clusters, the clusters, and their columns.

    `n_levels` is 0 for a column of numbers, and for a category the number of its levels.
    """
    # 1. Draw a sample, scale it, and leave out its wild rows.
    whole = rows.sweep(overview)
    varying = varying_columns(whole.box)
    varying = varying[(n_levels[varying] == 0) | (whole.box.high[varying] > 0)]
    values = even_sample(rows, whole, varying, sample_size(rows.n_columns), rng)
    sample = prepare(values, n_levels, whole.box, varying, linear=not settings.mahalanobis)

    # 2. Find the columns that are worth searching, and those that only restate others.
    screened = screen(sample.positions, sample.scaling.n_levels)
    sample = sample.without_wild_rows(screened.columns)
    is_original = screened.restates == np.arange(len(varying))
    usable = is_original | (settings.selectivity == 0)

    # 3. Choose the number of clusters, and search for them.
    solver = Solver(sample, screened, rng, tick)
    choice = choose(solver, candidates, settings)
    solution = solver.solve(choice.best, settings)

    # 4. Finish the best harmony on the whole sample, selecting among all columns.
    finished = _finish(sample, solution, choice.best, usable, settings, rng, tick)
    columns = sample.scaling.columns
    selected = sample.mask_of(finished.components.scaling)
    support = np.isin(np.arange(rows.n_columns), columns[selected | selected[screened.restates]])
    excess = np.zeros(rows.n_columns)
    excess[columns] = excess_relevance(sample, finished.memberships)

    # 5. Label all rows.
    selection = min_max(
        whole.box, np.flatnonzero(support & (n_levels == 0)), fences(whole.box, values)
    )
    mixture = Mixture(finished.components, one_cluster(sample.only(~selected)), selection)
    mixture = numbered_by_size(rows, mixture)
    centers, labels = means_and_labels(rows, mixture, whole)
    centers[:, n_levels > 0] = np.nan
    return Result(
        model=mixture,
        centers=centers,
        labels=labels,
        support=support,
        importances=as_importances(excess, support),
        choice=choice,
        verdict=verdict_on(sample.positions, screened, choice.best),
        fitness=max(float(solution.harmony.fitness[0]), 0) if solution else 0.0,
        history=solution.history.clip(0) if solution else np.zeros(1),
        n_iter=finished.n_iter,
        converged=finished.converged,
    )


def _finish(
    sample: Sample,
    solution: Solution | None,
    k: int,
    usable: Bools,
    settings: Settings,
    rng: Generator,
    tick: Tick,
) -> Finished:
    """EM from the best harmony. k-means follows if it was asked for, or if EM loses a cluster."""
    if solution is None:
        one = np.ones((len(sample.positions), 1))
        return finish_by_k_means(sample, one, k, settings.max_iter, rng)
    finished = finish(sample, solution.memberships, usable, settings, tick)
    if settings.mahalanobis and not finished.has_merged_clusters:
        return finished
    selected = sample.only(sample.mask_of(finished.components.scaling))
    return finish_by_k_means(selected, finished.memberships, k, settings.max_iter, rng)
