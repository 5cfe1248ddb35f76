"""Whether to believe the clusters: does the table have any, and do these come back?"""

import time

import numpy as np

from clustering._algorithms.ihsk.screening.screen import Verdict, screen
from clustering._explain.groups import SAMPLE_SEED, Groups
from clustering._explain.labels import is_noise
from clustering._explain.pipelines import steps_of
from clustering._explain.reading import Labeled
from clustering._explain.stability.refits import assess
from clustering._explain.stability.result import Stability

# The verdict of a model that has none of its own comes from about this many rows, as IHSK's does.
SCREENED_ROWS = 5_000
# Stability is tried on tables of up to this many rows, which even a quadratic method fits quickly.
QUICK_ROWS = 5_000
# It takes this many refits, if the first shows that they need no more than this many seconds.
N_REFITS, QUICK_SECONDS = 10, 10


def has_structure(labeled: Labeled, groups: Groups) -> bool | None:
    """Whether the table has clusters at all; None for words and sparse tables."""
    own = getattr(steps_of(labeled.model)[-1], "has_structure_", None)
    if own is not None:
        return bool(own)
    columns = np.flatnonzero(groups.schema.may_cluster)
    if groups.rows.is_sparse or groups.is_words or not len(columns):
        return None
    rows = groups.sample(columns, SCREENED_ROWS).points
    shuffled = np.random.default_rng(SAMPLE_SEED).permutation(rows)
    return screen(shuffled, groups.schema.n_levels[columns]).verdict is Verdict.CLUSTERS


def quick_stability(labeled: Labeled, groups: Groups) -> Stability | None:
    """The model's stability; None if it would take long, or the model cannot be refitted."""
    is_small = groups.rows.in_memory and groups.n <= QUICK_ROWS
    has_several = (~is_noise(groups.clusters)).sum() > 1
    if not (is_small and has_several and hasattr(labeled.model, "get_params")):
        return None

    def assessed(n_refits: int) -> Stability:
        rng = np.random.default_rng(SAMPLE_SEED)
        return assess(labeled.model, labeled.X, labeled.sample_weight, n_refits, rng, n_jobs=None)

    try:
        start = time.process_time()
        assessed(1)
        is_quick = N_REFITS * (time.process_time() - start) <= QUICK_SECONDS
        return assessed(N_REFITS) if is_quick else None
    except ValueError:  # The page tells how to call `stability`, which then names the cause.
        return None
