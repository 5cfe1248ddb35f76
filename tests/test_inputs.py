"""Awkward inputs that must give the right answer."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.exceptions import ConvergenceWarning

from clustering import IHSK, KMeans
from clustering._core.blocks import ArrayBlocks
from tests.support import (
    B_LABELS,
    FIXED_BANDWIDTH,
    ONE_OF_EACH,
    QUICK,
    WEIGHABLE,
    WITH_K,
    B,
    assert_same_partition,
    degenerate,
    each,
    means_of,
    small_blocks,
    tables,
)

NAMES = ["größe <b>", "$x_ 2"]


def assert_finds(model, X, expected=B_LABELS):
    assert_same_partition(model.fit(X).labels_, expected)
    assert_array_equal(model.predict(X), model.labels_)
    assert np.isfinite(model.cluster_centers_).all()


@each()
@pytest.mark.parametrize("X", [B + 1e9, np.c_[B, np.full(300, 1.7e9)]], ids=["offset", "timestamp"])
def test_large_offsets(make, X):
    assert_finds(make(), X)


@each()
@pytest.mark.parametrize("gap", [1e3, 1e5, 1e8])
def test_two_groups_far_apart(make, gap):
    assert_finds(make(k=6), np.vstack([B, B + gap]), [*B_LABELS, *B_LABELS + 3])


@each()
@pytest.mark.parametrize("scale", [1e200, 1e-200])
def test_extreme_scales(make, scale):
    model = make(scale=scale)
    assert_finds(model, B * scale)
    assert_allclose(model.cluster_centers_ / scale, means_of(B, model.labels_), atol=0.25)


@each()
def test_float32_map_coordinates(make):
    X = ([48.85, 2.35] + B * 1e-4).astype(np.float32)
    assert_finds(make(scale=1e-4), X, make(scale=1e-4).fit_predict(X.astype(np.float64)))


@each()
def test_other_types_of_number(make):
    single, double = make().fit(B.astype(np.float32)), make().fit(B.tolist())
    assert (single.cluster_centers_.dtype, double.cluster_centers_.dtype) == ("float32", "float64")
    assert_same_partition(single.predict(B), B_LABELS)
    assert_same_partition(double.predict(B.astype(np.float32)), B_LABELS)
    assert_finds(make(scale=100), (100 * B).astype(np.int16))
    assert_finds(make(scale=0.3), np.eye(3, dtype=bool)[B_LABELS])


@pytest.mark.parametrize("model", [KMeans(2, random_state=0), IHSK(2, **QUICK)], ids=repr)
def test_a_million_float32_rows_keep_their_means(model):
    X = np.random.default_rng(0).normal(1000, 0.1, (1_000_000, 2)).astype(np.float32)
    X[::3] += 2
    assert_allclose(model.fit(X).cluster_centers_, means_of(X, model.labels_), rtol=6e-8)


def memory_map(X, folder):
    np.save(folder / "X.npy", X)
    return np.load(folder / "X.npy", mmap_mode="r")


CONTAINERS = {
    "fortran": lambda X, _: np.asfortranarray(X),
    "strided": lambda X, _: X.repeat(2, axis=0).repeat(3, axis=1)[::2, ::3],
    "backwards": lambda X, _: X[::-1].copy()[::-1],
    "big-endian": lambda X, _: X.astype(">f8"),
    "memory map": memory_map,
    "unmasked": lambda X, _: np.ma.masked_invalid(X),
    "pandas": lambda X, _: pd.DataFrame(X),
    "nullable": lambda X, _: pd.DataFrame(X).astype("Float64"),
    "objects": lambda X, _: pd.DataFrame(X).astype(object),
    "decimals": lambda X, _: pd.DataFrame(np.vectorize(Decimal)(X)),
    "polars": lambda X, _: pl.DataFrame(X),
}


@each()
def test_every_container_gives_the_same_model_and_is_left_alone(make, tmp_path):
    expected = make().fit(B)
    for name, wrap in CONTAINERS.items():
        X = wrap(B.copy(), tmp_path)
        model = make().fit(X)
        assert_array_equal(model.labels_, expected.labels_, name)
        assert_array_equal(model.cluster_centers_, expected.cluster_centers_, name)
        assert_array_equal(np.asarray(X, float), B, name)


@each(ONE_OF_EACH)
@pytest.mark.parametrize("library", [pd, pl])
def test_column_names_are_kept(make, library):
    X = library.DataFrame(dict(zip(NAMES, B.T, strict=True)))
    assert make().fit(X).feature_names_in_.tolist() == NAMES


@pytest.mark.parametrize("library", [pd, pl])
def test_set_output_is_honored(library):
    X = library.DataFrame(dict(zip(NAMES, B.T, strict=True)))
    for model, names in (KMeans(2), ["kmeans0", "kmeans1"]), (IHSK(3, **QUICK), NAMES):
        result = model.set_output(transform=library.__name__).fit_transform(X)
        assert isinstance(result, library.DataFrame)
        assert list(result.columns) == names


@degenerate
@each("kmeans kmeans++ automatic flat weighted robust original")
def test_threads_and_layout_change_no_bit_and_predict_equals_labels(make):
    X = make_blobs(2100, 3, centers=4, cluster_std=0.4, random_state=0)[0]
    with small_blocks(1):
        assert len(ArrayBlocks.of(X).map_reduce(lambda block: [block])) >= 4
        one = make(4).fit(X)
    with small_blocks(8):
        eight = make(4).fit(np.asfortranarray(X))
    assert_array_equal(one.cluster_centers_, eight.cluster_centers_)
    assert_array_equal(one.labels_, eight.labels_)
    assert_array_equal(one.predict(X), one.labels_)


@degenerate
@given(tables(), st.integers(1, 8))
def test_converged_centers_are_their_rows_means_largest_first(X, k):
    model = KMeans(k, tol=0, random_state=0).fit(X)
    means = means_of(X, model.labels_)
    assert_allclose(model.cluster_centers_[: len(means)], means, atol=1e-9)
    assert (np.diff(np.bincount(model.labels_)) <= 0).all()


@each("kmeans automatic weighted gaussian robust original")
def test_clusters_are_numbered_by_falling_size(make):
    keep = np.arange(300) < np.array([150, 300, 220])[B_LABELS]
    assert_array_equal(make().fit_predict(B[keep]), np.array([2, 0, 1])[B_LABELS[keep]])


@degenerate
@pytest.mark.parametrize("model", [KMeans(9), IHSK(9, method="original", **QUICK)], ids=repr)
@pytest.mark.parametrize("state", [np.random.RandomState, np.random.default_rng, np.int64])
def test_every_kind_of_random_state_repeats_and_another_seed_differs(model, state):
    X = np.random.default_rng(0).random((200, 4))

    def trace(seed):
        fitted = clone(model).set_params(random_state=state(seed)).fit(X)
        return getattr(fitted, "fitness_history_", fitted.cluster_centers_).tolist()

    assert trace(4) == trace(4) != trace(5)


@each(f"automatic {FIXED_BANDWIDTH}")
@pytest.mark.parametrize("X", [np.full((50, 3), 7.0), [[1.0, 2.0]], np.zeros((9, 1))])
def test_mean_shift_makes_one_cluster_of_equal_rows(make, X):
    assert_allclose(make().fit(X).cluster_centers_, X[:1])


@each()
def test_one_column(make):
    assert_finds(make(), B[:, :1] + 10 * B_LABELS[:, None])


@each(WITH_K)
def test_one_row_is_one_cluster(make):
    for k in 1, "auto":
        assert make(k).fit([[1.0, 2.0]]).cluster_centers_.tolist() == [[1, 2]]


@each(WITH_K)
@pytest.mark.parametrize("distinct", [1, 3])
def test_too_few_distinct_rows_warn(make, distinct):
    rows = np.arange(10_000) % distinct
    with pytest.warns(ConvergenceWarning, match=rf"distinct clusters \({distinct}\)"):
        assert_finds(make(k=8), B[rows], rows)


@each(WEIGHABLE)
def test_a_far_row_of_weight_0_is_only_labeled(make):
    model = make().fit(np.vstack([[1e6, 1e6], B]), sample_weight=[0] + [1] * 300)
    assert_same_partition(model.labels_[1:], B_LABELS)
    assert 0 <= model.labels_[0] < 3
    assert np.abs(model.cluster_centers_).max() < 10


@each(WEIGHABLE)
@pytest.mark.parametrize("weight", [1e-300, 1e300])
def test_the_scale_of_the_weights_does_not_matter(make, weight):
    model = make().fit(B, sample_weight=np.full(300, weight))
    assert_same_partition(model.labels_, B_LABELS)


@pytest.mark.filterwarnings("ignore::clustering.NoStructureWarning")
@each("kmeans++ flat gaussian robust")
def test_reaching_max_iter_warns_and_labels_still_agree(make):
    X = np.random.default_rng(0).normal(size=(12_000 if "IHSK" in repr(make()) else 600, 2))
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        model = make(k=7).set_params(max_iter=1).fit(X)
    assert_array_equal(model.predict(X), model.labels_)


@each(ONE_OF_EACH)
def test_a_progress_bar_shows_only_when_asked_for(make, capsys):
    make().fit(B)
    assert capsys.readouterr() == ("", "")
    model = make().set_params(verbose=1).fit(B)
    assert f"{type(model).__name__}: " in capsys.readouterr().err
