"""A fit by the default method: sample, screen, search, finish, label."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from clustering._algorithms.choosing import Candidates, Choice
from clustering._algorithms.ihsk.harmony import Settings
from clustering._algorithms.ihsk.result import Result, as_importances, verdict_on
from clustering._algorithms.ihsk.robust.finish import Clusters, finish
from clustering._algorithms.ihsk.robust.label import label_all
from clustering._algorithms.ihsk.robust.rare import with_far_group
from clustering._algorithms.ihsk.robust.round import round_clusters
from clustering._algorithms.ihsk.robust.sample import Sample
from clustering._algorithms.ihsk.robust.segments import Segments
from clustering._algorithms.ihsk.robust.start import Start, search_for_start, worth_searching
from clustering._algorithms.ihsk.robust.steering import Steering
from clustering._algorithms.ihsk.screening.screen import screen
from clustering._algorithms.mixture.scaling import MARGIN
from clustering._core.blocks import RowBlocks
from clustering._core.dense_rows import DenseRows
from clustering._core.statistics import Box
from clustering._core.types import Bools, Ints, Tick

# Shares differ by at least this much, so that no row is tied between two clusters.
TIE_BREAK = 1e-9


def ihsk(
    rows: RowBlocks,
    n_levels: Ints,
    steering: Steering,
    candidates: Candidates,
    settings: Settings,
    rng: Generator,
    tick: Tick,
) -> Result:
    """Find the number of clusters, the clusters, and their columns.

    `n_levels` is 0 for a column of numbers, and for a category the number of its levels.
    """
    # 1. Sample.
    sample = Sample.of(rows, n_levels, steering, rng)
    d, own_levels = len(sample.columns), n_levels[sample.columns]

    # 2. Screen the columns. One that restates another is selected with it, but not counted twice.
    screened = screen(sample.values[len(sample.held) :, sample.columns], own_levels)
    allowed = (screened.restates == np.arange(d)) | (settings.selectivity == 0)
    required = steering.is_named[sample.columns]

    # 3. Search.
    if steering.previous is None:
        searched = worth_searching(sample, screened, required)
        start = search_for_start(sample, searched, candidates, settings, rng, tick)
    else:
        memberships = steering.previous.probabilities(DenseRows(sample.values)).T
        start = Start(Choice(len(memberships), {}), memberships)
        allowed = np.zeros(d, bool)
        required |= np.isin(sample.columns, steering.previous.view.columns)
    k = start.choice.best
    n_fixed = steering.n_names if steering.previous is None else k

    # 4. Finish.
    if start.memberships is None:
        clusters = round_clusters(
            sample, allowed | required, own_levels, None, k, settings.max_iter, rng
        )
    else:
        clusters = finish(sample, start.memberships, allowed, required, settings, tick)
        if not settings.mahalanobis or not (n_fixed or clusters.fit.fills_all):
            memberships = start.memberships if settings.mahalanobis else clusters.fit.memberships
            clusters = round_clusters(
                sample, clusters.selected, own_levels, memberships, k, settings.max_iter, rng
            )
        elif not n_fixed:
            model = _model(sample, clusters, clusters.selected, own_levels)
            may_add = candidates.allow(k + 1)
            sample, clusters = with_far_group(
                rows, sample, clusters, model, may_add, settings.max_iter
            )
    support = clusters.selected | clusters.selected[screened.restates]

    # 5. Label all rows.
    anchor = np.nan_to_num(Box.around_known(sample.values).anchor, posinf=0, neginf=0)
    labeled = label_all(rows, _model(sample, clusters, support, own_levels), anchor, n_fixed)
    cells = sample.unfitted.read(sample.positions)
    relevance = sample.unfitted.relevance(cells, clusters.fit.memberships * sample.weights, d)
    restating = np.flatnonzero(screened.restates != np.arange(d))
    return Result(
        model=labeled.model,
        centers=np.where(n_levels == 0, labeled.centers, np.nan),
        labels=labeled.labels,
        support=sample.in_callers_columns(support),
        importances=as_importances(
            sample.in_callers_columns(relevance), sample.in_callers_columns(support)
        ),
        choice=start.choice,
        verdict=verdict_on(sample.positions, screened, k, sample.are_few_points),
        restates={
            int(sample.columns[j]): int(sample.columns[screened.restates[j]]) for j in restating
        },
        doubtful=steering.unsettled(sample.columns[screened.doubtful]),
        shares=labeled.shares,
        fitness=start.fitness,
        history=start.history,
        n_iter=clusters.fit.n_iter,
        converged=clusters.fit.converged,
    )


def _model(sample: Sample, clusters: Clusters, support: Bools, n_levels: Ints) -> Segments:
    """All that it takes to judge the caller's rows. Of a category that is not selected, nothing."""
    mixture = clusters.fit.mixture
    shares = mixture.shares * (1 - TIE_BREAK * np.arange(len(mixture.shares)))
    others = ~clusters.selected & (n_levels == 0)
    selection = sample.view_of(support & (n_levels == 0))
    ends = selection.origin + np.outer([-MARGIN, 1 + MARGIN], selection.scale)
    return Segments(
        view=sample.view_of(clusters.selected),
        clusters=replace(mixture, shares=shares),
        blank_shares=shares,
        other_view=sample.view_of(others),
        others=sample.problem(others).whole,
        selection=replace(selection, limits=np.sort(ends, axis=0)),
    )
