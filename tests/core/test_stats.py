"""The shared statistics: resolution, the valley test, the choice of k, and principal axes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from clustering._base import read_candidates
from clustering._core.stats import (
    Candidates,
    choose_n_clusters,
    column_resolution,
    dequantized,
    principal_axes,
    valley_depth,
    valley_z_score,
)

N = 1000
RECORDED = {
    "ratings": (lambda rng: rng.integers(1, 6, N), 1),
    "ratings with a mean put in": (lambda rng: rng.choice([1, 2, 3, 3.2, 3.2, 3.2, 4, 5], N), 1),
    "yes or no": (lambda rng: 7 * (rng.random(N) < 0.01), 7),
    "counts with a long tail": (lambda rng: rng.zipf(1.6, N), 1),
    "a code for missing": (lambda rng: rng.choice([1, 2, 3, 4, -999], N), 1),
    "tenths as float32": (lambda rng: rng.normal(50, 2, N).round(1).astype(np.float32), 0.1),
    "sums of tenths": (lambda rng: (rng.integers(4, size=(3, N)) / 10).sum(axis=0), 0.1),
    "two far groups": (lambda rng: rng.integers(5, size=N) + rng.choice([0, 500], N), 1),
    "constant": (lambda rng: np.ones(N), 0),
    "empty": (lambda rng: np.full(N, np.nan), 0),
}


@pytest.mark.parametrize("missing_share", [0, 0.3])
@pytest.mark.parametrize("kind", RECORDED)
def test_the_step_is_the_one_that_was_recorded(kind, missing_share):
    rng = np.random.default_rng(0)
    draw, step = RECORDED[kind]
    column = np.where(rng.random(N) < missing_share, np.nan, draw(rng))
    assert column_resolution(column[:, None]).sizes[0] == pytest.approx(step, rel=1e-3)


def test_a_continuous_column_has_next_to_no_step_even_beside_a_point_mass():
    rng = np.random.default_rng(0)
    amounts = rng.normal(100, 1, N)
    steps = column_resolution(np.c_[amounts, amounts * (rng.random(N) < 0.3)])
    assert (steps.sizes < 0.02).all()
    assert not steps.is_even.any()


def test_only_scales_are_dequantized_and_within_their_step():
    rng = np.random.default_rng(0)
    scale, flag = 2.0 * rng.integers(9, size=N), rng.integers(2, size=N)
    points = np.c_[scale, flag, rng.choice(rng.random(12), N)]
    moves = dequantized(points, column_resolution(points)) - points
    assert 0.95 < np.abs(moves[:, 0]).max() <= 1
    assert_array_equal(moves[:, 1:], 0)


def test_evidence_is_the_lesser_of_the_best_falls_from_each_side():
    rng = np.random.default_rng(0)
    counts, variances = rng.uniform(1, 50, (2, 3, 12))
    bins = np.arange(12)

    def window(middle):
        return np.where(abs(bins - middle) <= 3 * 1.5, np.exp(-((bins - middle) ** 2) / 4.5), 0)

    def fall(line, peak, floor):
        difference = window(peak) - window(floor)
        return difference @ counts[line] / np.sqrt(difference**2 @ variances[line])

    def slow(line, floor):
        sides = bins[:floor], bins[floor + 1 :]
        return min(max([-1, *(fall(line, peak, floor) for peak in side)]) for side in sides)

    expected = [[slow(line, floor) for floor in bins] for line in range(3)]
    assert_allclose(valley_z_score(counts, variances, 1.5), expected)


@pytest.mark.parametrize("counts", [np.zeros(20), np.arange(20.0) ** 3, np.full(20, 1e4)])
def test_nothing_a_slope_and_a_plateau_have_no_valley(counts):
    assert valley_z_score(counts, counts, 2).max() < 1e-6
    assert valley_depth(counts, counts, 2).max() <= 0


def test_an_empty_gap_has_a_depth_of_one():
    counts = np.repeat([1e4, 0, 1e5], 11)
    assert valley_depth(counts, counts, 1)[16] == pytest.approx(1, abs=0.01)


def test_the_unit_of_weight_plays_no_part():
    counts = np.repeat([30.0, 4, 20], 7)
    assert_allclose(
        valley_z_score(9 * counts, 81 * counts, 2), valley_z_score(counts, counts, 2), atol=1e-6
    )


def peak_at(best):
    return lambda k: -abs(k - best)


@pytest.mark.parametrize("best", [2, 7, 10, 11, 14, 60])
def test_auto_widens_until_the_best_is_well_below_the_top(best):
    choice = choose_n_clusters(peak_at(best), read_candidates("auto", 1000))
    assert (choice.best, choice.at_limit) == (best, False)
    assert list(choice.scores) == list(range(2, max(choice.scores) + 1))
    assert best < max(choice.scores) <= max(10, 1.5 * best)


def test_a_dip_at_the_top_does_not_end_the_search():
    dipped = choose_n_clusters(
        lambda k: -99 if k == 10 else -abs(k - 14), Candidates(range(2, 11), 50)
    )
    assert dipped.best == 14


def test_the_callers_counts_are_not_widened():
    choice = choose_n_clusters(peak_at(20), read_candidates([8, 3, 5, 3], 1000))
    assert (choice.best, list(choice.scores), choice.at_limit) == (8, [3, 5, 8], True)


def test_auto_stops_where_clusters_would_have_too_few_rows():
    choice = choose_n_clusters(float, read_candidates("auto", 100))
    assert (choice.best, choice.at_limit) == (20, True)


def test_a_tie_goes_to_the_smaller_count_and_one_count_is_not_scored():
    assert choose_n_clusters(lambda k: 1.0, read_candidates("auto", 100)).best == 2
    assert choose_n_clusters(None, read_candidates(4, 100)) == (4, {}, False)


def test_an_endless_range_is_refused():
    with pytest.raises(ValueError, match="limit of 1,000 counts"):
        read_candidates(range(2, 10**18), 10**6)


@pytest.mark.parametrize("shape", [(40, 6), (6, 40)])
def test_the_axes_are_the_singular_vectors_of_the_repeated_rows(shape):
    rng = np.random.default_rng(0)
    points, weights = rng.normal(size=shape), rng.integers(1, 4, shape[0])
    repeated = points.repeat(weights, axis=0)
    expected = np.linalg.svd(repeated - repeated.mean(axis=0))[2][:3]
    assert_allclose(abs(expected @ principal_axes(points, weights, 3)), np.eye(3), atol=1e-9)


@pytest.mark.parametrize("count", [1, 2, 5])
def test_tied_variances_give_as_many_axes_as_were_asked_for(count):
    for side in range(8, 70):
        points = np.tile(np.eye(side), (5, 1))
        axes = principal_axes(points / points.std(axis=0), np.ones(len(points)), count)
        assert_allclose(axes.T @ axes, np.eye(count), atol=1e-9)


def test_directions_without_variance_are_left_out():
    line = np.outer(np.arange(5.0), [1, 2, 3])
    assert principal_axes(line, np.ones(5), 2).shape == (3, 1)
    assert principal_axes(np.ones((5, 3)), np.ones(5), 2).shape == (3, 0)
