"""What the tests of `_tables` share."""

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from clustering._core.sampling import gather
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


def floats(X, schema=None):
    """X as the algorithms see it."""
    return gather(MIXED.read(X, schema=schema).rows)[0]


def kinds(X, reader=MIXED):
    schema = reader.read(X).schema
    return [schema.column(j).kind for j in range(schema.n_columns)]
