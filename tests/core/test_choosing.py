"""The search over numbers of clusters."""

import pytest

from clustering._base import read_candidates
from clustering._core.stats import Candidates, choose_n_clusters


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
