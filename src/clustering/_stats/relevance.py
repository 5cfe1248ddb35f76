"""Relevance: how well a column tells some clusters apart, from 0 to 1.

Numbers and categories are measured in one currency. A Gaussian number of relevance r has a mutual
information of −log(1 − r) / 2 with the cluster, and a category gets the r that says as much.
"""

import numpy as np
from scipy.special import chdtri, rel_entr

from clustering._core.types import Floats, Ints

# The chance that any irrelevant column of a table passes for relevant.
LEVEL = 0.05
# Keeps a cluster in which a column is never known from dividing by zero.
TINY = 1e-12


def of_numbers(counts: Floats, sums: Floats, variances: Floats) -> Floats:
    """The share of each column's variance that lies between the clusters.

    counts and sums are (k, d): the weight and the sum of each cluster's known values.
    """
    totals = counts.sum(axis=0) + TINY
    offsets = sums / (counts + TINY) - sums.sum(axis=0) / totals
    return (counts * offsets**2).sum(axis=0) / totals / (variances + TINY)


def of_categories(counts: Floats, n_levels: Ints) -> Floats:
    """The relevance of each category. counts is (k, levels), with all categories side by side."""
    first_levels = n_levels.cumsum() - n_levels
    sizes = np.add.reduceat(counts, first_levels, axis=1) + TINY
    totals = sizes.sum(axis=0)
    if_independent = (sizes / totals).repeat(n_levels, axis=1) * counts.sum(axis=0)
    terms = rel_entr(counts, if_independent + TINY).sum(axis=0)
    information = np.add.reduceat(terms, first_levels) / totals
    return -np.expm1(-2 * information)


def by_chance(freedom: Ints | int, n_rows: Floats | float, n_columns: int) -> Floats:
    """The relevance that the best of so many irrelevant columns rarely passes.

    A number has k − 1 degrees of freedom, and a category that many for all its levels but one.
    """
    distinct, place = np.unique(freedom, return_inverse=True)
    statistic = chdtri(np.maximum(distinct, 1), LEVEL / n_columns)[place].reshape(np.shape(freedom))
    return -np.expm1(-statistic / np.maximum(n_rows, 1))


def beyond_chance(relevance: Floats, freedom: Ints | int, n_rows: Floats, n_columns: int) -> Floats:
    """Relevance less `by_chance`, times the rows that have the column."""
    return (relevance - by_chance(freedom, n_rows, n_columns)) * n_rows
