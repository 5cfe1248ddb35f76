"""Dependence between columns. It is measured on ranks, so outliers and skew cannot fake it."""

from itertools import combinations_with_replacement

import numpy as np
from scipy import stats

from clustering._core.types import Bools, Floats, Ints

# Three orthogonal patterns over a column's quartiles. Pearson's χ² for the 4 × 4 table of two
# columns is n times the sum of the nine squared correlations between their patterns.
PATTERNS = np.array([[-1, -1, 1, 1], [-1, 1, 1, -1], [-1, 1, -1, 1]], np.float32)
DEGREES = PATTERNS.shape[0] ** 2


def ranks_of(points: Floats) -> Ints:
    """The rank of each value in its column, from 0, as (d, n)."""
    order = np.ascontiguousarray(points.T).argsort(axis=1)
    ranks = np.empty(order.shape, np.int32)
    np.put_along_axis(ranks, order, np.arange(len(points)), axis=1)
    return ranks


def unit_scores(ranks: Ints) -> Floats:
    """Ranks centered and at length 1, so that their products are Spearman's correlations."""
    n = ranks.shape[1]
    centered = np.arange(n) - (n - 1) / 2
    return (centered / np.linalg.norm(centered)).astype(np.float32)[ranks]


def total_correlation(ranks: Ints) -> Floats:
    """Each column's sum of squared correlations with all columns, with no d × d table."""
    scores = unit_scores(ranks)
    return np.einsum("dn,dn->d", scores @ (scores.T @ scores), scores)


def pairwise(ranks: Ints, level: float) -> tuple[Floats, Bools]:
    """How strongly each pair depends, and whether by more than a chance of `level` would give."""
    d, n = ranks.shape
    scores = unit_scores(ranks)
    correlation = np.square(scores @ scores.T)
    patterns = PATTERNS[:, 4 * ranks // n]
    chi_squared = np.zeros((d, d), np.float32)
    for i, j in combinations_with_replacement(range(len(patterns)), 2):
        term = np.square(patterns[i] @ patterns[j].T) / n
        chi_squared += term if i == j else term + term.T
    linked = chi_squared > stats.chi2.isf(level / 2, DEGREES)
    linked |= correlation > stats.beta.isf(level / 2, 1 / 2, max(n - 2, 1) / 2)
    strength = np.maximum(correlation, (chi_squared - 1.5 * DEGREES) / n)
    np.fill_diagonal(strength, 0)
    np.fill_diagonal(linked, False)
    return strength, linked
