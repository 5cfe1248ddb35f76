"""Files as people save them: the clean table's values, or words that name the column and cure."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from clustering._tables.read import Reader
from tests.tables.reading import MIXED, each_library, floats, kinds

RNG, N = np.random.default_rng(0), 300
CLEAN = pd.DataFrame(
    {
        "spend": RNG.lognormal(7, 1, N).round(2),
        "visits": RNG.integers(30, size=N),
        "plan": RNG.choice(["Basic", "Plus", "Team"], N),
        "paid": RNG.random(N) < 0.5,
    }
)
DAYS = pd.Series(pd.Timestamp("2020-01-01") + pd.to_timedelta(RNG.integers(900, size=N), "D"))


def through_csv(frame, **settings):
    return pd.read_csv(io.StringIO(frame.to_csv(**{"index": False} | settings)))


@each_library
def test_a_clean_table_gets_no_note(wrap):
    assert MIXED.read(wrap(through_csv(CLEAN))).note == ""


@each_library
def test_ids_free_text_and_empty_columns_are_set_aside_in_one_note(wrap):
    extra = {
        "row": range(N),
        "account": RNG.choice(2 * N, N, replace=False) + 10_000,
        "email": [f"user{i}@example.org" for i in range(N)],
        "blank": np.nan,
    }
    frame = wrap(CLEAN.assign(**extra))
    assert kinds(frame) == ["number", "number", "category", "boolean"] + ["set aside"] * 4
    assert MIXED.read(frame).note.startswith(
        "Set aside 4 columns: 'row' (an ID or a row counter), 'account' (an ID or a row counter), "
        "'email' (an ID or free text), 'blank' (empty)."
    )
    assert_array_equal(floats(frame), np.c_[floats(CLEAN), np.full((N, 4), np.nan)])


def test_misread_numbers_and_labels_with_no_frequent_level_are_set_aside_by_name():
    rows = np.arange(6000)
    frame = pd.DataFrame({"x": rows % 7, "fee": [f"${i % 20}" for i in rows]})
    frame["user"] = [f"user{i // 3}" for i in rows]
    assert "'fee' (numbers as text), 'user' (no level is frequent)" in MIXED.read(frame).note


def test_whole_numbers_that_could_be_measurements_are_kept():
    cents = RNG.choice(10**7, N, replace=False)
    assert kinds(CLEAN.assign(cents=cents))[-1] == "number"
    assert kinds(np.c_[np.arange(8), RNG.random(8)]) == ["number", "number"]
    assert kinds(np.arange(N)[:, None]) == ["number"]


def test_a_named_category_is_never_set_aside_or_doubted():
    frame = CLEAN.assign(zip=[f"{i:05}" for i in range(N)])
    table = Reader("IHSK", takes_mixed=True, categorical_features=["zip"]).read(frame)
    assert (table.schema.column(4).kind, table.note) == ("category", "")


def test_a_saved_index_a_last_separator_and_empty_rows_leave_the_other_values_alone():
    lines = [f"{line}," for line in CLEAN.to_csv().splitlines()] + [",,,,,"] * 3
    frame = pd.read_csv(io.StringIO("\n".join(lines)))
    assert "'Unnamed: 0' (an ID or a row counter), 'Unnamed: 5' (empty)" in MIXED.read(frame).note
    assert_array_equal(floats(frame)[:, 1:5], np.r_[floats(CLEAN), np.full((3, 4), np.nan)])


MISREAD = {
    "question mark": ("visits", CLEAN.visits.astype(str).mask(CLEAN.paid, "?"), "Numbers.*'\\?'"),
    "n/a": ("spend", CLEAN.spend.astype(str).mask(CLEAN.index == 7, "n/a "), "Numbers.*'n/a'"),
    "decimal comma": ("spend", CLEAN.spend.astype(str).str.replace(".", ","), "Numbers.*decimal"),
    "dollars": ("spend", CLEAN.spend.map("${:,.0f}".format), r"Numbers.*'\$.*to_numeric"),
    "percent": ("visits", CLEAN.visits.map("{}%".format), "Numbers.*%"),
    "units": ("spend", CLEAN.spend.map("{} kg".format), "Numbers.*kg"),
    "iso": ("joined", DAYS.astype(str), "Dates.*to_datetime"),
    "slashes": ("joined", DAYS.dt.strftime("%d/%m/%Y %H:%M"), "Dates"),
    "dots": ("joined", DAYS.dt.strftime("%d.%m.%Y"), "Dates"),
    "words": ("joined", DAYS.dt.strftime("%b %d, %Y"), "Dates"),
    "few dates": ("joined", DAYS.dt.strftime("%Y-01-01"), "Dates"),
    "case": ("plan", CLEAN.plan.mask(CLEAN.index == 7, "PLUS"), "case.*'Plus' and 'PLUS'.*lower"),
    "placeholder": ("plan", CLEAN.plan.mask(CLEAN.paid, "?"), "missing.*na_values"),
}


@pytest.mark.parametrize("name", MISREAD)
def test_a_misread_column_is_named_with_its_cure(name):
    column, values, words = MISREAD[name]
    note = MIXED.read(through_csv(CLEAN.assign(**{column: values}))).note
    last_line = pd.Series([note.splitlines()[-1]])
    assert last_line.str.contains(words).all()
    assert f"'{column}' (such as" in last_line[0]


@pytest.mark.parametrize("settings", [{"sep": ";"}, {"sep": "\t"}, {"sep": ";", "decimal": ","}])
def test_a_wrong_separator_is_refused(settings):
    frame = through_csv(CLEAN, **settings)
    for reader in MIXED, Reader("KMeans"):
        with pytest.raises(ValueError, match="whole lines") as caught:
            reader.read(frame)
        assert f"sep={settings['sep']!r}" in str(caught.value)


@each_library
def test_later_tables_may_change_their_types_and_levels(wrap):
    schema = MIXED.read(CLEAN).schema
    code = schema.column(2).levels.index("Plus")
    later = pd.DataFrame(
        {
            "spend": pd.Series([None] * 3, dtype=object),
            "visits": [1, np.nan, 3],
            "plan": pd.Categorical([" Plus", "Gold", None], ["Gold", " Plus"]),
            "paid": [1.0, 0, np.nan],
        }
    )
    expected = [[np.nan, 1, code, 1], [np.nan, np.nan, -1, 0], [np.nan, 3, np.nan, np.nan]]
    assert_array_equal(floats(wrap(later), schema), expected)
    assert np.isnan(floats(wrap(later.assign(plan=np.nan)), schema)[:, 2]).all()


def test_codes_match_whether_a_file_gave_them_as_text_integers_or_floats():
    schema = MIXED.read(pd.DataFrame({"x": ["7", "7", "5", "other"]})).schema
    for later in ["5", "7"], [5, 7], [5.0, 7.0]:
        assert floats(pd.DataFrame({"x": later}), schema).ravel().tolist() == [1, 0]


@pytest.mark.parametrize(
    ("column", "values", "words"),
    [
        ("spend", "1,5", "'spend' held number values at fit, but now holds text.*'1,5'"),
        ("spend", DAYS, "'spend' held number values at fit, but now holds date"),
        ("joined", "2020-01-01", "'joined' held date values at fit, but now holds text"),
        ("joined", 2020, "'joined' held date values at fit, but now holds number"),
        ("plan", 1, "'plan' held text values at fit, but now holds number"),
    ],
)
def test_a_column_that_changed_its_kind_is_refused(column, values, words):
    frame = CLEAN.assign(joined=DAYS)
    with pytest.raises(ValueError, match=words):
        floats(frame.assign(**{column: values}), MIXED.read(frame).schema)


def test_a_later_level_in_another_case_gets_a_warning():
    with pytest.warns(UserWarning, match="'plan' has the level 'plus'.*'Plus'") as caught:
        floats(CLEAN.assign(plan="plus"), MIXED.read(CLEAN).schema)
    assert caught[0].filename.endswith("reading.py")


def test_infinity_is_refused_beside_gaps():
    with pytest.raises(ValueError, match=r"infinity in 1 column: 'spend' \(1 row\)"):
        MIXED.read(CLEAN.assign(spend=[np.inf, np.nan, *CLEAN.spend[2:]]))
