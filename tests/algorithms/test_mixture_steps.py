"""Each step of IHSK's default method, against a slow and obvious version or a known answer."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import logsumexp, softmax
from sklearn.metrics import mutual_info_score

from clustering._algorithms.ihsk.harmony import Harmonies, Settings
from clustering._algorithms.ihsk.ranges import fences
from clustering._algorithms.ihsk.robust import em, fitness
from clustering._algorithms.ihsk.robust.estimate import maximize
from clustering._algorithms.ihsk.robust.finish import Finished
from clustering._algorithms.ihsk.robust.gaussian import RIDGE, mahalanobis, variance_floor
from clustering._algorithms.ihsk.robust.islands import count_islands, separations
from clustering._algorithms.ihsk.robust.method import Robust
from clustering._algorithms.ihsk.robust.neighbors import borrow_for_gaps, wild_rows
from clustering._algorithms.ihsk.robust.prepare import prepare
from clustering._algorithms.ihsk.robust.relevance import excess_relevance
from clustering._algorithms.ihsk.robust.sample import even_sample, overview
from clustering._algorithms.ihsk.robust.scaling import long_tails
from clustering._algorithms.ihsk.robust.selection import Levels, select
from clustering._algorithms.ihsk.robust.table import SearchTable
from clustering._algorithms.ihsk.screening.screen import Screen
from clustering._algorithms.ihsk.surprise import standard_score
from clustering._core.blocks import ArrayBlocks
from clustering._core.statistics import Box
from tests.support import planted, seeds

SHRINKAGE = 0.25


def sample_of(X, n_levels=None):
    """The prepared sample, and which row of X each of its rows is."""
    n_levels = np.zeros(X.shape[1], int) if n_levels is None else np.array(n_levels)
    sample = prepare(X, n_levels, Box.around_known(X), np.arange(X.shape[1]), linear=False)
    position = {row.tobytes(): i for i, row in enumerate(X)}
    return sample, np.array([position[row.tobytes()] for row in sample.values])


def table_of(sample):
    columns = np.arange(len(sample.scaling.columns))
    screened = Screen(columns, np.zeros((len(columns),) * 2), [columns], [], columns)
    return SearchTable(sample, screened, SHRINKAGE, np.random.default_rng(0))


def harmony_of(table, memberships, selected=None):
    centers, shares = em.maximize(table, memberships.T[None].astype(np.float32))
    selected = np.ones(len(table.columns), bool) if selected is None else selected
    return Harmonies(centers, shares, table.per_feature(selected[None]), np.zeros(1))


def mixed_sample(seed):
    """Three numbers, one of them rounded, and two categories with gaps; and the clusters."""
    rng = np.random.default_rng(seed)
    X, y = planted(45, 3, 2, 1, seed)
    codes = np.where(rng.random((45, 2)) < 0.7, y[:, None], rng.integers(-1, 3, (45, 2)))
    sample, rows = sample_of(np.c_[X[:, :2], X[:, 2].round(), codes], [0, 0, 0, 3, 3])
    return sample, y[rows]


# Preparing the sample.


def test_a_fence_stands_only_where_a_value_lies_a_whole_bulk_beyond_the_bulk():
    X = np.tile(np.linspace(0, 100, 101)[:, None], 4)
    X[100, 1], X[0, 2], X[:30, 3] = 1e6, -1e6, np.nan
    X[100, 3] = 1e6
    expected = [[-np.inf, -np.inf, 1 - 98, -np.inf], [np.inf, 99 + 98, np.inf, 99 + 68]]
    assert_allclose(fences(Box.around_known(X), X), expected)


def test_long_tails_are_told_from_small_clusters():
    rng = np.random.default_rng(0)
    z, small = rng.normal(size=2000), rng.random(2000)
    columns = [np.exp(z), -np.exp(z), z, z + 12 * (small < 0.02), z + 5 * (small < 0.2)]
    _, knees = long_tails(np.transpose(columns))
    assert (knees > 0).tolist() == [True, True, False, False, False]


def test_a_drawn_in_tail_is_nearly_gaussian():
    sample, _ = sample_of(np.random.default_rng(0).lognormal(0, 1, (2000, 1)))
    assert abs(stats.skew(sample.cells.numbers[:, 0])) < 0.7


def test_the_floor_is_half_a_step_or_grows_with_a_heap_and_is_capped():
    fine = np.linspace(-2, 2, 1000)
    columns = [fine, (fine * 2).round() / 2, np.where(fine < -0.4, -0.4, fine), np.sign(fine) * 9]
    assert_allclose(variance_floor(np.transpose(columns)), [0, 0.25**2, 2 * 0.4**4, 0.7], atol=2e-3)


def test_scattered_rows_are_wild_and_a_small_far_cluster_is_not():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 4))
    X[:15] *= 30
    X[15:45] += 15
    is_wild = wild_rows((X - X.mean(axis=0)) / X.std(axis=0))
    assert is_wild[:15].all()
    assert is_wild[15:].sum() <= 5


def test_a_gap_borrows_from_its_own_cluster():
    X, y = planted(300, 3, 2, 0, separation=10)
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    holed = X.copy()
    holed[:100, 0] = np.nan
    filled = borrow_for_gaps(holed, np.empty((300, 0)), np.random.default_rng(0))
    assert_array_equal(filled[100:], X[100:])
    assert all(filled[i, 0] in X[100:][y[100:] == y[i], 0] for i in range(100))


def drawn(X):
    rows = ArrayBlocks.of(X)
    return even_sample(rows, rows.sweep(overview), np.arange(X.shape[1]), np.random.default_rng(0))


def test_a_sample_keeps_the_shares_of_repeated_rows_and_leaves_out_blank_ones():
    kinds = np.array([[0, 0], [0, 1], [1, 5], [np.nan, np.nan]])
    sample = drawn(kinds.repeat([14_000, 5_800, 200, 9_000], axis=0))
    assert np.unique(sample, axis=0, return_counts=True)[1].tolist() == [3500, 1450, 50]


# Selecting columns.


def test_selection_stops_at_the_first_column_that_falls_short():
    excess = np.array([[0.1, 0.8, 0.3, -0.1, 0.7], [-0.3, -0.1, -0.2, -0.4, -0.5]])
    assert select(excess, 0.3).astype(int).tolist() == [[0, 1, 1, 0, 1], [0, 1, 0, 0, 0]]
    assert select(excess, 0.6).astype(int).tolist()[0] == [0, 1, 0, 0, 1]
    assert select(excess, 0).all()


def test_a_categorys_relevance_follows_its_mutual_information():
    counts = np.array([[900.0, 200, 100], [100, 500, 600]])
    found = Levels(np.array([3]), counts.sum(axis=0)).relevance(counts)
    information = mutual_info_score(None, None, contingency=counts)
    assert found[0] == pytest.approx(1 - np.exp(-2 * information), abs=1e-3)


@pytest.mark.parametrize("n_levels", [0, 4])
def test_noise_columns_pass_the_chance_level_about_one_time_in_twenty(n_levels):
    rng, passes = np.random.default_rng(0), []
    shape = 200, 10
    sample, _ = sample_of(
        rng.integers(4, size=shape) + 0.0 if n_levels else rng.normal(size=shape), [n_levels] * 10
    )
    for _ in range(400):
        memberships = np.eye(3)[rng.integers(3, size=sample.n_rows)]
        passes.append(excess_relevance(sample, memberships, np.zeros(10, bool)).max() > 0)
    assert 0.02 < np.mean(passes) < 0.09


# The mixture.


@given(seeds, st.booleans(), st.sampled_from([0, 0.4]))
def test_a_distance_is_taken_over_the_columns_that_a_row_has(seed, is_diagonal, gaps):
    rng = np.random.default_rng(seed)
    X, means, mixing = rng.normal(size=(30, 5)), rng.normal(size=(3, 5)), rng.normal(size=(9, 5))
    X[rng.random(X.shape) < gaps] = np.nan
    covariance = np.diag(mixing.var(axis=0)) if is_diagonal else mixing.T @ mixing
    precision = np.linalg.inv(covariance)
    found = mahalanobis(X, means, precision.diagonal() if is_diagonal else precision)
    for row, distances in zip(X, found, strict=True):
        has = ~np.isnan(row)
        offsets, inverse = (row - means)[:, has], np.linalg.inv(covariance[np.ix_(has, has)])
        assert_allclose(distances, np.diag(offsets @ inverse @ offsets.T), atol=1e-8)


def plain_evidence(sample, memberships, selected, shrinkage, evenness):
    """The log-probability of each row with each cluster, and what the floors add to variances."""
    (n, k), d = memberships.shape, sample.scaling.n_numbers
    X, sizes = sample.cells.numbers[:, selected[:d]], memberships.sum(axis=0)
    means = memberships.T @ X / sizes[:, None]
    within = sum((X - means[c]).T * memberships[:, c] @ (X - means[c]) for c in range(k)) / n
    variances = np.maximum(within.diagonal(), sample.floor[selected[:d]])
    covariance = (1 - shrinkage) * within
    np.fill_diagonal(covariance, variances + RIDGE)
    evidence = np.column_stack([stats.multivariate_normal(m, covariance).logpdf(X) for m in means])
    for codes in sample.positions[:, d:][:, selected[d:]].T:
        known = ~np.isnan(codes)
        levels = np.eye(3)[codes[known].astype(int)]
        overall = (levels.sum(axis=0) + 0.5) / (len(levels) + 1.5)
        counts = memberships[known].T @ levels + overall
        evidence[known] += levels @ np.log(counts / counts.sum(axis=1, keepdims=True)).T
    evidence += np.log(evenness / k + (1 - evenness) * sizes / n)
    return evidence, ((variances - within.diagonal()) / (variances + RIDGE)).sum()


@given(seeds)
def test_the_searchs_e_step_and_gain_are_the_plain_mixtures(seed):
    (sample, y), rng = mixed_sample(seed), np.random.default_rng(seed)
    memberships = softmax(4 * np.eye(3)[y] + rng.normal(size=(len(y), 3)), axis=1)
    selected = (rng.random(5) < 0.7) | (np.arange(5) == 0)
    table = table_of(sample)
    table.is_lone_evidence[:] = True  # So that nothing is discounted.
    harmony = harmony_of(table, memberships, selected)
    covariances = em.covariances(table, harmony)
    found, linear_part = em.expect(table, harmony, covariances)

    evidence, unearned = plain_evidence(sample, memberships, selected, SHRINKAGE, em.EVENNESS)
    as_one, _ = plain_evidence(sample, np.ones((len(y), 1)), selected, SHRINKAGE, 0)
    assert_allclose(found[0].T, softmax(evidence, axis=1), atol=1e-3)
    expected = logsumexp(evidence, axis=1).mean() - as_one.mean() - unearned / 2
    gain = fitness.gain(table, harmony, covariances, linear_part)
    assert gain[0] == pytest.approx(expected, abs=5e-3)


@given(seeds)
def test_the_finishs_e_step_is_the_plain_mixtures(seed):
    sample, y = mixed_sample(seed)
    memberships = softmax(3 * np.eye(3)[y], axis=1)
    components = maximize(sample, memberships)
    found = components.evidence(sample.cells) - np.log(components.shares)
    expected, _ = plain_evidence(sample, memberships, np.ones(5, bool), 3 / (len(y) + 3), 1)
    assert_allclose(softmax(found, axis=1), softmax(expected, axis=1), atol=1e-6)


def test_most_of_a_lone_columns_gain_is_taken_back_unless_it_is_the_only_evidence():
    X, y = planted(300, 2, 1, 0, separation=8)
    sample, rows = sample_of(X)
    table = table_of(sample)
    harmony = harmony_of(table, np.eye(2)[y[rows]])
    covariances = em.covariances(table, harmony)
    step = harmony, covariances, em.expect(table, harmony, covariances)[1]
    whole = fitness.gain(table, *step)
    table.is_lone_evidence[:] = False
    assert whole[0] == pytest.approx(np.log(17) / 2 - np.log(2), abs=0.1)
    assert fitness.gain(table, *step) == pytest.approx(0.2 * whole, rel=1e-3)


def test_a_cluster_that_is_seldom_the_likeliest_has_merged():
    apart = np.array([[0.9, 0.1], [0.2, 0.8]]).repeat([90, 10], axis=0) ** 4
    alike = np.array([[0.6, 0.4], [0.4, 0.6]]).repeat([90, 10], axis=0)
    assert not Finished(None, apart, 1, True).has_merged_clusters
    assert Finished(None, alike, 1, True).has_merged_clusters


def test_an_improvisation_recalls_whole_clusters_at_its_rates():
    table = table_of(sample_of(planted(60, 3, 3, 4)[0])[0])
    shape = 2000, 4
    centers = np.broadcast_to(10.0 * np.arange(1, 5)[:, None, None], (*shape, 3, 7))
    ranks = np.broadcast_to([0, 0, 0, 1.0], shape)
    memory = Harmonies(centers, np.full((*shape, 3), 1e-9), np.ones((*shape, 7), bool), ranks)
    method = Robust(table, 3, Settings(memory_rate=0.8, pitch_rate=0.3))
    new = method.improvise(memory, np.random.default_rng(0)).harmonies
    recalled = new.centers[(new.centers > 5).all(axis=2)]
    assert len(recalled) / 6000 == pytest.approx(0.8, abs=0.02)
    assert not np.ptp(recalled, axis=1).any()
    assert np.mean(recalled == 40) == pytest.approx(1 / 2 + 1 / 8, abs=0.03)  # From the best.
    assert np.mean(7 - new.masks.sum(axis=1)) == pytest.approx(0.3, abs=0.03)


def test_islands_are_clusters_that_are_four_deviations_from_all_others():
    y = np.arange(900) % 3
    X = np.random.default_rng(0).normal(size=(900, 2)) + np.array([[0, 0], [3, 0], [3, 7]])[y]
    sample, rows = sample_of(X)
    table = table_of(sample)
    found = separations(table, harmony_of(table, np.eye(3)[y[rows]]), y[rows])
    assert_allclose(found[[0, 1, 0], [1, 2, 2]], [3, 7, 58**0.5], rtol=0.07)
    assert count_islands(found, y) == 2


@pytest.mark.parametrize("freedom", [2, 30])
def test_a_standard_score_is_standard_for_any_number_of_columns(freedom):
    deviances = stats.chi2.ppf([0.16, 0.5, 0.84, 0.99865], freedom)
    assert_allclose(standard_score(deviances, freedom, 2 * freedom), [-1, 0, 1, 3], atol=0.05)


def test_halving_gaussian_clusters_gains_nothing_whichever_column_leads():
    rng = np.random.default_rng(0)
    y, noise = rng.integers(3, size=600), rng.normal(size=(600, 2))
    sample, rows = sample_of(noise + np.array([[0, 0], [8, 0], [4, 8]])[y])
    table, gains = table_of(sample), []
    for labels in y, 2 * y + (noise[:, 0] > 0), 2 * y + (noise[:, 1] > 0):
        harmony = harmony_of(table, np.eye(labels.max() + 1)[labels[rows]])
        covariances = em.covariances(table, harmony)
        _, linear_part = em.expect(table, harmony, covariances)
        gains.append(fitness.gain(table, harmony, covariances, linear_part)[0])
    assert max(gains[1:]) < gains[0] + 0.02
