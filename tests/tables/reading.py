"""What the tests of `_tables` share."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from clustering._tables.read import Reader

MIXED = Reader("IHSK", takes_mixed=True)


def on_dask(frame):
    import dask
    import dask.dataframe as dd

    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_pandas(frame, 3)


LIBRARIES = {
    "pandas": pd.DataFrame,
    "polars": pl.from_pandas,
    "arrow": pa.Table.from_pandas,
    "dask": on_dask,
}
each_library = pytest.mark.parametrize("wrap", LIBRARIES.values(), ids=LIBRARIES)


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
GENRES = ["jazz", "soul", "rock", "punk", "folk", "ska"]
LISTS = pd.Series([RNG.choice(GENRES, RNG.integers(4), replace=False).tolist() for _ in range(N)])


def through_csv(frame, **settings):
    return pd.read_csv(io.StringIO(frame.to_csv(**{"index": False} | settings)))


def alone(values):
    """A table of one column, x."""
    return pd.DataFrame({"x": values})


def encoded(table):
    return np.concatenate(table.rows.map_reduce(lambda block: [block.read()]))


def weights(table):
    return np.concatenate(table.rows.map_reduce(lambda block: [block.weights_of()]))


def floats(X, schema=None):
    """X as the algorithms see it."""
    return encoded(MIXED.read(X, schema=schema))


def kinds(X, reader=MIXED):
    schema = reader.read(X).schema
    return [schema.column(j).kind for j in range(schema.n_columns)]
