"""The evidence that a valley lies between two groups of points, in standard errors.

Their rows are counted along a line through the pass between them: a *section*. That pools many
rows, so it shows a valley that is too shallow, or in too many columns, for any one window to show.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from clustering._algorithms.mean_shift.adaptive.basins import Graph
from clustering._core.distances import squared_norms
from clustering._core.types import Floats, Ints
from clustering._stats.valleys import valley_evidence

# A section is aimed by this many points on each side, then by four times as many, and so on.
FIRST_AIM, AIM_GROWTH = 32, 4
# The means of the two sides are at the positions 0 and 1, and the bins reach as far again.
BINS, BIN_WIDTH = np.linspace(-1, 2, 37, retstep=True)
# A floor lies midway between the sides, give or take a quarter. It is smoothed over so many bins.
IS_FLOOR, SMOOTHINGS = abs(BINS - 0.5) < 0.26, (1, 2, 4)
# Pooled rows leave false gaps, which a smoothing of this many grains fills.
FILLING = 0.7
# Enough rows make any ripple significant, so a dip counts only beyond this share of the height.
RIPPLE = 0.1
# A row counts less the farther it is from the line, so that a ridge that bends away does not pile
# up. This is the σ of that tube, in units of the spread of the rows at the pass.
TUBE = 2.5
# The rows at the pass are the nearest quarter of those that aim, within these bounds.
FEWEST_AT_PASS, MOST_AT_PASS = 4, 48
# Few rows in many columns can be parted by chance, so their covariance is drawn toward a ball.
SHRINKAGE = 2
# A thin chain of rows dips by chance more than a broad body does, where there is a way around any
# thin spot. So a section of no breadth loses this much evidence, which fades over this breadth.
CHAIN_DOUBT, BROAD = 1.5, 0.7
# Each e-fold by which the links across a border are fewer than usual adds this much evidence,
# between these shares of the usual.
GAP_EVIDENCE, FEW_LINKS, MANY_LINKS = 0.5, 0.01, 0.55
# Chance cuts off a group of fewer rows than this more easily, so its gap counts for less.
SOLID_GROUP = 50
# However evenly rows are spaced, their counts vary by this share of a standard error.
LEAST_EVENNESS = 0.55
# Spacing is judged from this many neighbors of at least so many points, with this margin.
NEXT_FEW, FEWEST_TO_JUDGE, NEARLY_RANDOM = 6, 50, 0.9


class Section(NamedTuple):
    """The points of two groups, as seen from one line."""

    # Each point's position along the line, and how much it counts, from 0 to 1.
    positions: Floats
    pulls: Floats
    # The distance between the positions 0 and 1.
    length: float
    # The spread of the rows at the pass across the line, over that of each side along it.
    breadth: float


def evidence_between(
    graph: Graph, variances: Floats, sides: tuple[Ints, Ints], ends: Ints, links: float
) -> float:
    """The evidence of the clearest section, from a close look at the pass to a wide one.

    `ends` are the points at the pass, and `links` is the weight of all links between the sides.
    """
    middle = graph.points[ends].mean(axis=0)
    first, second = (_nearest_first(graph.points, side, middle) for side in sides)
    members = np.concatenate([first, second])
    points, weights = graph.points[members] - middle, graph.weights[members]
    grain = graph.grains[np.append(first[:FEWEST_AT_PASS], second[:FEWEST_AT_PASS])].mean()

    best = -np.inf
    for n_aiming in _aims(min(len(first), len(second))):
        section = cross_section(points, weights, len(first), n_aiming)
        if section is not None:
            positions, pulls, length, breadth = section
            noise = variances[members] * pulls**2
            dip = deepest_dip(positions, weights * pulls, noise, grain / length)
            best = max(best, dip - CHAIN_DOUBT * np.exp(-breadth / BROAD))

    # A section sees one pass. The links tell whether the whole border is empty.
    usual_links = graph.weights.mean() * graph.neighbors.shape[1] ** 2
    link_share = min(FEW_LINKS + links / usual_links, MANY_LINKS)
    solidity = min(min(graph.counts[side].sum() for side in sides) / SOLID_GROUP, 1) ** 0.25
    return float(best - GAP_EVIDENCE * np.log(link_share) * solidity)


def cross_section(points: Floats, weights: Floats, n_first: int, n_aiming: int) -> Section | None:
    """The line that best parts the `n_aiming` points of each side that are nearest to the pass.

    The first `n_first` points are one side, and each side is in order of distance from the pass.
    There is no line if both sides have one mean.
    """
    first, second = np.arange(n_first)[:n_aiming], np.arange(n_first, len(points))[:n_aiming]
    first_mean = weights[first] @ points[first] / weights[first].sum()
    second_mean = weights[second] @ points[second] / weights[second].sum()
    residuals = np.concatenate([points[first] - first_mean, points[second] - second_mean])
    apart = second_mean - first_mean
    if not apart @ apart:
        return None
    direction = _parting_direction(apart, residuals)
    length = apart @ direction

    offsets = (points - first_mean) / length
    positions = offsets @ direction
    across = offsets - positions[:, None] * direction
    at_pass = np.concatenate([_nearest_quarter(first), _nearest_quarter(second)])
    off_line = squared_norms(across - across[at_pass].mean(axis=0))
    spread_across = off_line[at_pass].mean() + 1e-9  # In one column, all are on the line.
    spread_along = np.mean((residuals @ direction / length) ** 2) + 1e-3
    pulls = np.exp(-off_line / (2 * TUBE**2 * spread_across))
    return Section(positions, pulls, length, np.sqrt(spread_across / spread_along))


def deepest_dip(positions: Floats, weights: Floats, variances: Floats, grain: float) -> float:
    """By how many standard errors the weight along a line falls from both sides to a floor."""
    bins = np.rint((positions - BINS[0]) / BIN_WIDTH)
    is_inside = (bins >= 0) & (bins < len(BINS))
    bins = bins[is_inside].astype(np.intp)
    heights = np.bincount(bins, weights[is_inside], len(BINS)).astype(float)
    noise = np.bincount(bins, variances[is_inside], len(BINS)).astype(float)
    widths = np.maximum(SMOOTHINGS, FILLING * grain / BIN_WIDTH)
    dips = [valley_evidence(heights, noise, width, RIPPLE)[IS_FLOOR].max() for width in widths]
    # A real valley shows under more than one smoothing, and a dip that chance made seldom does.
    _, second_best, best = sorted(dips)
    return float(best + second_best) / 2


def chance_variances(graph: Graph) -> Floats:
    """How much each point's weight would vary by chance.

    Rows that are evenly spaced, as pixels or samples on a survey grid are, keep their nearest
    neighbor nearly as far as the next few. Among those, a small dip is no accident.
    """
    variances = graph.weights**2 / graph.counts
    if len(graph.points) < FEWEST_TO_JUDGE or np.ptp(graph.weights):
        return variances
    lengths = graph.lengths[:, :NEXT_FEW]
    seen = graph.n_dimensions * np.log(lengths[:, -1] / lengths[:, 0]).mean()
    at_random = np.sum(1 / np.arange(1, lengths.shape[1]))  # Its mean for a Poisson process.
    return variances * np.clip(seen / (NEARLY_RANDOM * at_random), LEAST_EVENNESS, 1) ** 2


def _aims(smaller_side: int) -> Iterator[int]:
    """No aim outgrows the smaller side: a lopsided one goes across a bend, and sees a gap."""
    n_aiming = FIRST_AIM
    yield n_aiming
    while n_aiming < smaller_side:
        n_aiming = min(n_aiming * AIM_GROWTH, smaller_side)
        yield n_aiming


def _nearest_first(points: Floats, side: Ints, middle: Floats) -> Ints:
    return side[np.argsort(squared_norms(points[side] - middle), kind="stable")]


def _parting_direction(apart: Floats, residuals: Floats) -> Floats:
    """Fisher's discriminant, as a unit vector: it finds the way between two slanted bands."""
    scatter = residuals.T @ residuals
    total = scatter.trace()
    ball = np.eye(len(apart)) * (SHRINKAGE / len(residuals))
    direction = np.linalg.solve(scatter / total + ball, apart) if total else apart
    return direction / np.sqrt(direction @ direction)


def _nearest_quarter(side: Ints) -> Ints:
    return side[: min(max(len(side) // 4, FEWEST_AT_PASS), MOST_AT_PASS)]
