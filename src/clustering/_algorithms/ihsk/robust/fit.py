"""A fit by the default method: sample, screen, search, finish, label."""

import numpy as np
from numpy.random import Generator

from clustering._algorithms.choosing import Candidates
from clustering._algorithms.ihsk.harmony import Settings
from clustering._algorithms.ihsk.result import Result, as_importances, verdict_on
from clustering._algorithms.ihsk.robust.finish import finish
from clustering._algorithms.ihsk.robust.label import label_all
from clustering._algorithms.ihsk.robust.rare import with_far_group
from clustering._algorithms.ihsk.robust.sample import Sample
from clustering._algorithms.ihsk.robust.start import search_for_start, warm_start
from clustering._algorithms.ihsk.robust.steering import Steering
from clustering._algorithms.ihsk.screening.screen import Verdict, screen
from clustering._core.blocks import RowBlocks
from clustering._core.types import Ints, Tick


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
    # 1. Sample the rows.
    sample = Sample.of(rows, n_levels, steering, rng)

    # 2. Screen the columns.
    screened = screen(sample.values[len(sample.held) :, sample.columns], n_levels[sample.columns])

    # 3. Run the harmony search (`method.solve`), unless there is a model to start from.
    if steering.previous is None:
        start = search_for_start(sample, screened, candidates, settings, rng, tick)
    else:
        start = warm_start(sample, steering.previous)
    k = start.choice.best
    verdict = (
        Verdict.CLUSTERS if sample.are_few_points else verdict_on(sample.positions, screened, k)
    )

    # 4. Finish them on the whole sample, and offer a cluster to a group that it has missed.
    clusters = finish(sample, start, settings, rng, tick)
    model = clusters.model(screened.restates)
    if k > 1 and settings.mahalanobis and not start.n_fixed:
        may_add = candidates.allow(k + 1) and verdict is Verdict.CLUSTERS
        if better := with_far_group(rows, clusters, model, may_add, settings.max_iter):
            clusters, model, verdict = better, better.model(screened.restates), Verdict.CLUSTERS

    # 5. Label all rows.
    labeled = label_all(rows, model, sample.values, start.n_fixed)

    support = sample.in_callers_columns(clusters.support(screened.restates)) | steering.is_named
    originals = sample.columns[screened.restates]
    return Result(
        model=labeled.model,
        centers=np.where(n_levels == 0, labeled.centers, np.nan),
        labels=labeled.labels,
        support=support,
        importances=as_importances(sample.in_callers_columns(clusters.relevance()), support),
        choice=start.choice,
        verdict=verdict,
        restates=dict(zip(sample.columns.tolist(), originals.tolist(), strict=True)),
        doubtful=steering.unsettled(sample.columns[screened.doubtful]),
        shares=labeled.shares,
        fitness=start.fitness,
        history=start.history,
        n_iter=clusters.fit.n_iter,
        converged=clusters.fit.converged,
    )
