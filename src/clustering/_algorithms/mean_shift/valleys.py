"""The evidence that a valley lies between two groups of landmarks, in standard errors."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from clustering._algorithms.mean_shift.basins import TINY, Graph
from clustering._algorithms.mean_shift.repeats import MOST_FOR_ONE
from clustering._algorithms.mean_shift.sections import BIN_CENTERS, Section, cross_section
from clustering._core.distances import squared_norms
from clustering._core.types import Floats, Ints

# Sections are aimed by this many landmarks on each side, then by four times as many, and so on.
FIRST_WINDOW, WINDOW_GROWTH = 32, 4
# A section's counts are smoothed by Gaussians of each of these σ, and read at these positions.
SMOOTHING = np.array([1 / 3, 1 / 6, 1 / 12])
STOPS = np.arange(-6, 19) / 12
# The floor of a valley is midway between the sides, give or take a quarter.
FLOORS = np.flatnonzero(abs(STOPS - 0.5) <= 0.25)
# Enough rows make any ripple significant, so a dip counts only beyond this share of the height.
RIPPLE = 0.1
# The mean of the two falls to a floor counts for at most this many times the lesser.
BOTH_FALLS = 1.5
# Rows pile up in a wide tube where a ridge bends. So it may add no more than this to what the
# narrow tube shows, which a bending ridge soon leaves.
WIDE_BONUS = 1.0
# Rounded or pooled rows leave false gaps, which a σ of this many spacings fills.
FILLING = 0.7
# A thin chain of rows dips by chance more than a broad body does, where there is a way around any
# thin spot. So a section of no breadth loses this much evidence, which fades over this breadth.
CHAIN_DOUBT, BROAD = 1.5, 0.7
# Each e-fold by which the links across a border are fewer than usual adds this much evidence,
# between these shares of the usual.
GAP_EVIDENCE = 0.5
FEW_LINKS, MANY_LINKS = 0.01, 0.55
# Chance cuts off a group of fewer rows than this more easily, so its gap counts for less.
SOLID_GROUP = 50

# (smoothings, stops, bins): how much each bin adds to the height at each stop.
_HEIGHTS = np.exp(-0.5 * ((STOPS[:, None] - BIN_CENTERS) / SMOOTHING[:, None, None]) ** 2)
# (smoothings, floors, stops, bins): how much it adds to the drop from a stop to a floor.
_DROPS = (1 - RIPPLE) * _HEIGHTS[:, None] - _HEIGHTS[:, FLOORS, None]
_DROP_TABLE = _DROPS.reshape(-1, len(BIN_CENTERS)).T.copy()
_VARIANCE_TABLE = _DROP_TABLE**2
_IS_BEFORE = STOPS[FLOORS, None] > STOPS
_IS_AFTER = STOPS[FLOORS, None] < STOPS


@dataclass(frozen=True)
class Valley:
    """The best sign of a valley between two groups."""

    evidence: float
    # The landmarks of both groups, the first group first, and the section that shows the valley.
    members: Ints
    section: Section
    # The spacing of rounded or pooled rows at the pass, as a share of the section's length.
    grain: float


def find_valley(graph: Graph, sides: tuple[Ints, Ints], ends: Ints, links: float) -> Valley | None:
    """The clearest valley between two groups, from a close look at their pass to a wide one.

    `ends` are the landmarks at the pass, and `links` is the weight of all links between the groups.
    """
    middle = graph.points[ends].mean(axis=0)
    first, second = (_nearest_first(graph.points, side, middle) for side in sides)
    members = np.concatenate([first, second])
    points, weights = graph.points[members] - middle, graph.weights[members]
    at_pass = np.concatenate([first[: FIRST_WINDOW // 4], second[: FIRST_WINDOW // 4]])
    spacing = _spacing_of_repeats(graph, at_pass)
    gap_evidence = _gap_evidence(graph, sides, links)

    valleys = []
    for window in _windows(min(len(first), len(second))):
        section = cross_section(points, weights, len(first), window)
        if section is not None:
            counts, variances = section.counts(weights, graph.variances[members] * graph.dispersion)
            grain = spacing / section.length
            dip = deepest_dip(counts, variances, FILLING * grain)
            is_chain = len(members) > 2  # Two piles of equal rows have no breadth, yet are none.
            doubt = CHAIN_DOUBT * np.exp(-section.breadth / BROAD) if is_chain else 0.0
            valleys.append(Valley(dip - doubt + gap_evidence, members, section, grain))
    return max(valleys, key=lambda valley: valley.evidence, default=None)


def deepest_dip(counts: Floats, variances: Floats, least_smoothing: float) -> float:
    """By how many standard errors the counts fall from both sides to a floor.

    `counts` and `variances` are (tubes, bins), the narrow tube first.
    """
    drops = counts @ _DROP_TABLE
    errors = np.sqrt(variances @ _VARIANCE_TABLE + 1e-3)  # An empty stretch has no error.
    narrow, wide = (drops / errors).reshape(-1, *_DROPS.shape[:-1])
    scores = np.clip(wide, narrow, narrow + WIDE_BONUS)

    from_before = (scores * _IS_BEFORE).max(axis=2)
    from_after = (scores * _IS_AFTER).max(axis=2)
    # Both falls bear witness, but a slope has only one, so the lesser bounds what the other adds.
    lesser = np.minimum(from_before, from_after)
    dips = np.minimum((from_before + from_after) / 2, BOTH_FALLS * lesser)

    # A real valley shows under more than one smoothing, and a dip that chance made seldom does.
    by_smoothing = dips.max(axis=1)[least_smoothing <= SMOOTHING]
    best_two = np.sort(by_smoothing)[-2:]
    return float(best_two.mean()) if len(best_two) else 0.0


def _windows(smaller_side: int) -> Iterator[int]:
    """No window outgrows the smaller side: a lopsided one aims across a bend, and sees a gap."""
    window = FIRST_WINDOW
    yield window
    while window < smaller_side:
        window = min(window * WINDOW_GROWTH, smaller_side)
        yield window


def _nearest_first(points: Floats, side: Ints, middle: Floats) -> Ints:
    return side[np.argsort(squared_norms(points[side] - middle), kind="stable")]


def _spacing_of_repeats(graph: Graph, landmarks: Ints) -> float:
    """The spacing of these landmarks, so far as each stands for several rows."""
    spacings = graph.lengths[landmarks, :2].mean(axis=1)
    is_pile = graph.weights[landmarks] > MOST_FOR_ONE * graph.weights.sum()
    if is_pile.any():
        # A pile of equal rows was rounded no more coarsely than the table, however alone it stands.
        usual_spacing = np.median(graph.lengths[:, :2].mean(axis=1))
        spacings = np.where(is_pile, np.minimum(spacings, usual_spacing), spacings)
    n_rows = graph.weights[landmarks] ** 2 / np.maximum(graph.variances[landmarks], TINY)
    repeated_share = 1 - 1 / np.maximum(n_rows, 1)
    return float(np.mean(spacings * np.sqrt(repeated_share)))


def _gap_evidence(graph: Graph, sides: tuple[Ints, Ints], links: float) -> float:
    """A section sees one pass. The links tell whether the whole border is empty."""
    usual = graph.weights.mean() * graph.neighbors.shape[1] ** 2
    share = min(FEW_LINKS + links / usual, MANY_LINKS)
    smaller = min(graph.weights[side].sum() for side in sides)
    solidity = min(smaller / SOLID_GROUP, 1) ** 0.25
    return float(-GAP_EVIDENCE * np.log(share) * solidity)
