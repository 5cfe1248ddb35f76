"""How each kind of column encodes a later table, and formats its floats."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from clustering._tables.columns import BooleanColumn, DateColumn, DurationColumn, TimeColumn
from clustering._tables.read import Reader
from tests.tables.reading import CLEAN, DAYS, MIXED, alone, each_library, encoded, floats

DAY = 86_400
FRAME = CLEAN.assign(joined=DAYS)
SCHEMA = MIXED.read(FRAME).schema


@each_library
def test_later_tables_may_change_their_types_and_levels(wrap):
    code = SCHEMA.column(2).levels.index("Plus")
    later = pd.DataFrame(
        {
            "spend": pd.Series([None] * 3, dtype=object),
            "visits": ["1", "?", "3"],
            "plan": pd.Categorical([" PLUS", "Gold", "?"]),
            "paid": [1.0, 0, np.nan],
            "joined": ["1970-01-02", None, "n/a"],
        }
    )
    nan = np.nan
    expected = [[nan, 1, code, 1, 86_400], [nan, nan, -1, 0, nan], [nan, 3, nan, nan, nan]]
    assert_array_equal(floats(wrap(later), SCHEMA), expected)
    assert np.isnan(floats(wrap(later.assign(plan=np.nan)), SCHEMA)[:, 2]).all()


def test_a_column_that_was_parsed_may_come_clean():
    schema = MIXED.read(FRAME.astype(str).assign(spend=FRAME.spend.map("${}".format))).schema
    assert_array_equal(floats(FRAME, schema), floats(FRAME))


def test_one_row_is_read_as_its_column_was():
    german = MIXED.read(alone(["1,5", "2,25", "1.000,5"])).schema
    assert floats(alone(["1,250"]), german) == 1.25
    day_first = MIXED.read(alone(DAYS.dt.strftime("%d/%m/%Y"))).schema
    assert floats(alone(["02/01/1970"]), day_first) == 86_400


def test_codes_match_whether_a_file_gave_them_as_text_integers_or_floats():
    schema = MIXED.read(alone(["7", "7", "7", "5", "5", "other", "other"])).schema
    for later in ["5", "7"], [5, 7], [5.0, 7.0]:
        assert floats(alone(later), schema).ravel().tolist() == [1, 0]


@pytest.mark.parametrize(
    ("column", "values", "words"),
    [
        ("spend", "1,5", "'spend' held number values at fit, but now holds text.*'1,5'"),
        ("spend", "5 kg", "'spend' held number values at fit, but now holds text.*'5 kg'"),
        ("spend", DAYS, "'spend' held number values at fit, but now holds date"),
        ("joined", "03/04/2020", "'joined' held date values at fit, but now holds text"),
        ("joined", 2020, "'joined' held date values at fit, but now holds number"),
        ("plan", 1, "'plan' held text values at fit, but now holds number"),
    ],
)
def test_a_column_that_changed_its_kind_is_refused(column, values, words):
    with pytest.raises(ValueError, match=words):
        floats(FRAME.assign(**{column: values}), SCHEMA)


@each_library
def test_a_time_zone_may_change_but_not_come_or_go(wrap):
    naive, tokyo = alone(DAYS), alone(DAYS.dt.tz_localize("Asia/Tokyo"))
    schema = MIXED.read(wrap(tokyo)).schema
    assert schema.column(0).zone == "Asia/Tokyo"
    assert_array_equal(floats(wrap(alone(tokyo.x.dt.tz_convert("UTC"))), schema), floats(tokyo))
    with pytest.raises(ValueError, match="'x' had the time zone Asia/Tokyo at fit"):
        floats(wrap(naive), schema)
    with pytest.raises(ValueError, match="'x' had no time zone at fit"):
        floats(wrap(tokyo), MIXED.read(naive).schema)


def test_new_levels_in_many_rows_get_a_warning_and_in_few_none():
    floats(FRAME.assign(plan=FRAME.plan.mask(FRAME.visits == 0, "Gold")), SCHEMA)
    later = FRAME.assign(plan=FRAME.plan.mask(FRAME.paid, "Gold"))
    with pytest.warns(UserWarning, match="'plan' has levels that fit never saw.*'Gold'") as caught:
        floats(later, SCHEMA)
    assert caught[0].filename.endswith("reading.py")
    Reader("rules", warns=False).read(later, schema=SCHEMA)


def test_infinity_is_refused_beside_missing_values():
    with pytest.raises(ValueError, match=r"infinity in 1 column: 'spend' \(1 row\)"):
        MIXED.read(CLEAN.assign(spend=[np.inf, np.nan, *CLEAN.spend[2:]]))


def test_infinity_can_count_as_missing():
    table = Reader("profile", takes_mixed=True, infinity_is_missing=True).read([[np.inf], [1.5]])
    assert_array_equal(encoded(table), [[np.nan], [1.5]])


@pytest.mark.parametrize(
    ("column", "number", "spread", "text"),
    [
        (DateColumn(), -365 * DAY + 60, 30 * DAY, "1969-01-01"),
        (DateColumn(), DAY + 3_723, DAY, "1970-01-02 01:02"),
        (DateColumn(), DAY + 3_723, 10, "1970-01-02 01:02:03"),
        (DateColumn(), DAY, 0, "1970-01-02"),
        (DateColumn(zone="+0900"), DAY, DAY, "1970-01-02 09:00"),
        (TimeColumn(), 3_723, 600, "01:02"),
        (TimeColumn(), 3_723, 0, "01:02:03"),
        (DurationColumn(), 3.5 * DAY, 1, "3.5 days"),
        (DurationColumn(), -5_400, 1, "-90 min"),
        (DurationColumn(), 0.25, 1, "0.25 s"),
        (BooleanColumn(), 0.25, 1, "25%"),
        (DateColumn(), np.nan, 1, ""),
    ],
)
def test_a_float_is_formatted_as_its_column_is_written(column, number, spread, text):
    assert column.format(number, spread) == text
