"""Columns that were worked out from several others, such as a total, a product or a percentage.

A formula bends the rows onto a thin sheet, which would pass for clusters. But clusters make all
their columns depend on one another, whereas the parts of a formula may be independent. That also
tells which column is the result: revenue, and not price or quantity.
"""

import numpy as np

from clustering._algorithms.ihsk.screening.columns import Columns
from clustering._algorithms.ihsk.screening.dependence import Dependence
from clustering._core.types import Bools, Floats, Ints

# A formula leaves at most this share of its variance to rounding, and to what a quadratic misses.
UNEXPLAINED = 0.05
# It also leaves at most this share of what a plainer account does, or that account will do.
LEFT_OF_PLAINER = 0.5
# The strengths of independent parts add up to 1 at most, give or take this much chance.
MAX_TOTAL_STRENGTH = 1.25
# The quadratic has the squares and products of this many parts, and needs so many rows per term.
CURVED_PARTS, ROWS_PER_TERM = 5, 3
# The strongest partner may be another formula, so this many are tried as the main part.
FIRST_PARTS = 3


def formulas(columns: Columns, dependence: Dependence) -> Ints:
    """For each number that follows from independent numbers, its main part; for others, itself."""
    source = np.arange(len(columns.values))
    links = dependence.among(~columns.is_nominal).links
    for column in np.flatnonzero(links.sum(axis=1) > 1).tolist():
        strengths = dependence.strength[column] * links[column]
        parts = _likeliest_parts(strengths, links)
        by_main, by_all = strengths[parts[:1]].sum(), strengths[parts].sum()
        looks_likely = 1 - by_all < LEFT_OF_PLAINER * (1 - by_main)
        if looks_likely and by_all < MAX_TOTAL_STRENGTH:
            # Sums and products are quadratic in the values, and most others in the scores.
            members = columns.only(np.array([column, *parts]))
            if _takes_all_parts(members.values) or _takes_all_parts(members.scores()):
                source[source == column] = parts[0]
                links[:, column] = False  # It is no part of a later formula.
    return source


def is_curved_formula(scores: Floats, column: int) -> bool:
    """Whether a column follows from the others, and not by a straight line as in a cloud."""
    result_first = np.roll(scores, -column, axis=0)
    left_by_line = _unexplained(result_first, n_curved=0)
    return _unexplained(result_first) < min(UNEXPLAINED, LEFT_OF_PLAINER * left_by_line)


def _takes_all_parts(columns: Floats) -> bool:
    """Whether the first column follows from the others, and is no mere correlate of the second."""
    left_by_main = _unexplained(columns[:2])
    return _unexplained(columns) < min(UNEXPLAINED, LEFT_OF_PLAINER * left_by_main)


def _likeliest_parts(strengths: Floats, links: Bools) -> list[int]:
    """The strongest set of a column's partners in which no two are linked."""
    partners = np.argsort(-strengths, kind="stable")[: np.count_nonzero(strengths)]

    def gathered(left: Ints) -> list[int]:
        parts = []
        while len(left):
            parts.append(left[0])
            left = left[1:][~links[left[0], left[1:]]]
        return parts

    choices = [gathered(partners[first:]) for first in range(FIRST_PARTS)]
    return max(choices, key=lambda parts: (len(parts) > 1, strengths[parts].sum()))


def _unexplained(columns: Floats, n_curved: int = CURVED_PARTS) -> float:
    """The share of the first column's variance that a quadratic in the others leaves.

    It goes by the rows without a gap, and is 1 if they are too few.
    """
    complete = columns[:, ~np.isnan(columns).any(axis=0)]
    result, parts = complete[0], complete[1:]
    first, second = np.tri(min(len(parts), n_curved)).nonzero()
    terms = np.vstack([np.ones_like(result), parts, parts[first] * parts[second]]).T
    n_rows, n_terms = terms.shape
    if n_rows < ROWS_PER_TERM * n_terms or not np.ptp(result):
        return 1.0
    errors = result - terms @ np.linalg.lstsq(terms, result, rcond=None)[0]
    return float(errors @ errors / (n_rows - n_terms) / result.var())
