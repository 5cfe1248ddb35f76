"""Sets of columns that depend on one another.

A test of one pair sees only strong dependence. The *axes* of many columns, the combinations of
their trends that vary most, average their noise away and so show what no pair does.
"""

import numpy as np
from scipy import special
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from clustering._algorithms.ihsk.screening.columns import Columns
from clustering._algorithms.ihsk.screening.dependence import Dependence
from clustering._core.types import Bools, Floats, Ints

# This many sets, the strongest, draw in further columns, this many times over.
GROWING_SETS, N_ROUNDS = 8, 3
# k clusters lie along k − 1 axes, and a column that follows any of them mostly follows these.
N_AXES = 3
# Axes that stand out from the others are found in this many steps of the power method.
POWER_STEPS = 5
# Fewer columns than this show nothing together that they do not show in pairs.
MIN_FAINT_COLUMNS = 4


def dependent_sets(
    columns: Columns, is_original: Bools, dependence: Dependence, level: float
) -> list[Ints]:
    """The sets of original columns that links and axes join, the strongest first.

    A set takes in an independent column with a chance of about `level` for each of its members.
    """
    trends, is_known = columns.trends, columns.is_known
    links = dependence.links.copy()

    def strongest_first() -> list[Ints]:
        set_of = connected_components(csr_array(links), directed=False)[1]
        sets = [np.flatnonzero(set_of == i) for i in np.flatnonzero(np.bincount(set_of) > 1)]
        return sorted(sets, key=lambda members: -dependence.strength[members].sum())

    def followers(members: Ints, level: float) -> Bools:
        axes = _axes(trends[members])
        variances_by_chance = is_known @ np.square(axes)
        limit = special.chdtri(1, level / N_AXES)
        return is_original & (np.square(trends @ axes) > limit * variances_by_chance).any(axis=1)

    # Columns without a link may make a set. Each half is tried on the axes of the other half.
    unlinked = np.flatnonzero(is_original & ~links.any(axis=1))
    if len(unlinked) >= MIN_FAINT_COLUMNS:
        even, odd = unlinked[::2], unlinked[1::2]
        faint = np.append(even[followers(odd, level)[even]], odd[followers(even, level)[odd]])
        if len(faint) >= MIN_FAINT_COLUMNS:
            links[faint[0], faint] = True

    # A set draws in the columns that follow its axes, which then are clearer. The larger it is,
    # the less a stray column harms it, so the laxer the test: as with a false discovery rate.
    sets = strongest_first()
    for _ in range(N_ROUNDS):
        for members in sets[:GROWING_SETS]:
            links[members[0]] |= followers(members, level * len(members))
        before, sets = sets, strongest_first()
        if list(map(len, sets)) == list(map(len, before)):
            break
    return sets


def _axes(trends: Floats) -> Floats:
    """Each row's place along the columns' first principal axes, (n, axes)."""
    axes = trends[:N_AXES].T
    for _ in range(POWER_STEPS):
        axes = trends.T @ np.linalg.qr(trends @ axes)[0]
    return axes
