"""Blocks of rows: their memory, their passes on Dask, and samples of them."""

import tracemalloc
from unittest import mock

import dask.array as da
import numpy as np
import pytest
from dask.sizeof import sizeof
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from threadpoolctl import threadpool_limits

from clustering import KMeans
from clustering._core import dask_blocks as dask_blocks
from clustering._core.blocks import ArrayBlocks, sample_rows
from clustering._core.rows import DenseRows, merge_duplicates, unmerge
from tests.support import degenerate, small_blocks

pytestmark = degenerate


def with_peak(run):
    tracemalloc.start()
    try:
        with threadpool_limits(1):
            return run(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_transform_peaks_at_about_its_result(container, dtype):
    X = np.random.default_rng(0).normal(size=(12_000, 10)).astype(dtype)
    model = KMeans(1000, init=X[:1000], max_iter=1).fit(X[:2000])
    table, peak = with_peak(lambda: model.transform(container(X)))
    assert peak < 1.5 * table.nbytes
    assert_allclose(table[::97], cdist(X[::97], model.cluster_centers_), rtol=1e-6)


@pytest.mark.parametrize(("dtype", "offset"), [("f8", 0), ("f4", 0), ("f4", 100)])
def test_a_fit_takes_less_memory_than_x(dtype, offset):
    X = np.random.default_rng(0).random((100_000, 64), dtype) + (offset - 0.5)
    _, peak = with_peak(lambda: KMeans(8, init=X[:8], max_iter=2).fit(X))
    assert peak < 0.8 * X.nbytes


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_few_rows_of_an_unaligned_array_are_searched_without_a_copy_of_all(dtype):
    values = np.random.default_rng(0).normal(size=(40_000, 20)).astype(dtype)
    X = np.frombuffer(b" " + values.tobytes(), dtype, offset=1).reshape(values.shape)
    block, centers, some = DenseRows(X).prepared(), X[:9].astype(float), np.arange(1000)
    found, peak = with_peak(lambda: (block.nearest(centers, some), block.read(some)))
    assert peak < X.nbytes / 4
    assert_array_equal(found[0], cdist(values[some], centers).argmin(axis=1))


def test_duplicates_are_merged_only_where_they_are_many():
    X = np.random.default_rng(0).normal(size=(20_000, 2))
    assert len(merge_duplicates(DenseRows(X[np.arange(20_000) % 16_000]))) == 20_000
    merged = merge_duplicates(DenseRows(X[np.arange(20_000) % 8000]))
    assert (len(merged), merged.weights.sum()) == (8000, 20_000)
    assert_array_equal(unmerge(merged, merged.X[:, 0]), X[np.arange(20_000) % 8000, 0])


def fit_counting_reads(X, memory, **settings):
    """A model fitted on Dask's local threads, and how often each partition was computed."""
    reads = []
    lazy = da.from_array(X, (len(X) // 2, -1)).map_blocks(
        lambda p: reads.append(1) or p, meta=X[:0]
    )
    with mock.patch.object(dask_blocks, "ASSUMED_MEMORY", memory):
        return KMeans(4, random_state=0, **settings).fit(lazy), len(reads) / 2


def test_dask_keeps_the_blocks_only_if_there_is_room():
    X = np.random.default_rng(0).normal(size=(6000, 12))
    settings = {"init": X[:4], "tol": 0, "max_iter": 6}
    kept, n_reads = fit_counting_reads(X, 10 * X.nbytes, **settings)
    assert n_reads == 2
    streamed, n_reads = fit_counting_reads(X, 2 * X.nbytes, **settings)
    assert n_reads > streamed.n_iter_
    assert_array_equal(kept.cluster_centers_, streamed.cluster_centers_)
    assert_array_equal(kept.labels_, KMeans(4, **settings).fit_predict(X))


def test_a_default_fit_on_dask_makes_few_passes_beside_lloyds():
    X = np.random.default_rng(0).normal(size=(6000, 2))
    model, n_reads = fit_counting_reads(X, 1)
    assert n_reads <= model.n_iter_ + 10


def test_workers_know_the_size_of_a_block():
    X = np.zeros((1000, 50))
    assert sizeof(DenseRows(X).prepared()) == pytest.approx(1.5 * X.nbytes, rel=0.05)


POSITIONS = np.arange(20_000.0)[:, None]


def test_a_sample_does_not_depend_on_the_blocks():
    whole, _ = sample_rows(ArrayBlocks.of(POSITIONS), 500, np.random.default_rng(0))
    with small_blocks():
        cut, _ = sample_rows(ArrayBlocks.of(POSITIONS), 500, np.random.default_rng(0))
    assert_array_equal(cut, whole)


def test_a_sample_stands_for_the_weight_in_every_part_of_a_sorted_table():
    weights = np.repeat([0.0, 1, 5, 50], 5000)
    rows, kept = sample_rows(ArrayBlocks.of(POSITIONS, weights), 4000, np.random.default_rng(0))
    assert len(rows) == pytest.approx(4000, rel=0.05)
    found = np.bincount(rows[:, 0].astype(int) // 5000, kept)
    assert found == pytest.approx([0, 5000, 25_000, 250_000], rel=0.1)
