import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_wine, make_blobs, make_moons
from sklearn.metrics import adjusted_rand_score

from clustering import MeanShift
from tests import oracles
from tests.support import (
    B_LABELS,
    FIXED_BANDWIDTH,
    NINE,
    NINE_LABELS,
    B,
    assert_same_partition,
    degenerate,
    each,
    means_of,
    tables,
)


@pytest.mark.parametrize(
    "settings",
    [{"bandwidth": 4}, {"bandwidth": "norm"}, {"bandwidth": 7, "kernel": "weighted"}, {}],
)
def test_the_nine_rows_form_three_clusters(settings):
    assert_same_partition(MeanShift(**settings).fit_predict(NINE), NINE_LABELS)


def test_the_norm_rule_is_the_length_of_the_mean_row_and_refuses_centered_data():
    assert MeanShift(bandwidth="norm").fit(NINE).bandwidth_ == pytest.approx(7.23, abs=0.005)
    with pytest.raises(ValueError, match=r"centered.*bandwidth=None"):
        MeanShift(bandwidth="norm").fit(NINE - NINE.mean(axis=0))


@pytest.mark.parametrize(("n", "d"), [(100, 1), (400, 1), (100, 2), (3000, 2), (200, 10)])
def test_one_gaussian_is_one_cluster_at_its_mean(n, d):
    for seed in range(3):
        X = np.random.default_rng(seed).normal(size=(n, d))
        assert_allclose(MeanShift().fit(X).cluster_centers_, [X.mean(axis=0)])


@pytest.mark.parametrize("d", [2, 10, 50, 200])
def test_five_blobs_are_five_clusters(d):
    X, y = make_blobs(400, d, centers=5, cluster_std=0.4, random_state=1)
    model = MeanShift().fit(X)
    assert_same_partition(model.labels_, y)
    assert_allclose(model.cluster_centers_, means_of(X, model.labels_), atol=0.3)


def test_labels_follow_basins_where_the_nearest_center_is_wrong():
    X, y = make_blobs([1000, 300], centers=[[0, 0], [5, 8]], random_state=0)
    X[y == 0, 0] *= 8  # A long cluster runs past a round one.
    model = MeanShift().fit(X)
    by_center = oracles.nearest(X, model.cluster_centers_)
    assert adjusted_rand_score(y, model.labels_) > adjusted_rand_score(y, by_center) + 0.05


def test_curved_clusters_are_not_mixed():
    X, y = make_moons(800, noise=0.05, random_state=0)
    labels = MeanShift().fit_predict(X)
    assert sum(np.bincount(y[labels == j]).max() for j in set(labels)) > 0.98 * len(y)


def test_the_search_is_kept_for_the_user_to_see():
    model = MeanShift().fit(B)
    counts = model.n_clusters_by_bandwidth_
    assert (counts[model.bandwidth_], counts[max(counts)]) == (3, 1)
    assert MeanShift(bandwidth=1).fit(B).n_clusters_by_bandwidth_ == {}


@pytest.mark.parametrize("kernel", ["flat", "gaussian"])
def test_a_chosen_bandwidth_serves_the_other_kernels(kernel):
    model = MeanShift(kernel=kernel).fit(B)
    assert_same_partition(model.labels_, B_LABELS)
    again = MeanShift(kernel=kernel, bandwidth=model.bandwidth_).fit(B)
    assert_allclose(again.cluster_centers_, model.cluster_centers_)


@degenerate
@pytest.mark.parametrize("bandwidth", [None, 1.7])
@given(tables(max_rows=120, ties=False), st.floats(-1e3, 1e3), st.sampled_from([1e-7, 0.3, 7e9]))
def test_moving_and_rescaling_change_nothing(bandwidth, X, shift, scale):
    plain = MeanShift(bandwidth=bandwidth).fit(X)
    moved = MeanShift(bandwidth=bandwidth and bandwidth * scale).fit((X + shift) * scale)
    assert_same_partition(moved.labels_, plain.labels_)
    assert moved.bandwidth_ / scale == pytest.approx(plain.bandwidth_)


@pytest.mark.parametrize("bandwidth", [None, 1.0])
def test_far_rows_are_orphans_in_fit_and_predict(bandwidth):
    model = MeanShift(bandwidth=bandwidth, cluster_all=False, bin_seeding=True, min_bin_freq=5)
    X = np.vstack([B, [9, 9]])
    model.fit(X)
    apart = np.linalg.norm(X[:, None] - model.cluster_centers_, axis=2).min(axis=1)
    assert_array_equal(model.labels_ == -1, apart > model.bandwidth_)
    assert model.predict([[9, 9]]).tolist() == [-1]


@each(FIXED_BANDWIDTH)
def test_a_far_lone_row_is_its_own_cluster(make):
    assert_same_partition(make().fit_predict(np.vstack([B, [50, 50]])), [*B_LABELS, 3])


@pytest.mark.parametrize("kernel", ["flat", "weighted", "gaussian"])
@pytest.mark.parametrize(("bandwidth", "count"), [(1e-300, 3000), (1e-7, 3000), (1e300, 1)])
def test_extreme_bandwidths_give_every_row_or_one_cluster(kernel, bandwidth, count):
    X = np.random.default_rng(0).normal(size=(3000, 2))
    model = MeanShift(bandwidth=bandwidth, kernel=kernel).fit(X)
    assert model.n_clusters_ == len(set(model.labels_)) == count


def test_bins_out_of_reach_fall_back_to_the_rows():
    X, y = make_blobs(200, 60, centers=3, cluster_std=0.05, random_state=0)
    assert_same_partition(MeanShift(bandwidth=1.5, bin_seeding=True).fit_predict(X), y)


def test_mostly_duplicate_rows_get_a_positive_bandwidth():
    model = MeanShift().fit(np.vstack([B[:3].repeat(500, axis=0), B[3:40]]))
    assert model.bandwidth_ > 0


def test_weights_decide_which_peaks_are_real():
    X = np.random.default_rng(0).uniform(0, 10, (900, 2))
    weights = sum(np.exp(-((X - peak) ** 2).sum(axis=1) / 3) for peak in (2.5, 7.5))
    centers = MeanShift().fit(X, sample_weight=weights).cluster_centers_
    assert_allclose(np.sort(centers, axis=0), [[2.5, 2.5], [7.5, 7.5]], atol=0.6)


def test_score_is_minus_the_weighted_squares_about_the_centers():
    model, weights = MeanShift().fit(B), np.arange(300)
    squares = ((B - model.cluster_centers_[model.labels_]) ** 2).sum(axis=1)
    assert model.score(B, sample_weight=weights) == pytest.approx(-weights @ squares)


def test_principal_components_show_clusters_that_all_columns_hide():
    X, y = load_wine(return_X_y=True)
    assert adjusted_rand_score(y, MeanShift().fit_predict(X / X.std(axis=0))) > 0.8
