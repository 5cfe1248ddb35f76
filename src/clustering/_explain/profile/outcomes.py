"""The columns that the model never saw, such as churn: each cluster's mean, and how sure it is.

Only these get intervals. The model made its clusters differ in the columns that it saw, so a
difference there is evidence of nothing.
"""

import numpy as np
from scipy import stats

from clustering._core.types import Floats
from clustering._explain.profile.findings import Findings
from clustering._explain.profile.traits import IS_LEVEL, IS_MISSING, IS_TRUE, VALUE
from clustering._tables.schema import Kind

CONFIDENCE = 0.95


def intervals(findings: Findings) -> tuple[Floats, Floats]:
    """The ends of each mean's interval: Wilson's for a share, and Student's for a number."""
    traits = findings.traits
    tail = (1 - CONFIDENCE) / 2
    n = np.where(findings.n_effective > 0, findings.n_effective, np.nan)
    freedom = np.where(n > 1, n - 1, np.nan)
    center = traits.means.copy()
    reach = stats.t.isf(tail, freedom) * traits.spreads / np.sqrt(freedom)

    is_share = ~traits.asking(VALUE)
    share, n, z = traits.means[:, is_share], n[:, is_share], stats.norm.isf(tail)
    center[:, is_share] = (n * share + z**2 / 2) / (n + z**2)
    reach[:, is_share] = z * np.sqrt(n * share * (1 - share) + z**2 / 4) / (n + z**2)

    low, high = center - reach, center + reach
    # The interval of none or all ends just there, which rounding would miss.
    low[is_share & (traits.means == 0)], high[is_share & (traits.means == 1)] = 0, 1
    return low, high


def worth_telling(findings: Findings, n_levels: int) -> list[int]:
    """Each column's mean or its most telling levels, with the most telling columns first."""
    traits = findings.traits
    told = traits.between_share(findings.sizes.sum())
    ranks = [j for j, column in findings.special.items() if column.kind == Kind.ORDERED]
    dummies = [j for column in findings.special.values() for j in column.sources]
    is_mean = traits.asking(VALUE, IS_TRUE) & ~np.isin(traits.column, ranks + dummies)
    gaps_gather = traits.asking(IS_MISSING) & findings.is_beyond_chance.any(axis=0)
    is_level = traits.asking(IS_LEVEL) & ~findings.is_minor_level
    candidates = np.flatnonzero(is_mean | is_level | gaps_gather)

    of_column: dict[int, list[int]] = {}
    for trait in candidates[np.argsort(-told[candidates], kind="stable")].tolist():
        of_column.setdefault(traits.column[trait], []).append(trait)
    for own in of_column.values():
        levels = [trait for trait in own if traits.question[trait] == IS_LEVEL]
        if len(levels) == 2:  # They mirror each other, and the rarer is the news: churn = yes.
            own.remove(max(levels, key=traits.overall.__getitem__))
    return [trait for own in of_column.values() for trait in own[:n_levels]]
