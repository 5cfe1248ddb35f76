"""The rows that fit no cluster, though a model must give each of them one.

Half of the earlier rows say what each cluster looks like. The other half say how far from that a
row may be, so earlier and later rows are judged alike: by a picture that neither helped to draw.
"""

import numpy as np
from scipy import stats

from clustering._core.types import Bools, Floats, Ints
from clustering._explain.drift.periods import Sampled
from clustering._explain.groups import or_one

# A row is a misfit if it is stranger than all but this share of the earlier rows.
USUAL_SHARE = 0.02
# A cluster's variances and shares of levels lean toward the table's, as if by this many rows.
PRIOR_ROWS = 10
# No cluster is taken to be narrower than this share of a column's standard deviation.
LEAST_WIDTH = 0.05
# Surprises are measured against what is usual in their column, so that one with a long tail does
# not drown the others; but against no less than is usual for a normal one.
NORMAL_SURPRISE = stats.chi2.isf(USUAL_SHARE, 1) / 2
SEED = 0x0D21_F7ED


def count_misfits(rows: Sampled, n_levels: dict[int, int]) -> tuple[Floats, Floats]:
    """In each period, the misfits and the rows that were judged.

    `n_levels` has the columns to look at, and 0 for a number. A row is as strange as its strangest
    cell, so that many columns in which nothing happened do not hide the one in which it did.
    """
    is_reference = np.random.default_rng(SEED).random(len(rows.codes)) < 1 / 2
    is_reference &= rows.periods == 0
    strangeness = np.zeros(len(rows.codes))
    for position, count in n_levels.items():
        values = rows.points[:, position]
        known = np.flatnonzero(~np.isnan(values))
        if is_reference[known].any():
            cells = values[known], rows.codes[known], is_reference[known], rows.k
            surprises = _of_levels(*cells, count) if count else _of_numbers(*cells)
            usual = np.quantile(surprises[rows.periods[known] == 0], 1 - USUAL_SHARE)
            surprises /= max(usual, NORMAL_SURPRISE)
            strangeness[known] = np.maximum(strangeness[known], surprises)

    usual = strangeness[~is_reference & (rows.periods == 0)]
    limit = np.quantile(usual, 1 - USUAL_SHARE, method="higher") if len(usual) else np.inf
    # The reference goes in a third bin, and is not counted.
    counts, _ = rows.counts(np.where(is_reference, 2, strangeness > limit), 3)
    return counts[:, 1], counts[:, :2].sum(axis=1)


def _of_numbers(values: Floats, codes: Ints, is_reference: Bools, k: int) -> Floats:
    """How much less likely each value is than its cluster's mean, were it normal, as a log."""
    values = values / (np.abs(values).max() or 1)  # So that no square overflows.
    own = codes[is_reference]
    sizes = np.bincount(own, minlength=k)
    means = np.bincount(own, values[is_reference], k) / np.maximum(sizes, 1)
    squares = np.where(sizes[codes] > 0, (values - means[codes]) ** 2, 0)
    within = np.bincount(own, squares[is_reference], k)
    variances = (within + PRIOR_ROWS * within.sum() / sizes.sum()) / (sizes + PRIOR_ROWS)
    variances = np.maximum(variances, LEAST_WIDTH**2 * values.var())
    return squares / or_one(2 * variances)[codes]


def _of_levels(values: Floats, codes: Ints, is_reference: Bools, k: int, n_levels: int) -> Floats:
    """How much less likely each level is than its cluster's most common one, as a log."""
    levels = values.astype(np.intp) + 1  # Rare levels have the code −1.
    cells = codes * (n_levels + 1) + levels
    counts = np.bincount(cells[is_reference], minlength=k * (n_levels + 1)).reshape(k, -1)
    overall = counts.sum(axis=0) + 1
    leaning = counts + PRIOR_ROWS * overall / overall.sum()
    return np.log(leaning.max(axis=1, keepdims=True) / leaning)[codes, levels]
