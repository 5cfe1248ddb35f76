"""The usual assignment, each row to its nearest center, for much less than the usual work.

Each row keeps one bound, after Hamerly (2010): a gap, by which its own center is nearer than any
other. When the centers move, the gap shrinks by no more than they do, and a row whose gap is
still positive is skipped. The sums behind the means follow only the rows that change cluster.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from clustering._algorithms.kmeans.assignment import Assignment, Space
from clustering._algorithms.kmeans.bounds import decay, first_horizons
from clustering._core.blocks import PerBlock, RowBlocks
from clustering._core.frame import FLOAT32_REACH, Frame, Probe, frame_around
from clustering._core.rows import Rows
from clustering._core.search import Bounded, nearest_with_bounds
from clustering._core.statistics import Totals, tally
from clustering._core.types import Floats, Ints

# A running sum that has shrunk to this share of itself is mostly rounding error.
WORN = 1e-6
# To pick a row out of a block costs as much as to measure it against this many centers.
PICKING_COST = 16
# Gaps are float32. This share of a length is more than the few roundings that it goes through.
ROUNDING = 2.0**-21


class Standing(NamedTuple):
    """Each row's label, and its gap in the scale of the frame."""

    labels: Ints
    gaps: Floats


@dataclass(frozen=True)
class NearestCenter(Assignment):
    """Each row is with its nearest center. Ties go to the lowest index."""

    # For each block, a `Standing`. `labels` is a part of it.
    standings: PerBlock
    horizons: Floats | None

    @classmethod
    def to(cls, rows: RowBlocks, space: Space, centers: Floats) -> "NearestCenter":
        """Assign every row from nothing."""
        if space.frame is None:
            space = space._replace(frame=frame_around(centers, rows.is_sparse))
        horizons = first_horizons(rows, centers)
        standings, totals = rows.advance(_assign, _Step.of(space, centers, horizons))
        return cls(rows, space, centers, standings.field(0), totals.dense(), standings, horizons)

    def moved_to(self, centers: Floats, squared_moves: Floats) -> "NearestCenter":
        """Look only at the rows whose gap the move has used up."""
        used, horizons = decay(centers, np.sqrt(squared_moves), self.horizons)
        step = _Step.of(self.space, centers, horizons)
        used = _in_frame(used * (1 + ROUNDING), step.probe.frame)
        standings, change = self.rows.advance(_reassign, self.standings, used, step)
        labels = standings.field(0)
        totals = self.totals + change
        if (totals.weight < WORN * self.totals.weight).any():
            totals = self.rows.sweep(tally, labels, len(centers), step.anchor).dense()
        return NearestCenter(self.rows, self.space, centers, labels, totals, standings, horizons)

    def renumbered(self, order: Ints) -> Assignment:
        """A tied row goes to the center whose new number is lowest."""
        horizons = None if self.horizons is None else self.horizons[order]
        standings = self.rows.revise(self.standings, _renumber, np.argsort(order))
        renumbered = replace(
            self, totals=self.totals[order], standings=standings, horizons=horizons
        )
        return renumbered.moved_to(self.centers[order], np.zeros(len(order)))


class _Step(NamedTuple):
    """What every block needs for one assignment. The horizons are in the scale of the frame."""

    probe: Probe
    horizons: Floats | None
    anchor: Floats

    @classmethod
    def of(cls, space: Space, centers: Floats, horizons: Floats | None) -> "_Step":
        frame = space.frame or Frame()
        if horizons is not None:
            horizons = _in_frame(horizons * (1 - ROUNDING), frame)
        return cls(Probe.of(centers, frame), horizons, space.anchor)

    def gaps(self, found: Bounded) -> Floats:
        """How much farther than its own center any other counts as being. Reuses `found.lower`."""
        gaps = found.lower
        if self.horizons is not None:
            np.minimum(gaps, self.horizons.take(found.labels) - found.upper, out=gaps)
        gaps -= found.upper
        return gaps


def _in_frame(lengths: Floats, frame: Frame) -> Floats:
    return (np.minimum(lengths, FLOAT32_REACH * frame.scale) / frame.scale).astype(np.float32)


def _assign(block: Rows, step: _Step) -> tuple[Standing, Totals]:
    found = nearest_with_bounds(block, step.probe)
    totals = tally(block, found.labels, len(step.probe.centers), step.anchor)
    return Standing(found.labels, step.gaps(found)), totals


def _reassign(
    block: Rows, standing: Standing, used: Floats, step: _Step
) -> tuple[Standing, Totals]:
    before = standing.labels
    gaps = used.take(before, mode="clip")
    np.subtract(standing.gaps, gaps, out=gaps)
    gaps *= np.float32(1 - ROUNDING)
    doubtful = (gaps <= 0).nonzero()[0]
    k = len(used)
    if len(doubtful) * (k + PICKING_COST) > len(block) * k:
        found = nearest_with_bounds(block, step.probe, None, before)
        labels, gaps = found.labels, step.gaps(found)
        moved = (labels != before).nonzero()[0]
    else:
        guess = before.take(doubtful, mode="clip")
        found = nearest_with_bounds(block, step.probe, doubtful, guess)
        gaps[doubtful] = step.gaps(found)
        changed = (found.labels != guess).nonzero()[0]
        labels, moved = before.copy(), doubtful.take(changed)
        labels[moved] = found.labels.take(changed)
    change = tally(block, labels.take(moved), k, step.anchor, moved, before.take(moved))
    return Standing(labels, gaps), change


def _renumber(standing: Standing, number: Ints) -> Standing:
    return Standing(number.astype(np.int32).take(standing.labels), standing.gaps)
