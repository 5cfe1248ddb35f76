"""Move each border to the floor of its valley.

A climb sees few rows at a time, so on a nearly flat floor it may set off the wrong way. The
section that showed the valley has seen many, and knows better where the floor is.
"""

from collections.abc import Iterable

import numpy as np

from clustering._algorithms.mean_shift.basins import Graph
from clustering._algorithms.mean_shift.valleys import Valley
from clustering._core.types import Floats, Ints

# A border moves by one link at a time, so it never jumps a gap, and by no more links than this.
MAX_STEPS = 4
# A section speaks only for landmarks that count this much in its narrow tube, and whose position
# is this near to the floor.
IN_TUBE, NEAR_FLOOR = 0.1, 0.5
# The root of a count varies by about 1/2, so this is a margin of four standard errors.
CAUTION = 2


def settle_borders(graph: Graph, basins: Ints, groups: Ints, valleys: Iterable[Valley]) -> Ints:
    """The basin of each landmark, once those on the wrong side of a floor have changed sides.

    `groups` is the cluster of each basin.
    """
    settled = basins.copy()
    may_move = np.ones(len(basins), bool)
    may_move[_highest_of_each(graph, basins)] = False  # So that no basin is emptied.
    for valley in valleys:
        first, second = groups[basins[valley.members[[0, -1]]]]
        from_floor = valley.section.positions - floor_of(valley, graph.weights[valley.members])
        is_known = (valley.section.pulls[0] > IN_TUBE) & (abs(from_floor) < NEAR_FLOOR)
        is_known &= may_move[valley.members]
        before = valley.members[is_known & (from_floor < 0)]
        after = valley.members[is_known & (from_floor > 0)]
        _hand_over(graph, settled, groups, before, giver=second, taker=first)
        _hand_over(graph, settled, groups, after, giver=first, taker=second)
    return settled


def floor_of(valley: Valley, weights: Floats) -> float:
    """The middle of the stretch between the two sides that is most surely thin.

    Stretches span 1, 2, 4, … landmarks, so a steep valley is placed by a few and a shallow one by
    many. Each is judged by an upper confidence bound on its density.
    """
    section = valley.section
    is_between = (section.positions > 0) & (section.positions < 1) & (section.pulls[0] > IN_TUBE)
    order = np.argsort(section.positions[is_between])
    positions = np.concatenate([[0], section.positions[is_between][order], [1]])
    counted = np.concatenate([[0], (weights * section.pulls[0])[is_between][order], [0]])
    up_to_each = np.cumsum(counted)

    floor, most_room, size = 0.5, 0.0, 1
    while size < len(positions):
        counts = up_to_each[size:] - up_to_each[:-size] + counted[:-size]
        widths = positions[size:] - positions[:-size] - valley.grain
        room = widths / (np.sqrt(counts) + CAUTION) ** 2
        start = room.argmax()
        if room[start] > most_room:
            floor, most_room = (positions[start] + positions[start + size]) / 2, room[start]
        size *= 2
    return float(floor)


def _hand_over(
    graph: Graph, basins: Ints, groups: Ints, landmarks: Ints, *, giver: int, taker: int
) -> None:
    """Put those of the landmarks that `giver` holds into a neighbor's basin in `taker`."""
    for _ in range(MAX_STEPS):
        landmarks = landmarks[groups[basins[landmarks]] == giver]
        neighbor_basins = basins[graph.neighbors[landmarks]]
        is_way = (groups[neighbor_basins] == taker) & (graph.stretch[landmarks] == 1)
        has_way = is_way.any(axis=1)
        if not has_way.any():
            return
        nearest_way = is_way[has_way].argmax(axis=1)
        basins[landmarks[has_way]] = neighbor_basins[has_way, nearest_way]


def _highest_of_each(graph: Graph, basins: Ints) -> Ints:
    falling = np.argsort(-graph.heights, kind="stable")
    _, firsts = np.unique(basins[falling], return_index=True)
    return falling[firsts]
