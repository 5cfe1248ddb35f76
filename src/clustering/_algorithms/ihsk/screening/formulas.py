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
# The other parts tell at least this share of what the main one leaves, or it is just a correlate.
TOLD_BY_THE_REST = 0.5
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
        main, rest = strengths[parts[:1]].sum(), strengths[parts[1:]].sum()
        if rest > TOLD_BY_THE_REST * (1 - main):
            # Sums and products are quadratic in the values, and most others in the scores.
            members = columns.only(np.array([column, *parts]))
            if any(follows_from(form[0], form[1:]) for form in (members.values, members.scores())):
                source[source == column] = parts[0]
                links[:, column] = False  # It is no part of a later formula.
    return source


def _likeliest_parts(strengths: Floats, links: Bools) -> list[int]:
    """A column's partners that are not linked to one another, and together are strongest."""
    partners = np.argsort(-strengths, kind="stable")[: np.count_nonzero(strengths)]

    def gathered(left: Ints) -> list[int]:
        parts = []
        while len(left):
            parts.append(left[0])
            left = left[1:][~links[left[0], left[1:]]]
        return parts

    choices = [gathered(partners[first:]) for first in range(FIRST_PARTS)]
    return max(choices, key=lambda parts: strengths[parts].sum())


def follows_from(result: Floats, parts: Floats) -> bool:
    """Whether it takes several of the parts to tell the result, and they tell it almost exactly.

    `parts` is (d, n), the main one first. NaN is a gap.
    """
    is_complete = ~np.isnan(result + parts.sum(axis=0))
    result, parts = result[is_complete], parts[:, is_complete]
    left = _unexplained(result, parts)
    return left < UNEXPLAINED and left < (1 - TOLD_BY_THE_REST) * _unexplained(result, parts[:1])


def _unexplained(result: Floats, parts: Floats) -> float:
    """The share of the result's variance that a quadratic in the parts leaves; 1 for few rows."""
    first, second = np.tri(min(len(parts), CURVED_PARTS)).nonzero()
    terms = np.vstack([np.ones_like(result), parts, parts[first] * parts[second]]).T
    n_rows, n_terms = terms.shape
    if n_rows < ROWS_PER_TERM * n_terms or not np.ptp(result):
        return 1.0
    errors = result - terms @ np.linalg.lstsq(terms, result, rcond=None)[0]
    return float(errors @ errors / (n_rows - n_terms) / result.var())
