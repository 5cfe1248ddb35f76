"""The float32 search against float64, on every way that rows reach it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from clustering._core import rows as sparse_rows
from clustering._core.blocks import ArrayBlocks
from clustering._core.distances import Float32Rows, squared_distances
from clustering._core.rows import DenseRows, SparseRows
from clustering._core.summaries import (
    cluster_totals,
    mean_and_scatter,
    normalized,
    rough_box,
    totals_change,
)
from clustering._kmeans.transport import Market
from tests.support import small_blocks

KINDS = {
    "float64": DenseRows,
    "float32": lambda X: DenseRows(X.astype(np.float32)),
    "by column": lambda X: DenseRows(np.asfortranarray(X)),
    "divided": lambda X: DenseRows(X).divided(4.0),
    "sparse": lambda X: SparseRows(sparse.csr_array(X)),
}


def near_ties(d, k, n=1500):
    """Rows so near to the planes between centers that float32 is often wrong, and some others."""
    rng = np.random.default_rng(d + k)
    centers = rng.normal(size=(k, d))
    a, b = centers[rng.integers(k, size=(2, n))]
    nudge = rng.choice([-1, 1], (n, 1)) * 10 ** rng.uniform(-10, -1, (n, 1))
    return (a + b) / 2 + nudge * (a - b), centers


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("d", "k"), [(2, 60), (12, 20), (90, 5), (10, 300)])
@pytest.mark.parametrize(("offset", "scale"), [(0, 1), (30, 1), (0, 1e-20), (3, 1e20)])
def test_labels_are_float64s_and_bounds_are_true(kind, d, k, offset, scale):
    X, centers = ((points + offset) * scale for points in near_ties(d, k))
    block = KINDS[kind](X)
    centers = centers / 4 if kind == "divided" else centers
    table = np.sqrt(squared_distances(block.read(), centers))
    best, second = np.partition(table, 1, axis=1)[:, :2].T
    # Sparse rows are settled to ten digits, not sixteen.
    is_clear = second - best > (1e-9 * second if block.is_sparse else 0)
    some = np.flatnonzero(is_clear)[::2]
    guess = np.where(some % 3, table.argmin(axis=1)[some], 0)
    for rows in block, block.prepared():
        assert_array_equal(rows.nearest(centers)[is_clear], table.argmin(axis=1)[is_clear])
        assert_array_equal(rows.nearest(centers, some), table.argmin(axis=1)[some])
        labels, own, other = rows.nearest_with_bounds(centers, guess, some)
        assert_array_equal(labels, table.argmin(axis=1)[some])
        assert (best[some] <= own).all()
        assert (second[some] >= other).all()


@pytest.mark.parametrize("d", [3, 40])
@pytest.mark.parametrize(("offset", "scale"), [(0, 1), (1e9, 1), (0, 1e-9), (5, 1e9)])
def test_float32_proves_nearly_every_label_even_beside_a_far_center(d, offset, scale):
    X = (np.random.default_rng(0).normal(size=(4000, d)) + offset) * scale
    centers = np.vstack([X[:30], X[30] + 1e5 * scale])
    labels, doubtful = Float32Rows.of(X).nearest(centers)
    with np.errstate(invalid="ignore"):
        _, own, other = Float32Rows.of(X).bounds(centers, labels)
    assert len(doubtful) + np.count_nonzero(~(own < other)) < 80


@pytest.mark.parametrize("far", [1e16, 1.8e19, 1e25, 1e100])
@pytest.mark.parametrize("d", [2, 20])
def test_rows_and_centers_beyond_float32_are_settled(far, d):
    X = np.random.default_rng(0).normal(size=(3000, d))
    X[7::100] *= far
    for centers in X[8:58], X[:50]:
        expected = squared_distances(X, centers).argmin(axis=1)
        assert_array_equal(DenseRows(X).nearest(centers), expected)
        found = DenseRows(X).nearest_with_bounds(centers, np.full(3000, 7))
        assert_array_equal(found.labels, expected)


@pytest.mark.parametrize("kind", ["float64", "sparse"])
def test_long_blocks_are_searched_in_tiles(kind):
    X, centers = near_ties(12, 200, n=7000)
    expected, some = squared_distances(X, centers).argmin(axis=1), np.arange(9, 7000)
    for block in KINDS[kind](X), KINDS[kind](X).prepared():
        assert_array_equal(block.nearest(centers), expected)
        found = block.nearest_with_bounds(centers, expected[9:] // 2 * 2, some)
        assert_array_equal(found.labels, expected[9:])


def test_float32_rows_are_their_own_copy():
    X = np.random.default_rng(0).normal(size=(1000, 20)).astype(np.float32)
    assert np.shares_memory(DenseRows(X).prepared().encoded.points, X)


@pytest.mark.parametrize("anchor", [0.0, 2.0])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("n", "d", "k"), [(50, 6, 4), (3000, 2, 90), (3000, 30, 40)])
def test_totals_follow_the_rows_that_change_cluster(container, anchor, n, d, k):
    rng = np.random.default_rng(0)
    X, weights = np.maximum(rng.normal(size=(n, d)), 0), rng.integers(3, size=n) * 0.5
    before, after = rng.integers(k, size=(2, n))
    (block,), anchor = ArrayBlocks.of(container(X), weights)._blocks, np.full(d, anchor)
    change = totals_change(block, before, after, k, anchor)
    totals = cluster_totals(block, before, k, anchor).dense() + change
    members = np.eye(k)[after].T
    assert_allclose(totals.sums, members * weights @ (X - anchor), atol=1e-10)
    assert_array_equal(totals.count, members @ (weights > 0))


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_blocks_add_up_to_the_mean_and_scatter_of_all(container):
    X = np.sort(np.random.default_rng(0).normal(size=(2100, 3)), axis=0)
    weights = np.maximum(np.arange(2100) - 600.0, 0)  # The first two blocks have none.
    with small_blocks():
        rows = ArrayBlocks.of(container(X), weights)
    mean, scatter, weight = mean_and_scatter(rows, np.zeros(1))
    assert_allclose(mean, np.average(X, 0, weights))
    assert (scatter, weight) == pytest.approx((weights @ ((X - mean) ** 2).sum(1), weights.sum()))


def test_sparse_rows_have_the_box_and_directions_of_dense_ones():
    X = np.array([[0, 3e200, -4e200, 2], [0, 0, -1e-200, 1e-300], [0, 0, 0, 0]])
    for rows in X, X[:2]:
        thin, full = SparseRows(sparse.csr_array(rows)), DenseRows(rows)
        assert_array_equal(rough_box(thin).low, rough_box(full).low)
        assert_array_equal(rough_box(thin).high, rough_box(full).high)
    for block in SparseRows(sparse.csr_array(X)), DenseRows(X):
        expected = [[0, 0.6, -0.8, 0], [0, 0, -1, 0], [0, 0, 0, 0]]
        assert_allclose(normalized(block).read(), expected, atol=1e-15)


def test_one_sparse_row_is_labeled_as_it_is_among_others():
    rng = np.random.default_rng(0)
    X, centers = sparse.csr_array(np.maximum(rng.normal(size=(30, 9)) - 1, 0)), rng.random((6, 9))
    alone = [SparseRows(X[[i]]).nearest(centers)[0] for i in range(30)]
    assert_array_equal(alone, squared_distances(X.toarray(), centers).argmin(axis=1))


def test_sparse_rows_far_from_zero_need_differences_only_where_they_tie(monkeypatch):
    rng = np.random.default_rng(0)
    X = np.column_stack([np.eye(8)[rng.integers(8, size=900)], rng.normal(2000, 8, 900)])
    block, centers = SparseRows(sparse.csr_array(X)), X[:5]
    monkeypatch.delattr(sparse_rows, "_from_differences")
    assert_array_equal(block.nearest(centers), squared_distances(X, centers).argmin(axis=1))


def test_sparse_rows_whose_products_cancel_are_settled():
    X, centers = (points + 1e7 for points in near_ties(3, 9))
    expected = squared_distances(X, centers).argmin(axis=1)
    assert_array_equal(SparseRows(sparse.csr_array(X)).nearest(centers), expected)


@pytest.mark.parametrize("kind", ["float64", "float32", "sparse"])
@pytest.mark.parametrize("price_scale", [1e-6, 1, 1e40])
def test_priced_choices_are_float64s_and_margins_are_true(kind, price_scale):
    X, centers = near_ties(12, 20)
    block, prices = KINDS[kind](X), price_scale * np.random.default_rng(0).normal(size=20)
    paid = squared_distances(block.read(), centers) + prices
    least, next_least = np.partition(paid, 1, axis=1)[:, :2].T
    ((labels, margins),) = Market.at(ArrayBlocks([block]), centers, prices).choices
    assert_array_equal(labels, paid.argmin(axis=1))
    assert (margins > 0).all()
    assert (margins <= next_least - least + 1e-12).all()
