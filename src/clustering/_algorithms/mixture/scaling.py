"""From positions to the numbers that a mixture models: standardized, and without long tails."""

from dataclasses import dataclass, fields

import numpy as np

from clustering._core.model import Record
from clustering._core.types import Bools, Floats, Ints
from clustering._stats.steps import recording_steps

# A column that is more skewed than this has a long tail.
MAX_SKEW = 0.75
# The tail is linear up to a knee, and logarithmic beyond. These are tried, as multiples of the
# distance from the short end to the median.
KNEES = (4, 2, 1, 0.5, 0.25, 0.1)
# The ratios in `_is_skewed_throughout`. A Gaussian has 1 and 1.44.
LEAN, BLUNT = 1.3, 1.1
# A heap is this share of the rows at one end, and this many times as high as the next few values.
HEAP_SHARE, HEAP_HEIGHT, HEAP_NEIGHBORS = 0.2, 4, 3
# A column with no more values than this is a scale, whose end is an answer like any other.
SCALE_VALUES = 12
# No cluster has less than this share of a column's variance, plus the square of this share of its
# recording step. Without the step, a cluster would form on one answer of a rating scale.
FLOOR, STEP_FLOOR = 0.003, 0.5
# A standard deviation under this is an error of floating point.
TINY = 1e-12
# A value counts as at most this many ranges outside the others, so that one sentinel cannot outvote
# the rest of its row.
MARGIN = 1
# Where that is not wanted, as at most this many. Any more could overflow when squared.
REACH = 1e6


@dataclass(frozen=True, eq=False)
class Scaling(Record, tag="mixture.scaling"):
    """How each number is read. Every field has an entry for each."""

    columns: Ints
    # The end, 0 or 1, at which rows are heaped, or NaN. A row in the heap has no amount: a gap.
    heaps: Floats
    # A long tail is drawn in by arcsinh((position − foot) / knee). Other columns have no knee: 0.
    feet: Floats
    knees: Floats
    # Of what that gives.
    means: Floats
    deviations: Floats
    # The least variance of a standardized number within a cluster.
    floors: Floats

    @classmethod
    def learned(cls, positions: Floats, weights: Floats, columns: Ints, heaps: Floats) -> "Scaling":
        """The scaling that standardizes these columns."""
        amounts = _without_heaps(positions[:, columns], heaps).clip(-MARGIN, 1 + MARGIN)
        feet, knees = _long_tails(amounts, weights)
        numbers = _drawn_in(amounts, feet, knees)
        means, deviations, _ = moments(numbers, weights)
        steps = recording_steps(numbers).sizes / deviations
        return cls(
            columns, heaps, feet, knees, means, deviations, FLOOR + (STEP_FLOOR * steps) ** 2
        )

    @classmethod
    def centered(cls, positions: Floats, weights: Floats, columns: Ints) -> "Scaling":
        """The scaling that leaves these columns at a range of 1, long tails and all."""
        means, _, _ = moments(positions[:, columns].clip(-MARGIN, 1 + MARGIN), weights)
        zeros = np.zeros(len(columns))
        return cls(columns, zeros + np.nan, zeros, zeros, means, zeros + 1, zeros + TINY)

    def only(self, is_kept: Bools) -> "Scaling":
        """The same for some of the numbers."""
        return Scaling(*(getattr(self, field.name)[is_kept] for field in fields(self)))

    def numbers(self, positions: Floats) -> Floats:
        """The standardized numbers of these rows."""
        amounts = _without_heaps(positions[:, self.columns], self.heaps)
        return self._standardized(amounts.clip(-MARGIN, 1 + MARGIN))

    def unbounded_numbers(self, positions: Floats) -> Floats:
        """`numbers`, but outside the range that was seen a number goes on in a straight line."""
        amounts = _without_heaps(positions[:, self.columns], self.heaps)
        inside = amounts.clip(0, 1)
        outside = (amounts - inside).clip(-REACH, REACH)
        low, high = self._standardized(np.outer([0.0, 1.0], np.ones(len(self.columns))))
        return self._standardized(inside) + outside * (high - low)

    def _standardized(self, amounts: Floats) -> Floats:
        return (_drawn_in(amounts, self.feet, self.knees) - self.means) / self.deviations


def find_heaps(positions: Floats) -> Floats:
    """For each column, the end at which many rows are heaped, as spending is at 0; or NaN."""
    heaps = np.full(positions.shape[1], np.nan)
    n_known = np.count_nonzero(~np.isnan(positions), axis=0)
    for end in 0, 1:
        n_at_end = np.count_nonzero(positions == end, axis=0)
        for j in np.flatnonzero(n_at_end >= HEAP_SHARE * n_known):
            from_end = np.abs(positions[:, j] - end)
            _, counts = np.unique(from_end[~np.isnan(from_end)], return_counts=True)
            beside = counts[1 : 1 + HEAP_NEIGHBORS].max(initial=0)
            if len(counts) > SCALE_VALUES and counts[0] > HEAP_HEIGHT * beside:
                heaps[j] = end
    return heaps


def is_in_heap(positions: Floats, heaps: Floats) -> Bools:
    """Whether each value is at its column's heap, or beyond it."""
    return positions.clip(0, 1) == heaps


def _without_heaps(positions: Floats, heaps: Floats) -> Floats:
    if np.isnan(heaps).all():
        return positions
    return np.where(is_in_heap(positions, heaps), np.nan, positions)


def _long_tails(amounts: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Each column's foot, and the knee of the gentlest arcsinh that brings its skew down."""
    _, _, skews = moments(amounts.clip(0, 1), weights)
    feet, knees = np.where(skews < 0, 1.0, 0.0), np.zeros(len(skews))
    skewed = np.flatnonzero(np.abs(skews) > MAX_SKEW)
    from_foot = np.abs(amounts[:, skewed].clip(0, 1) - feet[skewed])
    medians = np.array([np.median(column[column > 0]) for column in from_foot.T])
    is_skewed = np.array([_is_skewed_throughout(column) for column in from_foot.T], bool)
    for knee in KNEES:
        knees[skewed[is_skewed]] = knee * medians[is_skewed]
        drawn_in = np.arcsinh(from_foot[:, is_skewed] / knees[skewed[is_skewed]])
        _, _, skews = moments(drawn_in, weights)
        is_skewed[is_skewed] = skews > MAX_SKEW
    return feet, knees


def _is_skewed_throughout(from_foot: Floats) -> bool:
    """Whether the bulk leans as the tail does, and ends bluntly on the other side.

    Incomes and counts do. A small, far cluster skews a column too, and a logarithm would squash it.
    But it leaves the other rows symmetric, or their far side tapering.
    """
    p2, p10, p20, median, p90 = np.nanquantile(
        from_foot, [0.02, 0.1, 0.2, 0.5, 0.9], method="lower"
    )
    leans = p90 - median >= LEAN * (median - p10)
    is_blunt = p20 - p2 <= BLUNT * (median - p20) or p20 == median
    return bool(leans and is_blunt)


def _drawn_in(amounts: Floats, feet: Floats, knees: Floats) -> Floats:
    """arcsinh is a logarithm that also takes 0 and less. The amounts are overwritten."""
    bent = np.flatnonzero(knees)
    amounts[:, bent] = np.arcsinh((amounts[:, bent] - feet[bent]) / knees[bent])
    return amounts


def moments(values: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
    """The weighted mean, standard deviation and skew of each column's known values."""
    is_known = ~np.isnan(values)
    totals = weights @ is_known + TINY
    means = weights @ np.where(is_known, values, 0) / totals
    offsets = np.where(is_known, values - means, 0)
    squares = offsets * offsets
    deviations = np.sqrt(weights @ squares / totals)
    deviations[deviations < TINY] = 1
    return means, deviations, weights @ (squares * offsets) / totals / deviations**3
