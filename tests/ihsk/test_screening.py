"""The screen as a whole: its verdict, the columns that it searches, and those it sets aside."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import stats
from sklearn import datasets

from clustering._ihsk.screening import MAX_SEARCH_COLUMNS, Verdict, screen
from tests.support import planted, seeds, tables

N = 600


def screened(numbers, categories=()):
    """Screen some numbers, and after them some categories."""
    numbers = np.column_stack(numbers) if len(numbers) else np.empty((len(categories[0]), 0))
    values = np.column_stack([numbers, *categories])
    n_levels = np.zeros(values.shape[1], int)
    n_levels[numbers.shape[1] :] = np.nanmax(values[:, numbers.shape[1] :], axis=0) + 1
    return screen(values, n_levels)


def as_sets(sets):
    return [set(members.tolist()) for members in sets]


def noisy_copies(labels, count, rng, fidelity=0.7):
    """Categories that repeat the labels in some rows, and are random in the others."""
    shape = len(labels), count
    guesses = rng.integers(labels.max() + 1, size=shape)
    return np.where(rng.random(shape) < fidelity, labels[:, None], guesses)


def correlated_gaussian(rng, n=N, d=6):
    return stats.zscore(rng.normal(size=(n, 2)) @ rng.normal(size=(2, d)) + rng.normal(size=(n, d)))


@pytest.fixture
def rng():
    return np.random.default_rng(1)  # `planted` draws from seed 0.


def test_two_columns_are_found_among_two_hundred():
    result = screened([planted(300, 3, 2, 200)[0]])
    assert as_sets(result.clustered_sets) == as_sets([result.columns]) == [{0, 1}]


def test_two_columns_are_found_among_more_than_can_be_paired():
    X, _ = planted(150, 3, 2, 3000, separation=6)
    assert set(screened([X[:, ::-1]]).columns) == {3000, 3001}


def test_correlated_columns_are_paired_although_the_others_are_more_bimodal(rng):
    result = screened([rng.random((100, 1500)), planted(100, 2, 10, 0, separation=2)[0] ** 3])
    assert set(range(1500, 1510)) <= set(result.columns)
    assert set(range(1500, 1510)) <= set(result.clustered_sets[0])


def test_the_search_gets_no_more_columns_than_it_takes():
    result = screened([planted(100, 2, 400, 20)[0]])
    assert len(result.columns) == MAX_SEARCH_COLUMNS
    assert result.columns.max() < 400


def test_related_categories_are_found_among_others_despite_missing_values(rng):
    codes = np.c_[noisy_copies(rng.integers(3, size=N), 4, rng), rng.integers(5, size=(N, 30))]
    codes[rng.random(codes.shape) < 0.2] = -1
    result = screened([], [codes])
    assert as_sets(result.clustered_sets) == [{0, 1, 2, 3}]
    assert_array_equal(result.redundant_with, range(34))


def test_votes_that_nearly_agree_are_clusters_and_not_redundant(rng):
    result = screened([noisy_copies(rng.integers(2, size=N), 6, rng, fidelity=0.95)])
    assert as_sets(result.clustered_sets) == [set(range(6))]


def test_a_category_that_shifts_numbers_is_clusters(rng):
    kind = rng.integers(3, size=N)
    result = screened([0.6 * kind[:, None] + rng.normal(size=(N, 2))], [kind])
    assert as_sets(result.clustered_sets) == [{0, 1, 2}]


def test_rival_groupings_are_separate_sets_with_the_stronger_first(rng):
    weak = noisy_copies(rng.integers(3, size=N), 3, rng, fidelity=0.6)
    result = screened([planted(N, 2, 4, 3)[0]], [weak])
    assert as_sets(result.clustered_sets) == [{0, 1, 2, 3}, {7, 8, 9}]


def test_a_copula_set_beside_clusters_is_not_searched(rng):
    result = screened([planted(N, 3, 2, 0)[0], rng.normal(size=(N, 9)) + rng.normal(size=(N, 1))])
    assert set(result.columns) == {0, 1}
    assert as_sets(result.copula_sets) == [set(range(2, 11))]


def test_a_copula_set_is_searched_if_there_is_nothing_better(rng):
    factor = rng.normal(size=(N, 3)) + rng.normal(size=(N, 1))
    result = screened([factor, rng.normal(size=(N, 50))])
    assert result.verdict is Verdict.GAUSSIAN_COPULA
    assert set(result.columns) == {0, 1, 2}


def bimodal(rng, count=1):
    return 8 * rng.integers(2, size=(N, count)) + rng.normal(size=(N, count))


CODES = {
    "postal": lambda rng: rng.choice([2100, 30300, 94100], N) + rng.integers(90, size=N),
    "phone": lambda rng: rng.choice([212, 415, 917], N) * 10**7 + rng.integers(10**7, size=N),
    "date": lambda rng: rng.integers([2019, 1, 1], [2023, 13, 29], (N, 3)) @ [10_000, 100, 1],
    "counter": lambda rng: rng.permutation(N) + rng.choice([10_000, 50_000, 70_000], N),
}


LONE_MODES = {
    "far": (lambda rng: bimodal(rng), True),
    "two, far": (lambda rng: bimodal(rng, 2), True),
    "whole amounts": (lambda rng: (30_000 + 4_000 * bimodal(rng)).round(), True),
    "near": (lambda rng: 5 * rng.integers(2, size=(N, 1)) + rng.normal(size=(N, 1)), False),
    "ten, far": (lambda rng: bimodal(rng, 10), False),
    "years": (lambda rng: (1960 + 4 * bimodal(rng)).round(), False),
    "seconds since 1970": (lambda rng: 1.6e9 + 3e6 * bimodal(rng), False),
    "postal codes": (lambda rng: CODES["postal"](rng)[:, None], False),
}


@pytest.mark.parametrize(("draw", "is_searched"), LONE_MODES.values(), ids=LONE_MODES)
def test_beside_clusters_only_a_few_measurements_with_far_modes_count(draw, is_searched, rng):
    lone = draw(rng)
    result = screened([planted(N, 3, 3, 0)[0], lone, rng.normal(size=(N, 5))])
    named = set(range(3, 3 + lone.shape[1]))
    assert set(result.columns) == {0, 1, 2} | (named if is_searched else set())
    assert set(result.ambiguous) == named


def test_a_grid_of_clusters_is_searched_and_named(rng):
    result = screened([bimodal(rng, 2), rng.normal(size=(N, 3))])
    assert set(result.columns) == set(result.ambiguous) == {0, 1}


@pytest.mark.parametrize("kind", CODES)
def test_codes_are_searched_only_if_nothing_else_is_found(kind, rng):
    codes, noise = CODES[kind](rng), rng.normal(size=(N, 3))
    incomes = (50_000 + 5_000 * bimodal(rng)).round()
    beside_a_valley = screened([codes, incomes, noise])
    beside_a_copula_set = screened([codes, noise + rng.normal(size=(N, 1))])
    alone = screened([codes, noise])
    assert_array_equal(beside_a_valley.columns, [1])
    assert set(beside_a_copula_set.columns) == {1, 2, 3}
    assert beside_a_copula_set.verdict is Verdict.GAUSSIAN_COPULA
    assert_array_equal(alone.columns, [0])
    for result in beside_a_valley, beside_a_copula_set, alone:
        assert_array_equal(result.ambiguous, [0])


def test_codes_that_support_only_each_other_yield_to_other_clusters(rng):
    town = rng.choice([212, 415, 917], N)
    codes = np.column_stack([town * size + rng.integers(size, size=N) for size in (100, 10**7)])
    beside_clusters = screened([codes, planted(N, 3, 2, 0)[0]])
    assert set(beside_clusters.columns) == {2, 3}
    assert set(beside_clusters.ambiguous) == {0, 1}
    assert as_sets(screened([codes]).clustered_sets) == [{0, 1}]


def test_codes_that_go_with_the_clusters_are_searched(rng):
    X, y = planted(N, 3, 2, 0)
    result = screened([X, 20_000 * (y + 1) + rng.integers(90, size=N)])
    assert set(result.columns) == {0, 1, 2}
    assert not len(result.ambiguous)


@pytest.mark.parametrize("as_category", [False, True])
def test_a_category_of_hundreds_of_levels_is_linked_to_what_it_tells(as_category, rng):
    shop = rng.integers(400, size=2000)
    kind = rng.integers(3, size=400)[shop]
    others = rng.integers(400, size=(2000, 3))
    if as_category:
        result = screened([], [noisy_copies(kind, 2, rng, fidelity=0.5), shop, others])
    else:
        result = screened([0.6 * kind[:, None] + rng.normal(size=(2000, 2))], [shop, others])
    assert as_sets(result.clustered_sets) == [{0, 1, 2}]


@pytest.mark.parametrize("seed", range(4))
def test_the_weak_items_of_a_questionnaire_are_found(seed):
    rng = np.random.default_rng(seed)
    leanings = rng.permuted(np.tile([[2.5], [2.5], [3.5]], 36), axis=0)
    means = np.c_[leanings[rng.integers(3, size=250)], np.full((250, 20), 3)]
    (members,) = screened([rng.normal(means).round().clip(1, 5)]).clustered_sets
    assert (members < 36).sum() >= 34
    assert (members >= 36).sum() <= 1


@pytest.mark.parametrize("share", [0.5, 0.7])
def test_how_a_binary_column_is_stored_changes_nothing(share, rng):
    flag = np.arange(300) < 300 * share
    noise = rng.normal(size=(300, 3))
    for apart in np.arange(1, 3.5, 0.1):
        X = noise + apart * np.outer(flag, [1, 0.5, 0.5])
        plain = screened([X, flag])
        for other in screened([X, 5 - 3 * flag]), screened([X], [flag]), screened([X], [~flag]):
            assert other.verdict is plain.verdict
            assert_array_equal(other.columns, plain.columns)


FORMULAS = {
    "product": lambda a, b, c: [(a * b).round(2)],
    "ratio": lambda a, b, c: [(a / b).round(2)],
    "difference": lambda a, b, c: [(a - b).round()],
    "sum": lambda a, b, c: [a + b + 3 * c],
    "percentage": lambda a, b, c: [(100 * a / (a + b)).round(1)],
    "growth": lambda a, b, c: [(100 * (a - b) / b).round()],
    "sum and mean": lambda a, b, c: [a + b, (a + b) / 2],
    "several": lambda a, b, c: [a * b, c * b, (a - c) * b],
}


def inputs(rng):
    """A price, a quantity and a cost."""
    gaussian = stats.zscore(rng.normal(size=(3, 1000)), axis=1)
    uniform = stats.norm.cdf(gaussian)
    return (5 + 45 * uniform[0]).round(2), np.ceil(20 * uniform[1]), (12 + 2 * gaussian[2]).round(1)


@pytest.mark.parametrize("missing", [0, 0.15])
@pytest.mark.parametrize("kind", FORMULAS)
def test_a_formula_of_independent_columns_is_set_aside(kind, missing, rng):
    abc = inputs(rng)
    X = np.column_stack([*abc, *FORMULAS[kind](*abc)])
    result = screened([np.where(rng.random(X.shape) < missing, np.nan, X)])
    assert result.verdict is Verdict.INDEPENDENT
    assert set(result.columns) == set(result.redundant_with) == {0, 1, 2}


def test_the_modes_of_a_price_times_a_few_quantities_are_not_clusters(rng):
    price, quantity = rng.normal(20, 1.5, N).round(2), rng.integers(1, 4, N)
    assert screened([price, quantity, price * quantity]).verdict is Verdict.INDEPENDENT


@pytest.mark.parametrize("seed", range(5))
def test_two_shapes_of_any_size_are_clusters_and_not_a_formula(seed):
    rng = np.random.default_rng(seed)
    size, shape = rng.normal(size=(300, 1)), rng.integers(2, size=(300, 1))
    logarithms = size + shape * [0.3, -0.2, 0, 0.1, -0.3] + rng.normal(0, 0.05, (300, 5))
    assert screened([np.exp(logarithms / 5)]).verdict is Verdict.CLUSTERS


def test_a_total_of_many_inputs_is_set_aside(rng):
    X = rng.gamma(2, size=(2000, 12)).round(1)
    assert set(screened([X, X.sum(axis=1)]).columns) == set(range(12))


@pytest.mark.parametrize("power", [0, 0.5])
def test_a_ratio_that_separates_clusters_is_searched(power, rng):
    size, shape = rng.lognormal(3, 0.6, N), rng.normal(rng.choice([1, 1.5], N), 0.07)
    width = size / shape**power
    result = screened([shape.round(3), width.round(2), (width * shape).round(2)])
    assert 0 in result.clustered_sets[0]
    assert 0 in result.columns


def test_a_valley_in_one_column_is_clusters():
    result = screened([planted(N, 2, 1, 30, separation=5)[0]])
    assert as_sets(result.clustered_sets) == as_sets([result.columns]) == [{0}]
    assert not len(result.ambiguous)


def test_the_codes_of_a_category_have_no_valley(rng):
    codes = rng.choice([*range(10), *range(30, 40)], N)
    assert screened([codes]).verdict is Verdict.CLUSTERS
    assert screened([], [codes]).verdict is Verdict.INDEPENDENT


def test_columns_too_weak_for_pairs_join_through_the_principal_component(rng):
    labels = rng.integers(2, size=(300, 1))
    X = rng.normal(size=(300, 300)) + labels * np.repeat([1.5, 0.85, 0], [12, 20, 268])
    (members,) = screened([X]).clustered_sets
    assert (members < 32).sum() >= 31
    assert (members >= 32).sum() <= 1


def test_clusters_that_no_pair_shows_are_found():
    (members,) = screened([planted(150, 2, 150, 900, separation=0.8)[0]]).clustered_sets
    assert len(members) > 15
    assert (members < 150).mean() > 0.95


MARGINALS = {
    "gaussian": lambda z, rng: z,
    "uniform": lambda z, rng: stats.norm.cdf(z),
    "skewed": lambda z, rng: np.exp(2 * z),
    "answers": lambda z, rng: (4 + 1.5 * z).round().clip(1, 5),
    "mostly zero": lambda z, rng: np.exp(z) * (z > 0.5),
    "heaped": lambda z, rng: (lambda s: s * (15 * z / s).round())(rng.choice([1, 5, 10], z.shape)),
    "missing values": lambda z, rng: np.where(rng.random(z.shape) < 0.3, np.nan, z),
}


@pytest.mark.parametrize("marginal", MARGINALS)
def test_any_marginals_fit_the_copula_null_and_are_independent_once_shuffled(marginal, rng):
    samples = [MARGINALS[marginal](correlated_gaussian(rng), rng) for _ in range(20)]
    assert [screened([X]).verdict for X in samples].count(Verdict.GAUSSIAN_COPULA) >= 18
    shuffled = [screened([rng.permuted(X, axis=0)]).verdict for X in samples]
    assert shuffled.count(Verdict.INDEPENDENT) >= 18


def test_heavy_tails_do_not_reject_the_copula_null(rng):
    X = correlated_gaussian(rng, 3000) / np.sqrt(rng.chisquare(3, (3000, 1)))
    assert screened([X]).verdict is Verdict.GAUSSIAN_COPULA


@pytest.mark.parametrize("load", [datasets.load_wine, datasets.load_breast_cancer])
def test_clusters_that_overlap_reject_the_copula_null(load):
    assert screened([load().data]).verdict is Verdict.CLUSTERS


@pytest.mark.parametrize("seed", range(5))
def test_three_clusters_in_a_small_table_reject_the_copula_null(seed):
    rng = np.random.default_rng(seed)
    X = np.array([[0, 6], [3, 0], [6, 3]])[rng.integers(3, size=200)] + rng.normal(size=(200, 2))
    assert screened([X]).clustered_sets


@pytest.mark.parametrize("n_flags", [1, 2])
def test_one_or_two_binary_columns_may_be_thresholds_on_a_gaussian(n_flags, rng):
    X = rng.normal(size=(N, 5)) + rng.normal(size=(N, 1))
    assert screened([X[:, n_flags:], X[:, :n_flags] > 0]).verdict is Verdict.GAUSSIAN_COPULA


def test_a_code_beside_its_name_with_many_slips_is_not_clusters(rng):
    code, name = noisy_copies(rng.integers(5, size=N), 2, rng, fidelity=0.95).T
    assert not screened([code], [name * 2 % 5]).clustered_sets


def test_two_columns_that_exclude_each_other_are_not_clusters(rng):
    assert not screened([np.eye(3)[rng.integers(3, size=N), 1:]]).clustered_sets


def test_columns_that_are_missing_together_are_independent(rng):
    numbers, codes = rng.lognormal(size=(N, 20)), rng.integers(4, size=(N, 20))
    skipped = rng.random(N) < 0.6
    numbers[skipped, 2:], codes[skipped] = np.nan, -1
    result = screened([numbers], [codes])
    assert result.verdict is Verdict.INDEPENDENT
    assert len(result.columns) == 40


# Each gives the numbers and the categories, and the one of them to keep.
FUNCTIONS = {
    "logarithm": lambda x, city: ([np.exp(x), x], [], 1),
    "rounded": lambda x, city: ([(-3 * x).round(), x], [], 1),
    "flag": lambda x, city: ([x > 1, x], [], 1),
    "named bands": lambda x, city: ([x], [np.array([2, 0, 3, 1])[np.digitize(x, [-1, 0, 1])]], 0),
    "code and name": lambda x, city: ([city * 7 % 40], [city], 1),
    "city and region": lambda x, city: ([], [city % 5, city], 1),
    "a few slips": lambda x, city: ([], [(city + (x > 2.6)) % 5, city], 1),
    "the city's size": lambda x, city: ([np.sin(city // 2)], [city], 1),
}


@pytest.mark.parametrize("missing", [0, 0.2])
@pytest.mark.parametrize("kind", FUNCTIONS)
def test_a_function_of_another_column_is_named_and_is_not_clusters(kind, missing, rng):
    numbers, categories, expected = FUNCTIONS[kind](rng.normal(size=N), rng.integers(40, size=N))

    def spoil(columns):
        return [np.where(rng.random(c.shape) < missing, np.nan, c) for c in columns]

    result = screened(spoil(numbers), spoil(categories))
    (kept,) = result.columns
    if not missing:  # Missing values can change which column has more distinct values.
        assert kept == expected
    assert (result.redundant_with == kept).all()
    assert result.verdict is Verdict.INDEPENDENT


def test_a_column_is_not_given_up_for_one_that_is_mostly_missing(rng):
    x = rng.normal(size=N)
    result = screened([np.where(rng.random(N) < 0.8, np.nan, x), x.round()])
    assert_array_equal(result.redundant_with, [0, 1])


def test_a_few_repeated_values_are_no_lookup(rng):
    X = rng.normal(size=(N, 2)) + rng.normal(size=(N, 1))
    assert_array_equal(screened([np.vstack([X, X[:20]])]).redundant_with, [0, 1])


def test_values_that_tie_in_pairs_are_no_lookup(rng):
    corners = np.array([[1.4, 0, -0.4], [-0.5, 1.1, -0.4], [-0.5, -1.1, -0.4], [0.1, 0, 1.4]])
    copies = corners.repeat(100, axis=0) + np.tile(rng.uniform(-0.6, 0.6, (100, 3)), (4, 1))
    assert_array_equal(screened([copies]).redundant_with, [0, 1, 2])


def test_items_that_only_one_cluster_has_are_clusters(rng):
    has_item = (rng.integers(3, size=(N, 1)) == np.arange(9) % 3) & (rng.random((N, 9)) < 0.7)
    assert as_sets(screened([has_item]).clustered_sets) == [set(range(9))]


def test_rare_items_that_never_meet_by_chance_are_not_redundant(rng):
    result = screened([rng.random((200, 400)) < 0.02])
    assert (result.redundant_with != np.arange(400)).mean() < 0.02


def test_a_column_may_vary_only_in_rows_that_a_wide_table_does_not_rank(rng):
    X = rng.normal(size=(1100, 320))
    X[:-1, 0] = 0
    assert screened([X]).verdict is Verdict.INDEPENDENT


def test_order_and_units_change_nothing(rng):
    X, y = planted(N, 3, 3, 4, separation=1.5)
    values = np.c_[X, correlated_gaussian(rng), X[:, 0] > 0, noisy_copies(y, 2, rng)]
    values[rng.random(values.shape) < 0.1] = np.nan
    n_levels = np.repeat([0, 3], [14, 2])
    plain = screen(values, n_levels)

    values[:, :14] = (values[:, :14] + 50) * rng.choice([-1e150, 1e-150], 14)
    order = rng.permutation(16)
    moved = screen(rng.permutation(values)[:, order], n_levels[order])
    assert_array_equal(order[moved.columns], plain.columns)
    assert_array_equal(order[moved.redundant_with], plain.redundant_with[order])
    assert (
        as_sets(order[members] for members in moved.copula_sets) == as_sets(plain.copula_sets) != []
    )


def test_constant_and_empty_columns_are_never_searched(rng):
    x = rng.normal(size=N)
    useless = [np.zeros(N), np.full(N, np.nan), (x + 0.1) - x], [-rng.integers(2, size=N)]
    assert not len(screened(*useless).columns)
    assert_array_equal(screened([x, *useless[0]], useless[1]).columns, [0])


@pytest.mark.parametrize("n", [1, 2, 3, 5])
def test_a_tiny_table_is_independent(n, rng):
    assert screened([rng.normal(size=(n, 8))]).verdict is Verdict.INDEPENDENT


@given(X=tables(min_rows=2, max_rows=80), missing=st.sampled_from([0, 0.3, 0.9]), seed=seeds)
def test_any_table_gets_a_consistent_answer(X, missing, seed):
    rng = np.random.default_rng(seed)
    codes = np.c_[np.digitize(X[:, :3], [-1, 0, 1]), rng.integers(-1, 30, len(X))]
    values = np.c_[X, X[:, :4] > 0, codes]
    values[rng.random(values.shape) < missing] = np.nan
    n_levels = np.zeros(values.shape[1], int)
    n_levels[-codes.shape[1] :] = 30
    result = screen(values, n_levels)

    assert_array_equal(result.redundant_with[result.redundant_with], result.redundant_with)
    in_sets = [j for members in result.clustered_sets + result.copula_sets for j in members]
    for columns in in_sets, result.columns.tolist():
        assert len(set(columns)) == len(columns)
        assert result.redundant_with[columns].tolist() == columns
