"""Sets of columns that depend on one another.

A test of one pair sees only strong dependence. The *axis* of many columns, the combination of
their trends that varies most, averages their noise away and so shows what no pair does.
"""

import numpy as np
from scipy import stats

from clustering._algorithms.ihsk.screening.dependence import Dependence, linked_sets
from clustering._core.types import Bools, Floats, Ints

# The axes of this many sets, the strongest, draw in further columns.
GROWING_SETS = 8
# Fewer columns than this show nothing together that they do not show in pairs.
MIN_FAINT_COLUMNS = 4
# An axis that stands out from the others is found in this many steps of the power method.
POWER_STEPS = 12


def dependent_sets(
    trends: Floats, is_known: Bools, is_original: Bools, dependence: Dependence, level: float
) -> list[Ints]:
    """The sets that links and axes join, the strongest first.

    `trends` and `is_known` are (d, n). Sets are made of the first columns only, those that
    `is_original` and `dependence` describe. Each step errs with a chance under `level`.
    """
    d, n_paired = len(trends), len(is_original)
    links = dependence.links.copy()

    def strongest_first() -> list[Ints]:
        return sorted(linked_sets(links), key=lambda members: -dependence.strength[members].sum())

    # A set draws in the columns that follow its axis.
    growing = strongest_first()[:GROWING_SETS]
    for members in growing:
        axis = _axis(trends[members])
        follows = _follows(axis, trends[:n_paired], is_known[:n_paired], level / d / len(growing))
        links[members[0], follows & is_original] = True

    # The columns that are left may make one more set.
    is_left = np.append(is_original, np.ones(d - n_paired, bool))
    for members in linked_sets(links):
        is_left[members] = False
    left = np.flatnonzero(is_left)
    faint = left[_share_an_axis(trends[left], is_known[left], level / d)]
    faint = faint[faint < n_paired]
    if len(faint) >= MIN_FAINT_COLUMNS:
        links[faint[0], faint] = True
    return strongest_first()


def _share_an_axis(trends: Floats, is_known: Bools, level: float) -> Bools:
    """Test each half of the columns against the axis of the other half, in which it had no say."""
    found = np.zeros(len(trends), bool)
    if len(trends) >= MIN_FAINT_COLUMNS:
        even, odd = slice(0, None, 2), slice(1, None, 2)
        found[even] = _follows(_axis(trends[odd]), trends[even], is_known[even], level)
        found[odd] = _follows(_axis(trends[even]), trends[odd], is_known[odd], level)
    return found


def _axis(trends: Floats) -> Floats:
    """Each row's place along the columns' first principal axis."""
    axis = trends[0]
    for _ in range(POWER_STEPS):
        axis = (trends @ axis) @ trends
        axis /= np.linalg.norm(axis)
    return axis


def _follows(axis: Floats, trends: Floats, is_known: Bools, level: float) -> Bools:
    """The columns that correlate with an axis. An independent one does with a chance of `level`."""
    variance_by_chance = is_known @ np.square(axis)
    return np.square(trends @ axis) > stats.chi2.isf(level, 1) * variance_by_chance
