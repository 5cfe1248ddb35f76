"""A schema between input and encoded columns, redacted, in part, and from older pickles."""

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose, assert_array_equal

from clustering._migrations import from_pickle_state
from tests.tables.reading import CLEAN, GENRES, LISTS, MIXED, alone, each_library, encoded, floats


def test_results_go_back_to_the_input_columns():
    schema = MIXED.read(pd.get_dummies(CLEAN[["spend", "plan"]])).schema
    assert schema.to_input_columns(np.array([False] * 4 + [True])).tolist() == [
        False,
        True,
        True,
        True,
    ]
    assert_allclose(schema.to_input_columns(np.array([0.4, 9, 9, 9, 0.6])), [0.4, 0.2, 0.2, 0.2])
    assert schema.to_encoded_columns(np.array([1.0, 0, 2, 0])).tolist() == [1, 0, 2, 0, 2]


@each_library
def test_what_was_redacted_is_inferred_afresh(wrap):
    frame = wrap(CLEAN.assign(genres=LISTS))
    table = MIXED.read(frame)
    is_needed = np.arange(table.schema.n_encoded) == 7
    schema = table.schema.redacted(is_needed)
    kept = [word for word in [*GENRES, "Plus"] if word in repr(schema)]
    assert kept == [table.schema.column(7).tag]
    assert_array_equal(floats(frame, schema)[:, 7], encoded(table)[:, 7])
    assert_array_equal(encoded(MIXED.read(frame, schema=schema, new_levels=True)), encoded(table))


def test_stray_text_is_redacted_and_is_still_missing():
    frame = alone(CLEAN.spend.astype(str).mask(CLEAN.visits < 5, "ask ann@example.org"))
    schema = MIXED.read(frame).schema.redacted(np.array([False]))
    assert "ann@" not in repr(schema)
    assert_array_equal(floats(frame, schema), floats(frame))


def test_a_subset_of_a_schema_reads_only_what_it_needs():
    frame = pd.get_dummies(CLEAN).assign(genres=LISTS, fee=CLEAN.visits.map("${}".format))
    table = MIXED.read(frame)
    wanted = np.array([10, 7, 8])
    subset, needed, found_at = table.schema.subset(wanted)
    assert subset.names == ("plan_Basic", "plan_Plus", "plan_Team", "genres", "fee")
    X = floats(frame.iloc[:, needed], subset)
    assert_array_equal(X[:, found_at], encoded(table)[:, wanted])


def test_a_schema_of_format_2_reads_as_it_did():
    def column(kind, *levels):
        return {"record": "column", "kind": kind, "levels": levels, "name": None}

    special = {0: column("category", "red", "RED", "?"), 1: column("date")}
    special[2] = column("category", float(2**60))
    old = {"record": "schema", "n_columns": 4, "names": None, "is_mixed": True, "special": special}
    schema = from_pickle_state({"_schema": old, "_pickle_format": 2}, "IHSK")["_schema"]
    zoned = pd.to_datetime([0, 0, 0], utc=True)
    later = pd.DataFrame({"a": ["RED", "?", "n/a"], "b": zoned, "c": 2**60 + 1, "d": -999})
    expected = [[1, 0, 0, -999], [2, 0, 0, -999], [-1, 0, 0, -999]]
    assert_array_equal(floats(later, schema), expected)
