"""Numbers, shares and names as text."""

import numpy as np

from clustering._formatting import (
    digits_to_tell_apart,
    format_aligned,
    format_number,
    format_percent,
    shortened,
)


def test_a_share_is_none_or_all_only_if_it_is():
    shares = [0, 0.00004, 0.004, 0.025, 0.0999, 0.5, 0.996, 0.99996, 1]
    expected = "0% 0.004% 0.4% 2.5% 10% 50% 99.6% 99.996% 100%"
    assert [format_percent(share) for share in shares] == expected.split()
    assert format_percent(0.0002, decimals=1) == "0.02%"


def test_a_year_has_no_comma_and_a_whole_number_no_exponent():
    values = [1961.2, 999.9, 9_999.6, 1_234_567.8, -0.012345, 1e200]
    assert [format_number(x) for x in values] == [
        "1961",
        "999.9",
        "9999.6",
        "1,234,568",
        "-0.0123",
        "1e+200",
    ]


def test_close_numbers_get_more_digits():
    pairs = [(1, 2), (48.85001, 48.85003), (0, 0), (1, 1 + 1e-15), (-1e308, 1e308), (np.nan, 1)]
    assert [digits_to_tell_apart(*pair) for pair in pairs] == [3, 8, 3, 3, 3, 3]


def test_numbers_in_a_row_share_their_decimals():
    assert format_aligned([12.34, -0.004, np.nan, 3]) == ["12.3", "0.0", "", "3.0"]
    assert format_aligned([1961.2, 1985]) == ["1961", "1985"]
    assert format_aligned([1e-9, 0]) == ["1e-09", "0"]


def test_a_long_name_keeps_its_end():
    assert shortened("a very long question 12", 12) == "a very …n 12"
