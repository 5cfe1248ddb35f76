"""Dependence between columns. It is measured on ranks, so outliers and skew cannot fake it."""

from itertools import combinations_with_replacement

import numpy as np
from scipy import stats

from clustering._core.types import Bools, Floats, Ints

# Ranks are expanded in orthogonal polynomials up to this degree. The first correlate as Spearman's
# ranks do, and the others show clusters that leave the columns uncorrelated, as in a cross. Among
# independent columns, n times the sum of all their squared correlations is χ².
DEGREE = 4


def ranks_of(points: Floats) -> Ints:
    """The rank of each value in its column, from 0, as (d, n)."""
    order = np.ascontiguousarray(points.T).argsort(axis=1)
    ranks = np.empty(order.shape, np.int32)
    np.put_along_axis(ranks, order, np.arange(len(points)), axis=1)
    return ranks


def total_correlation(ranks: Ints) -> Floats:
    """Each column's sum of squared correlations with all columns, with no d × d table."""
    scores = _polynomials(ranks.shape[1])[0][ranks]
    return np.einsum("dn,dn->d", scores @ (scores.T @ scores), scores)


def pairwise(ranks: Ints, level: float) -> tuple[Floats, Bools]:
    """How strongly each pair depends, and whether by more than a chance of `level` would give."""
    d, n = ranks.shape
    scores = [polynomial[ranks] for polynomial in _polynomials(n)]
    spearman, overall = np.square(scores[0] @ scores[0].T), np.zeros((d, d), np.float32)
    for a, b in combinations_with_replacement(scores, 2):
        term = np.square(a @ b.T)
        overall += term / 2 if a is b else term
    overall = overall + overall.T
    linked = overall > stats.chi2.isf(level / 2, DEGREE**2) / n
    linked |= spearman > stats.beta.isf(level / 2, 1 / 2, max(n - 2, 1) / 2)
    strength = np.maximum(spearman, overall - 1.5 * DEGREE**2 / n)
    np.fill_diagonal(strength, 0)
    np.fill_diagonal(linked, False)
    return strength, linked


def _polynomials(n: int) -> Floats:
    """Orthonormal polynomials of degree 1 and up, at each of n ranks."""
    powers = np.vander(np.linspace(-1, 1, n), DEGREE + 1, increasing=True)
    return np.linalg.qr(powers)[0].T[1:].astype(np.float32)
