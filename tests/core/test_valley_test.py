import numpy as np
import pytest
from numpy.testing import assert_allclose

from clustering._core.stats import valley_depth, valley_z_score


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


def test_a_ripple_is_no_valley_however_many_rows_show_it():
    counts = np.repeat([1e6, 0.95e6, 1e6], 7)
    assert valley_z_score(counts, counts, 1).max() > 10
    assert valley_z_score(counts, counts, 1, ripple=0.1).max() < 0


def test_the_unit_of_weight_plays_no_part():
    counts = np.repeat([30.0, 4, 20], 7)
    assert_allclose(
        valley_z_score(9 * counts, 81 * counts, 2), valley_z_score(counts, counts, 2), atol=1e-6
    )
