"""Columns as ranks, which no unit, skew or outlier can change."""

from typing import NamedTuple

import numpy as np

from clustering._core.types import Bools, Floats, Ints


class Ranks(NamedTuple):
    """Where each value stands in its column. `below` and `ties` are (d, n), the others (d,)."""

    # The count of smaller values, which also serves as a code for the value. 0 at a gap.
    below: Ints
    # The count of equal values, itself included. 0 at a gap.
    ties: Ints
    n_known: Ints
    n_distinct: Ints
    # Three or more levels in no order.
    is_nominal: Bools

    @classmethod
    def of(cls, columns: Floats, is_category: Bools) -> "Ranks":
        """Rank columns, (d, n), that have NaN for a gap."""
        order = columns.argsort(axis=1)
        ordered = np.take_along_axis(columns, order, axis=1)
        is_known = ~np.isnan(ordered)
        is_first, run_lengths = _runs(ordered)
        positions = np.arange(columns.shape[1], dtype=np.int32)
        run_starts = np.maximum.accumulate(positions * is_first, axis=1)
        own_lengths = run_lengths.repeat(run_lengths).reshape(columns.shape)

        below, ties = np.empty((2, *columns.shape), np.int32)
        np.put_along_axis(below, order, run_starts * is_known, axis=1)
        np.put_along_axis(ties, order, own_lengths * is_known, axis=1)
        n_distinct = (is_first & is_known).sum(axis=1)
        return cls(below, ties, is_known.sum(axis=1), n_distinct, is_category & (n_distinct > 2))

    def only(self, columns: Ints) -> "Ranks":
        """The same for some of the columns."""
        return Ranks._make(part[columns] for part in self)

    @property
    def is_known(self) -> Bools:
        """False at the gaps."""
        return self.ties > 0

    def middles(self) -> Floats:
        """Ranks from −1 to 1. Equal values share the middle of their span, and a gap is 0."""
        n_known = self.n_known[:, None].astype(np.float32)
        from_middle = (2 * self.below + self.ties).astype(np.float32) - n_known
        return from_middle / n_known * self.is_known

    def half_spans(self) -> Floats:
        """How far the span of equal values reaches to each side of its middle."""
        return np.divide(self.ties, self.n_known[:, None], dtype=np.float32)


def _runs(ordered: Floats) -> tuple[Bools, Ints]:
    """Where each run of equal values starts in sorted columns, and the lengths of all runs."""
    is_first = np.ones(ordered.shape, bool)
    is_first[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    return is_first, np.diff(np.flatnonzero(is_first), append=ordered.size).astype(np.int32)
