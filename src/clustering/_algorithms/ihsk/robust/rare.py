"""A small, far cluster, of which the sample has too few rows for the search or the screen to see.

The rows that the clusters explain worst are fetched from the whole table. If some of them are a
tight group, it is offered a cluster. Scattered wild rows are no such group.
"""

from dataclasses import replace

import numpy as np

from clustering._algorithms.ihsk.ranges import rounded
from clustering._algorithms.ihsk.robust.finish import TOLERANCE, Clusters
from clustering._algorithms.ihsk.robust.method import most_dispensable
from clustering._algorithms.ihsk.robust.sample import Sample
from clustering._algorithms.ihsk.robust.segments import Segments
from clustering._algorithms.mixture.em import as_memberships, em, expect, fit_to
from clustering._algorithms.mixture.numbers import Numbers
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
    rows: RowBlocks,
    sample: Sample,
    clusters: Clusters,
    model: Segments,
    may_add: bool,
    max_iter: int,
) -> tuple[Sample, Clusters]:
    """The sample and clusters with a far group, if that scores better; or else as they are.

    The group gets one more cluster if it `may_add` one, or else the one that can best be spared.
    """
    table = _strangest(np.vstack(rows.sweep(_strangers, model)))
    if len(table) < MIN_ROWS:
        return sample, clusters
    strangeness, weights, strangers = table[:, 0], table[:, 1], table[:, 2:]

    # The strangers stand for themselves, in place of those that the sample had.
    own_strangeness = model.strangeness(DenseRows(sample.values))
    is_kept = own_strangeness < strangeness.min() - 1e-6
    wider = replace(
        sample,
        values=np.vstack([sample.values[is_kept], strangers]),
        positions=np.vstack([sample.positions[is_kept], rounded(sample.view.of(strangers))]),
        weights=np.append(sample.weights[is_kept], weights / sample.weight_unit),
    )
    is_ordinary = np.append(own_strangeness[is_kept] < STRANGE, np.zeros(len(strangers), bool))
    numbers = _numbers(wider)
    in_group = _tight_group(numbers, is_ordinary)
    if not in_group.any():
        return sample, clusters

    selected = clusters.selected | (np.abs(numbers[in_group].mean(axis=0)) > STANDS_OUT)
    known = expect(wider.problem(clusters.selected), clusters.fit.mixture)
    k = new = len(known.evidence)
    if not may_add:
        new = most_dispensable(known.evidence, wider.weights * ~in_group)[0]
        known.evidence[new] = -np.inf
    memberships = as_memberships(np.where(in_group, new, known.labels), k + may_add)

    problem = wider.problem(selected)
    without = em(problem, fit_to(problem, known.memberships), max_iter, TOLERANCE)
    with_group = em(problem, fit_to(problem, memberships), max_iter, TOLERANCE)
    if with_group.fills_all and with_group.score > without.score:
        return wider, Clusters(selected, with_group)
    return sample, clusters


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
    is_apart = (squared_distances(strangers, numbers[is_ordinary]) >= reach).all(axis=1)
    center = np.argmax(n_close * is_apart)
    if not is_apart[center] or n_close[center] < MIN_ROWS:
        return np.zeros(len(numbers), bool)
    return squared_distances(strangers[[center]], numbers)[0] < reach
