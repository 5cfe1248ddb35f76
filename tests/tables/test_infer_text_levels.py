"""The levels of a category, the category behind dummies, and tags."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from clustering._tables.read import Reader
from tests.tables.reading import (
    CLEAN,
    GENRES,
    LISTS,
    MIXED,
    N,
    alone,
    each_library,
    encoded,
    floats,
    kinds,
)

RNG = np.random.default_rng(4)
REGIONS = pd.Series(RNG.choice(["east", "north", "south_west", "west"], N))


def levels(values):
    return MIXED.read(alone(values)).schema.column(0).levels


@each_library
def test_spellings_are_one_level_in_the_most_frequent_of_them(wrap):
    untidy = CLEAN.plan.mask(CLEAN.visits < 9, CLEAN.plan.str.upper() + " ")
    table = MIXED.read(wrap(alone(untidy)))
    column = table.schema.column(0)
    assert (column.levels, table.warning) == (levels(CLEAN.plan), "")
    assert column.spellings == {level.upper(): code for code, level in enumerate(column.levels)}
    assert_array_equal(encoded(table), floats(alone(CLEAN.plan)))


def test_accents_widths_spaces_and_a_last_period_make_no_new_level():
    spellings = ["Café noir", "Café noir", "Cafe\u0301 noir", "\uff23afé noir", "café\xa0 noir."]
    assert levels(spellings) == ("Café noir",)
    assert levels([*"MMmFf"]) == ("M", "F")


@pytest.mark.parametrize("kept", [["A", "B", "a", "b"], ["AA", "Aa", "aa"]])
def test_grades_that_differ_in_case_stay_apart_and_are_named(kept):
    table = MIXED.read(alone(kept * 9))
    assert list(table.schema.column(0).levels) == kept
    assert "'x'" in table.warning


@pytest.mark.parametrize(
    ("kept", "na_values"),
    [
        (["often", "none", "unknown"], ["?", "n/a", "NA", "-", "NULL"]),
        (["YES", "NO"], ["NA"]),
        (["DE", "FR", "NA"], ["?", "n/a"]),
        (["Cl", "K", "Na"], ["null"]),
        (["+", "-"], ["?"]),
    ],
)
def test_an_na_value_is_a_level_only_among_its_like(kept, na_values):
    values = (kept + na_values) * 5
    assert sorted(levels(values)) == sorted(kept)
    assert_array_equal(np.isnan(floats(alone(values))[:, 0]), np.isin(values, na_values))


@each_library
def test_all_of_hundreds_of_levels_arrive(wrap):
    shops = RNG.integers(700, size=4_000)
    codes = floats(wrap(alone([f"shop {shop}" for shop in shops])))[:, 0]
    assert_array_equal(pd.factorize(codes)[0], pd.factorize(shops)[0])


@each_library
@pytest.mark.parametrize("named", ["from_dtype", ["x"]])
def test_long_integers_stay_distinct(wrap, named):
    table = Reader("IHSK", takes_mixed=True, categorical_features=named).read(
        wrap(alone(2**60 + np.arange(30) % 3))
    )
    assert table.schema.column(0).levels == (2**60, 2**60 + 1, 2**60 + 2)
    assert_array_equal(encoded(table)[:, 0], np.arange(30) % 3)


def test_long_integers_that_floats_tell_apart_are_numbers():
    assert kinds(alone(2**60 + RNG.integers(10**15, size=N))) == ["number"]


@each_library
@pytest.mark.parametrize("drop_first", [False, True])
def test_dummies_give_the_category_that_they_came_from(wrap, drop_first):
    plain = CLEAN.assign(sales_region=REGIONS)
    table = MIXED.read(wrap(pd.get_dummies(plain, drop_first=drop_first)))
    schema, values = table.schema, encoded(table)
    assert [column.name for column in schema.derived] == ["plan", "sales_region"]
    assert schema.may_cluster.tolist() == [True] * 3 + [False] * (7 - 2 * drop_first) + [True] * 2
    regions = [schema.derived[1].decode(code) for code in values[:, -1]]
    assert regions == REGIONS.replace("east", "(other)" if drop_first else "east").tolist()


def test_dummies_with_a_prefix_may_stand_anywhere():
    X = pd.get_dummies(CLEAN.assign(area=REGIONS.str[:4]))
    derived = MIXED.read(X.iloc[:, [3, 6, 0, 7, 4, 2, 8, 5, 9]]).schema.derived
    assert [(c.name, c.sources) for c in derived] == [("plan", (0, 4, 7)), ("area", (1, 3, 6, 8))]


def test_dummies_are_found_without_names_and_with_missing_values():
    X = pd.get_dummies(CLEAN.assign(region=REGIONS), drop_first=True).to_numpy(float)
    X[0, -3:] = np.nan
    table = MIXED.read(X)
    assert [column.sources for column in table.schema.derived] == [(3, 4), (5, 6, 7)]
    assert np.isnan(encoded(table)[:, -1]).tolist() == [True] + [False] * (N - 1)


def test_flags_that_overlap_or_are_too_rare_to_meet_are_no_dummies():
    flags = pd.DataFrame(RNG.random((N, 40)) < np.repeat([0.3, 0.01], 20)).add_prefix("has_")
    assert MIXED.read(flags).schema.derived == ()


@each_library
def test_lists_give_a_boolean_for_each_common_tag(wrap):
    lists = pd.Series([None, ["JAZZ", "polka"], *LISTS])
    table = MIXED.read(wrap(alone(lists)))
    tags = [column.tag for column in table.schema.derived]
    assert sorted(tags) == sorted(GENRES)
    expected = [[np.nan] * 6, *([tag in row for tag in tags] for row in [["jazz"], *LISTS])]
    assert_array_equal(encoded(table)[:, 1:], expected)


def test_delimited_tags_are_named_and_places_are_not():
    assert ".str.split" in MIXED.read(alone(LISTS.str.join(";"))).warning
    assert "convert-string" in MIXED.read(alone(LISTS[:9].map(str))).warning
    assert MIXED.read(alone(REGIONS + ", " + CLEAN.visits.map("zone {}".format))).warning == ""


def test_new_levels_follow_the_old_ones():
    schema = MIXED.read(alone([*"bba"])).schema
    table = MIXED.read(alone([*"cccA?"]), schema=schema, new_levels=True)
    assert table.schema.column(0).levels == ("b", "a", "c")
    assert_array_equal(encoded(table)[:, 0], [2, 2, 2, 1, np.nan])
