"""Missing codes, dates as whole numbers and times of day, and the data that looks like them."""

import datetime as dt

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from tests.tables.reading import CLEAN, DAYS, MIXED, N, alone, each_library, encoded, floats, kinds

RNG = np.random.default_rng(5)
AGES = pd.Series(RNG.integers(18, 90, N))
RATINGS = pd.Series(RNG.integers(1, 6, N))
IS_HIT = RNG.random(N) < 0.08
CODED = {
    "below": (AGES, -999),
    "above": (AGES, 9999),
    "the only negative": (CLEAN.spend, -9),
    "minus one": (AGES + 10, -1),
    "among negatives": (AGES - 50, -99),
    "with decimals": (AGES / 2, 999.9),
    "several": (RATINGS, RNG.choice([97, 98, 99], N)),
}
REAL = {
    "among its neighbors": CLEAN.spend.mask(IS_HIT, 999),
    "a cap": (AGES + 30).clip(upper=99),
    "a cap at 100": (AGES + 30).clip(upper=100),
    "zeros": (AGES + 5_000).mask(IS_HIT, 0),
    "once": AGES.mask(AGES.index == 7, 999),
    "a price": pd.Series(RNG.choice([19, 49, 99, 199, 999], N)),
    "one of two": pd.Series(np.where(IS_HIT, 99, 0)),
    "below zero": AGES - 19,
    "a sign": pd.Series(RNG.integers(-1, 2, N)),
    "the end of a scale": pd.Series(RNG.integers(-9, 10, N)),
}


@pytest.mark.parametrize(("values", "code"), CODED.values(), ids=CODED)
@pytest.mark.parametrize("dtype", [np.float64, np.float32, str])
def test_a_code_far_from_the_other_values_is_missing(values, code, dtype):
    table = MIXED.read(alone(values.astype(float).mask(IS_HIT, code).astype(dtype)))
    assert_array_equal(np.isnan(encoded(table)[:, 0]), IS_HIT)
    assert table.warning == ""


@pytest.mark.parametrize("values", REAL.values(), ids=REAL)
def test_a_real_value_that_looks_like_a_code_is_data(values):
    table = MIXED.read(alone(values))
    assert_array_equal(encoded(table)[:, 0], values)
    assert table.warning == ""


def test_a_code_that_is_not_far_is_left_alone_and_named():
    values = AGES.clip(upper=70).mask(IS_HIT, 99)
    table = MIXED.read(alone(values))
    assert_array_equal(encoded(table)[:, 0], values)
    assert "'x' (such as 99)" in table.warning


def test_a_code_is_replayed_on_a_single_row_and_never_written_to_x():
    X = np.c_[AGES.mask(IS_HIT, -999)].astype(float)
    schema = MIXED.read(X).schema
    assert np.isnan(floats([[-999]], schema)).all()
    assert X.min() == -999


@each_library
def test_whole_numbers_that_spell_dates_are_dates(wrap):
    digits = DAYS.dt.strftime("%Y%m%d").astype(int).mask(IS_HIT, 99_991_231 * CLEAN.paid)
    assert_array_equal(floats(wrap(alone(digits))), floats(alone(DAYS.mask(IS_HIT))))


def test_months_are_dates_and_other_numbers_of_that_size_are_not():
    assert kinds(alone(DAYS.dt.strftime("%Y%m").astype(int))) == ["date"]
    assert kinds(alone(RNG.integers(20_200_101, 20_221_231, N))) == ["number"]
    assert kinds(alone(RNG.integers(200_001, 202_012, N))) == ["number"]


def clock(minutes):
    return alone([dt.time(*divmod(int(minute) % 1_440, 60)) for minute in minutes])


def test_times_across_midnight_stay_together():
    minutes = RNG.normal(0, 50, N).round()
    table = MIXED.read(clock(minutes))
    assert_array_equal(encoded(table)[:, 0], 60 * minutes + 86_400)
    assert table.schema.column(0).decode(86_400 + 60) == dt.time(0, 1)
    assert table.schema.input_centers(np.array([[86_460.0]])) == 60


def test_the_day_is_cut_at_midnight_unless_that_is_busy():
    for minutes in RNG.normal(720, 100, N), np.arange(0, 1_440, 3):
        assert MIXED.read(clock(minutes)).schema.column(0).cut == 0
