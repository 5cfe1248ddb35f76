"""Dependence between columns. It is measured on ranks, so outliers and skew cannot fake it."""

from itertools import combinations_with_replacement, islice

import numpy as np
from scipy import stats

from clustering._core.duplicates import group_duplicates
from clustering._core.types import Bools, Floats, Ints

# Ranks are expanded in orthogonal polynomials up to this degree. The first correlate as Spearman's
# ranks do, and the others show clusters that leave the columns uncorrelated, as in a cross. Among
# independent columns, n times the sum of all their squared correlations is χ².
DEGREE = 4
# Past this squared correlation of ranks, two columns are in the same order.
SAME_ORDER = 0.998


def ranks_of(points: Floats) -> Ints:
    """The rank of each value in its column, from 0, as (d, n)."""
    order = np.ascontiguousarray(points.T).argsort(axis=1)
    ranks = np.empty(order.shape, np.int32)
    np.put_along_axis(ranks, order, np.arange(len(points)), axis=1)
    return ranks


def total_correlation(ranks: Ints) -> Floats:
    """Each column's sum of squared correlations with all columns, by the smaller Gram matrix."""
    scores = _polynomials(ranks.shape[1])[0][ranks]
    return np.einsum("dn,dn->d", np.linalg.multi_dot([scores, scores.T, scores]), scores)


def pairwise(ranks: Ints, level: float) -> tuple[Floats, Bools, Floats]:
    """Each pair's strength; whether it is beyond a chance of `level`; and its Spearman's ρ²."""
    n = ranks.shape[1]
    scores = [polynomial[ranks] for polynomial in _polynomials(n)]
    spearman = np.square(scores[0] @ scores[0].T)
    overall = spearman / 2
    for a, b in islice(combinations_with_replacement(scores, 2), 1, None):
        term = np.square(a @ b.T)
        overall += term / 2 if a is b else term
    overall = overall + overall.T
    linked = overall > stats.chi2.isf(level / 2, DEGREE**2) / n
    linked |= spearman > stats.beta.isf(level / 2, 1 / 2, max(n - 2, 1) / 2)
    strength = np.maximum(spearman, overall - 1.5 * DEGREE**2 / n)
    np.fill_diagonal(strength, 0)
    np.fill_diagonal(linked, False)
    return strength, linked, spearman


def restatements(points: Floats, spearman: Floats) -> Bools:
    """The pairs that depend because they say the same thing twice, which is no sign of clusters.

    They are copies, columns in the same order (an ID and a time), and the binary columns of one
    category, of which some combination never occurs.
    """
    restated = spearman > SAME_ORDER
    is_low = points == points.min(axis=0)
    binary = np.flatnonzero((is_low | (points == points.max(axis=0))).all(axis=0))
    sides = np.hstack([is_low[:, binary], ~is_low[:, binary]]).astype(np.float32)
    never = (sides.T @ sides == 0).reshape(2, len(binary), 2, len(binary))
    restated[np.ix_(binary, binary)] = never.any(axis=(0, 2))
    group = group_duplicates(points.T + 0.0)[1]  # Adding 0 turns −0 into 0.
    return restated | (group[:, None] == group)


def _polynomials(n: int) -> Floats:
    """Orthonormal polynomials of degree 1 and up, at each of n ranks."""
    powers = np.vander(np.linspace(-1, 1, n), DEGREE + 1, increasing=True)
    return np.linalg.qr(powers)[0].T[1:].astype(np.float32)
