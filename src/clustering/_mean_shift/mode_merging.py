"""Join basins into clusters, wherever no real valley lies between them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree

from clustering._core.distances import squared_distances, squared_norms
from clustering._core.stats import valley_z_score
from clustering._core.types import Floats, Ints, Progress
from clustering._mean_shift.knn_density import FEWEST_ROWS, MAX_DIMENSIONS, TINY, Graph

# The evidence that a valley needs among 1,000 rows, and the power of ln(rows) with which it grows.
# They are set so that about 1 in 12 generated tables that hold one cluster is split.
NEEDED_EVIDENCE, GROWTH = 2.95, 0.8


@dataclass(frozen=True)
class Merged:
    """The basins, grouped into every number of clusters."""

    # The basin of each point.
    basins: Ints
    # (basins, basins): row k − 1 has the cluster of each basin, at the level of k clusters.
    groups: Ints
    # The number of groups that real valleys part.
    n_clusters: int

    def clusters(self, count: int) -> Ints:
        """The cluster of each point, at the level of so many."""
        return self.groups[count - 1].take(self.basins)


def needed_evidence(n_rows: float) -> float:
    """About the most evidence that chance gives. More rows give it more tries."""
    return NEEDED_EVIDENCE * float(np.log(max(n_rows, 2)) / np.log(1000)) ** GROWTH


def merge_basins(graph: Graph, basins: Ints, borders: Borders, progress: Progress) -> Merged:
    """Take the closest pair of groups, and join them unless a real valley parts them.

    A group that has grown is tested against its neighbors anew.
    """
    needed = needed_evidence(graph.counts.sum())
    groups = Groups(graph, basins, borders)
    doubted_joins = []
    while pair := groups.closest_untested():
        evidence = groups.evidence_between(*pair)
        if evidence >= needed:
            groups.keep_apart(*pair)
        else:
            doubted_joins.append((evidence, groups.join(*pair)))
        progress()
    n_clusters = len(np.unique(groups.of_basin))

    # A finer level undoes the most doubtful join, and a coarser one crosses the highest pass.
    joins = [join for _, join in sorted(doubted_joins)]
    while pair := groups.highest_pass():
        joins.append(groups.join(*pair))
    return Merged(basins, _levels(joins), n_clusters)


def _levels(joins: list[tuple[int, int]]) -> Ints:
    """The cluster of each basin after all of the joins, after all but the last, and so on."""
    levels = [np.arange(len(joins) + 1)]
    for one, other in joins:
        before = levels[-1]
        kept, gone = sorted(before[[one, other]])
        levels.append(np.where(before == gone, kept, before - (before > gone)))
    return np.array(levels[::-1])


class Groups:
    """Groups of basins. Each goes by the number of one of its basins.

    `links`, `best_pass` and `closeness` are symmetric tables with an entry for each pair of groups.
    """

    def __init__(self, graph: Graph, basins: Ints, borders: Borders) -> None:
        self.graph, self.basins, self.passes = graph, basins, borders.passes
        self.weights = np.bincount(basins, graph.weights)
        self.of_basin = np.arange(len(self.weights))
        self.links = borders.links.copy()
        self.densities = np.append(borders.densities, 0)  # The 0 is that of `no_pass`.
        self.variances = chance_variances(graph)

        # Each pair's highest pass, by its place in `passes`; one past the end if there is none.
        self.no_pass = len(self.passes)
        self.best_pass = np.full(self.links.shape, self.no_pass)
        one, other = basins[self.passes].T
        self.best_pass[one, other] = self.best_pass[other, one] = np.arange(self.no_pass)
        # How soon each pair is to be tested; -1 if it has been, or if it has no border.
        self.closeness = np.array([self._closeness_to(group) for group in range(len(self.links))])

    def closest_untested(self) -> tuple[int, int] | None:
        """The next pair of groups to test, if any is left."""
        one, other = divmod(int(self.closeness.argmax()), len(self.closeness))
        return (one, other) if self.closeness[one, other] >= 0 else None

    def highest_pass(self) -> tuple[int, int] | None:
        """The pair of groups with the highest pass between them, unless all are one."""
        one, other = divmod(int(self.best_pass.argmin()), len(self.best_pass))
        return (one, other) if self.best_pass[one, other] < self.no_pass else None

    def evidence_between(self, one: int, other: int) -> float:
        """The evidence of a valley. There is none beside a group too small to be a cluster."""
        groups, counts = self.of_basin[self.basins], self.graph.counts
        sides = np.flatnonzero(groups == one), np.flatnonzero(groups == other)
        if min(counts[side].sum() for side in sides) < min(FEWEST_ROWS, counts.sum() / 4):
            return -np.inf
        ends = self.passes[self.best_pass[one, other]]
        return evidence_between(self.graph, self.variances, sides, ends, self.links[one, other])

    def keep_apart(self, one: int, other: int) -> None:
        self.closeness[one, other] = self.closeness[other, one] = -1

    def join(self, one: int, other: int) -> tuple[int, int]:
        """Let one group absorb the other. Return the two basins at their pass."""
        ends = self.passes[self.best_pass[one, other]]
        self.of_basin[self.of_basin == other] = one
        self.weights[one] += self.weights[other]
        self.links[one] = self.links[:, one] = self.links[one] + self.links[other]

        passes = np.minimum(self.best_pass[one], self.best_pass[other])
        passes[[one, other]] = self.no_pass
        self.best_pass[one] = self.best_pass[:, one] = passes
        self.best_pass[other] = self.best_pass[:, other] = self.no_pass

        self.closeness[one] = self.closeness[:, one] = self._closeness_to(one)
        self.closeness[other] = self.closeness[:, other] = -1
        return int(self.basins[ends[0]]), int(self.basins[ends[1]])

    def _closeness_to(self, group: int) -> Floats:
        """Links for each row of the smaller group, times the density at the pass.

        So cores grow before their fringes are shared out, and necks are tested last.
        """
        smaller = np.minimum(self.weights, self.weights[group])
        passes = self.best_pass[group]
        closeness = self.links[group] / smaller * self.densities[passes]
        return np.where(passes < self.no_pass, closeness, -1)


# --- Where basins meet: how closely they are linked, and the highest pass between them.


# A stretched link may cross a gap. The rows at its middle count as sparser by this power of its
# stretch, and the link as weaker by the square of that.
GAP_POWER = 2


@dataclass(frozen=True)
class Borders:
    """The borders between basins. They connect all of the basins."""

    # (borders, 2): the points on either side of each border's pass, the highest pass first.
    passes: Ints
    # The density at each pass, in any unit. No link crosses a bridge, so there it is 0.
    densities: Floats
    # (basins, basins): the weight of the links from either to the other.
    links: Floats


def find_borders(graph: Graph, peaks: Ints, basins: Ints) -> Borders:
    """The borders that links cross, and bridges between the parts that no link joins."""
    here, slot = np.nonzero(basins[graph.neighbors] != basins[:, None])
    there = graph.neighbors[here, slot]
    thinning = graph.stretch[here, slot] ** -GAP_POWER

    link_weights = np.sqrt(graph.weights[here] * graph.weights[there]) * thinning**2
    links = np.zeros((len(peaks), len(peaks)))
    np.add.at(links, (basins[here], basins[there]), link_weights)

    lower_end = np.minimum(graph.heights[here], graph.heights[there])
    heights = lower_end - GAP_POWER * np.log(graph.stretch[here, slot])
    crossings = np.column_stack([here, there])[np.argsort(-heights, kind="stable")]
    passes = _first_on_each_border(crossings, basins)
    bridges = _bridges(graph.points, peaks, basins, passes)
    from_top = graph.heights[passes].min(axis=1) - graph.heights.max()
    densities = np.exp(min(graph.n_dimensions, MAX_DIMENSIONS) * from_top)
    densities = np.append(densities, np.zeros(len(bridges)))
    return Borders(np.vstack([passes, bridges]), densities, links + links.T)


def _first_on_each_border(crossings: Ints, basins: Ints) -> Ints:
    low, high = np.sort(basins[crossings], axis=1).T
    _, firsts = np.unique(low * len(basins) + high, return_index=True)
    return crossings[np.sort(firsts)]


def _bridges(points: Floats, peaks: Ints, basins: Ints, passes: Ints) -> Ints:
    """Pairs of points that connect what the passes leave apart, the closest pair first."""
    touches = np.zeros((len(peaks), len(peaks)), bool)
    touches[tuple(basins[passes].T)] = True
    n_islands, islands = connected_components(sparse.csr_array(touches), directed=False)
    if n_islands == 1:
        return np.empty((0, 2), np.intp)

    between_peaks = squared_distances(points[peaks], points[peaks]) + TINY**2
    tree = minimum_spanning_tree(sparse.csr_array(between_peaks))
    bridges = []
    for one, other in zip(*tree.nonzero(), strict=True):
        if islands[one] != islands[other]:
            shore, far_shore = np.flatnonzero(basins == one), np.flatnonzero(basins == other)
            spans = squared_distances(points[shore], points[far_shore])
            start, end = np.unravel_index(spans.argmin(), spans.shape)
            bridges.append((spans.min(), shore[start], far_shore[end]))
    return np.array([ends for _, *ends in sorted(bridges)])


# --- The evidence that a valley lies between two groups of points, in standard errors.
#
# Their rows are counted along a line through the pass between them: a *section*. That pools many
# rows, so it shows a valley that is too shallow, or in too many columns, for any one window to
# show.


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
    dips = [valley_z_score(heights, noise, width, RIPPLE)[IS_FLOOR].max() for width in widths]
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
