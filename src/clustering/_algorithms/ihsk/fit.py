"""A whole IHSK fit: search a sample for clusters and their columns, then label all rows."""

import numpy as np
from numpy.random import Generator

from clustering._algorithms.choosing import Candidates
from clustering._algorithms.ihsk.harmony import Settings
from clustering._algorithms.ihsk.model import Result, as_importances, verdict_on
from clustering._algorithms.ihsk.ranges import fences, min_max
from clustering._algorithms.ihsk.robust.count import choose
from clustering._algorithms.ihsk.robust.estimate import one_cluster
from clustering._algorithms.ihsk.robust.euclidean import finish_by_k_means
from clustering._algorithms.ihsk.robust.finish import Finished, finish
from clustering._algorithms.ihsk.robust.mixture import Mixture
from clustering._algorithms.ihsk.robust.numbering import means_and_labels, numbered_by_size
from clustering._algorithms.ihsk.robust.prepare import Sample, prepare
from clustering._algorithms.ihsk.robust.relevance import excess_relevance
from clustering._algorithms.ihsk.robust.sample import even_sample, overview
from clustering._algorithms.ihsk.robust.solve import Solution, Solver
from clustering._algorithms.ihsk.screening.screen import Screen, screen
from clustering._core.blocks import RowBlocks
from clustering._core.types import Ints, Tick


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
    varying = whole.varying(n_levels)
    values = even_sample(rows, whole, varying, rng)
    limits = fences(whole.box, values)
    sample = prepare(values, n_levels, whole.box, varying, linear=not settings.mahalanobis)
    del values

    # 2. Find the columns that are worth searching.
    screened = screen(sample.positions, sample.scaling.n_levels)
    sample = sample.without_wild_rows(screened.columns)

    # 3. Choose the number of clusters, and search for them.
    solver = Solver(sample, screened, rng, tick)
    choice = choose(solver, candidates, settings)
    solution = solver.solve(choice.best, settings)

    # 4. Finish the best harmony on the whole sample, selecting among all columns.
    finished = _finish(sample, screened, solution, choice.best, settings, rng, tick)
    selected = sample.mask_of(finished.components.scaling)
    # A column that restates a selected one is selected too, though it is not counted twice.
    support = sample.in_callers_columns(selected | selected[screened.restates])
    excess = sample.in_callers_columns(excess_relevance(sample, finished.memberships, selected))

    # 5. Label all rows.
    mixture = Mixture(
        clusters=finished.components,
        others=one_cluster(sample.only(~selected)),
        selection=min_max(whole.box, np.flatnonzero(support & (n_levels == 0)), limits),
    )
    mixture = numbered_by_size(rows, mixture)
    centers, labels = means_and_labels(rows, mixture, whole)
    return Result(
        model=mixture,
        centers=np.where(n_levels == 0, centers, np.nan),
        labels=labels,
        support=support,
        importances=as_importances(excess, support),
        choice=choice,
        verdict=verdict_on(sample.positions, screened, choice.best),
        fitness=max(solution.fitness, 0.0) if solution else 0.0,
        history=solution.history.clip(0) if solution else np.zeros(1),
        n_iter=finished.n_iter,
        converged=finished.converged,
    )


def _finish(
    sample: Sample,
    screened: Screen,
    solution: Solution | None,
    k: int,
    settings: Settings,
    rng: Generator,
    tick: Tick,
) -> Finished:
    """EM from the best harmony. k-means follows if it was asked for, or if EM loses a cluster."""
    if solution is None:
        all_in_one = np.ones((sample.n_rows, 1))
        return finish_by_k_means(sample, all_in_one, k, settings.max_iter, rng)
    is_original = screened.restates == np.arange(len(screened.restates))
    usable = is_original | (settings.selectivity == 0)
    finished = finish(sample, solution.memberships, solution.columns, usable, settings, tick)
    if settings.mahalanobis and not finished.has_merged_clusters:
        return finished
    selected = sample.only(sample.mask_of(finished.components.scaling))
    return finish_by_k_means(selected, finished.memberships, k, settings.max_iter, rng)
