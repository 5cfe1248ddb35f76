"""A small, far cluster, of which the sample has too few rows for the search or the screen to see.

The rows that the clusters explain worst are fetched from the whole table. If some of them are a
tight group, it is offered a cluster. Scattered wild rows are no such group.
"""

from dataclasses import replace

import numpy as np

from clustering._algorithms.ihsk.ranges import rounded
from clustering._algorithms.ihsk.robust.clusters import Clusters
from clustering._algorithms.ihsk.robust.finish import TOLERANCE
from clustering._algorithms.ihsk.robust.method import most_dispensable
from clustering._algorithms.ihsk.robust.sample import Sample
from clustering._algorithms.ihsk.robust.segments import Segments
from clustering._algorithms.mixture.em import as_memberships, em, fit_to
from clustering._algorithms.mixture.numbers import TINY, Numbers
from clustering._core.blocks import RowBlocks
from clustering._core.dense_rows import DenseRows
from clustering._core.distances import squared_distances
from clustering._core.rows import Rows
from clustering._core.types import Bools, Floats

# A stranger has a strangeness over this. The strangest are fetched, up to this many.
STRANGE, MAX_STRANGERS = 4.0, 1_000
# A group has at least this many different rows.
MIN_ROWS = 10
# It stands out in the columns in which its mean is this many standard deviations from the table's.
STANDS_OUT = 3.0


def with_far_group(
    rows: RowBlocks, clusters: Clusters, model: Segments, may_add: bool, max_iter: int
) -> Clusters | None:
    """The clusters with a far group among them, if there is one and that scores better.

    The group gets one more cluster if it `may_add` one, or else the one that can best be spared.
    """
    table = _strangest(np.vstack(rows.sweep(_strangers, model)))
    if len(table) < MIN_ROWS:
        return None
    sample, is_ordinary = _with_strangers(clusters.sample, table, model)
    numbers = _numbers(sample)
    in_group = _tight_group(numbers, is_ordinary)
    if not in_group.any():
        return None

    before = model.probabilities(DenseRows(sample.values)).T
    evidence, new = np.log(before + TINY), len(before)
    if not may_add:
        new = most_dispensable(evidence, sample.weights * ~in_group)[0]
        evidence[new] = -np.inf
    after = as_memberships(np.where(in_group, new, evidence.argmax(axis=0)), len(before) + may_add)

    selected = clusters.selected | (np.abs(numbers[in_group].mean(axis=0)) > STANDS_OUT)
    problem = sample.problem(selected)
    without, with_it = (
        em(problem, fit_to(problem, m), max_iter, TOLERANCE) for m in (before, after)
    )
    is_better = with_it.fills_all and with_it.score > without.score
    return Clusters(sample, selected, with_it) if is_better else None


def _with_strangers(sample: Sample, table: Floats, model: Segments) -> tuple[Sample, Bools]:
    """The sample with the strangers in place of those that it had, and its ordinary rows."""
    strangeness, weights, strangers = table[:, 0], table[:, 1], table[:, 2:]
    own_strangeness = model.strangeness(DenseRows(sample.values))
    is_kept = own_strangeness < strangeness.min() * (1 - TINY)
    wider = replace(
        sample,
        values=np.vstack([sample.values[is_kept], strangers]),
        positions=np.vstack([sample.positions[is_kept], rounded(sample.view.of(strangers))]),
        weights=np.append(sample.weights[is_kept], weights / sample.weight_unit),
    )
    return wider, np.append(own_strangeness[is_kept] < STRANGE, np.zeros(len(strangers), bool))


def _strangers(block: Rows, model: Segments) -> list[Floats]:
    """A line for each: its strangeness, its weight, and its values."""
    strangeness, weights = model.strangeness(block), block.weights_of()
    found = np.flatnonzero((strangeness > STRANGE) & (weights > 0))
    found = found[np.argsort(-strangeness[found])[:MAX_STRANGERS]]
    return [np.column_stack([strangeness[found], weights[found], block.read(found)])]


def _strangest(table: Floats) -> Floats:
    return table[np.argsort(-table[:, 0])[:MAX_STRANGERS]]


def _numbers(sample: Sample) -> Floats:
    """Every column in standard deviations, with 0 for a gap or a category."""
    numbers = np.zeros(sample.positions.shape)
    for part in sample.unfitted.parts:
        if isinstance(part, Numbers):
            numbers[:, part.columns] = part.scaling.unbounded_numbers(sample.positions)
    return np.nan_to_num(numbers)


def _tight_group(numbers: Floats, is_ordinary: Bools) -> Bools:
    """The most rows that are close to one stranger, if no ordinary row is.

    Close is as close as two rows of the table are on average.
    """
    reach = 2 * np.count_nonzero(numbers.any(axis=0))
    strangers = np.unique(numbers[~is_ordinary], axis=0)
    n_close = (squared_distances(strangers, strangers) < reach).sum(axis=1)
    is_apart = (squared_distances(strangers, numbers[is_ordinary]) < reach).sum(axis=1) == 0
    center = np.argmax(n_close * is_apart)
    if not is_apart[center] or n_close[center] < MIN_ROWS:
        return np.zeros(len(numbers), bool)
    return squared_distances(strangers[[center]], numbers)[0] < reach
