"""Every kind of column in every container, each telling the same three groups apart."""

import atexit
import datetime as dt
import tempfile
from decimal import Decimal
from typing import Any, NamedTuple

import dask.array as da
import dask.dataframe as dd
import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import xarray

N_ROWS = 150
RNG = np.random.default_rng(0)
GROUPS = RNG.integers(3, size=N_ROWS)
NUMBERS = {name: 30 * GROUPS + RNG.normal(size=N_ROWS) for name in ("a", "b")}
# Whole numbers in three bands, one for each group.
AMOUNTS = (40 * GROUPS + RNG.integers(1, 9, size=N_ROWS)).tolist()
# Only the first partition has missing values, so that types differ between partitions.
IS_MISSING = (np.arange(N_ROWS) < 40) & (np.arange(N_ROWS) % 5 == 1)
NOON = dt.datetime(2021, 3, 1, 12)


class Column(NamedTuple):
    """The values, as Arrow or pandas holds them, and the kind that they are read as."""

    values: Any
    kind: str


def arrow(values, arrow_type, kind, complete=False):
    values = [None if IS_MISSING[row] and not complete else x for row, x in enumerate(values)]
    return Column(pa.array(values, arrow_type), kind)


def pandas(values, dtype, kind):
    return Column(pd.Series(values, dtype=dtype).mask(IS_MISSING), kind)


def by_group(*values):
    return [values[group] for group in GROUPS]


WORDS = by_group("kiosk", "market", "mall")
FLAGS = by_group(True, False, False)
MOMENTS = [NOON + dt.timedelta(days=amount) for amount in AMOUNTS]
COLUMNS = {
    "float32": arrow(map(float, AMOUNTS), pa.float32(), "number", complete=True),
    "float16": Column(pa.array(np.array(AMOUNTS, np.float16)), "number"),
    "uint8": arrow(AMOUNTS, pa.uint8(), "number", complete=True),
    "decimal": arrow(
        (Decimal(x) / 4 for x in AMOUNTS), pa.decimal128(9, 2), "number", complete=True
    ),
    "boolean": arrow(FLAGS, pa.bool_(), "boolean", complete=True),
    "sparse": Column(pd.Series(AMOUNTS, dtype=pd.SparseDtype(float, 0)), "number"),
    "integer with nulls": arrow(AMOUNTS, pa.int64(), "number"),
    "nullable integer": pandas(AMOUNTS, "Int16", "number"),
    "boolean with nulls": arrow(FLAGS, pa.bool_(), "boolean"),
    "nullable boolean": pandas(FLAGS, "boolean", "boolean"),
    "price as text": arrow((f"${amount}.50" for amount in AMOUNTS), pa.string(), "number"),
    "text": arrow(WORDS, pa.string(), "category"),
    "large text": arrow(WORDS, pa.large_string(), "category"),
    "text view": arrow(WORDS, pa.string_view(), "category"),
    "bytes": arrow(map(str.encode, WORDS), pa.binary(), "category"),
    "bytes view": arrow(map(str.encode, WORDS), pa.binary_view(), "category"),
    "run ends": arrow(WORDS, pa.run_end_encoded(pa.int32(), pa.string()), "category"),
    "category": pandas(WORDS, "category", "category"),
    "ordered": pandas(WORDS, pd.CategoricalDtype(["kiosk", "market", "mall"], True), "ordered"),
    "interval": pandas(pd.cut(AMOUNTS, 3), None, "ordered"),
    "date": arrow((moment.date() for moment in MOMENTS), pa.date32(), "date"),
    "timestamp": arrow(MOMENTS, pa.timestamp("us"), "date"),
    "zoned timestamp": arrow(MOMENTS, pa.timestamp("ms", "Asia/Tokyo"), "date"),
    "period": pandas(pd.PeriodIndex(MOMENTS, freq="D"), None, "date"),
    "time": arrow((dt.time(6 + x // 20, x % 20) for x in AMOUNTS), pa.time64("us"), "time"),
    "duration": arrow((dt.timedelta(hours=x) for x in AMOUNTS), pa.duration("us"), "duration"),
    "tags": arrow(by_group(["x"], ["x", "y"], ["z"]), pa.list_(pa.string()), "tags"),
    "record": arrow(({"x": x} for x in AMOUNTS), pa.struct({"x": pa.int8()}), "set aside"),
    "empty": Column(pa.nulls(N_ROWS), "set aside"),
}

# What an estimator of numbers alone takes.
COMPLETE_NUMBERS = ["float32", "float16", "uint8", "decimal", "boolean", "sparse"]


def as_arrow(names):
    """The two numbers and these columns, in two chunks."""
    table = pa.table(NUMBERS | {name: COLUMNS[name].values for name in names})
    return pa.concat_tables([table[:50], table[50:]])


def as_pandas(names):
    """Under an index that falls and repeats."""
    columns = {name: COLUMNS[name].values for name in names}
    series = {name: v if isinstance(v, pd.Series) else v.to_pandas() for name, v in columns.items()}
    return pd.DataFrame(NUMBERS | series).set_axis(-np.arange(N_ROWS) // 2)


def as_dask(names):
    return dd.from_pandas(as_pandas(names).reset_index(drop=True), 3)


FOLDER = tempfile.TemporaryDirectory()
atexit.register(FOLDER.cleanup)


def as_parquet(names):
    """Files that Arrow wrote, so that pandas left no note of its types."""
    folder, table = tempfile.mkdtemp(dir=FOLDER.name), as_arrow(names)
    pq.write_table(table[:50], f"{folder}/0.parquet")
    pq.write_table(table[50:], f"{folder}/1.parquet")
    return dd.read_parquet(folder)


def as_objects(names):
    return as_pandas(names).astype(object).to_numpy()


def on_arrow(names):
    """Not by `to_pandas`, which under pandas 2 garbles a slice of run ends."""
    table = as_arrow(names)
    columns = map(pd.arrays.ArrowExtensionArray, table.columns)
    return pd.DataFrame(dict(zip(table.column_names, columns, strict=True)))


def as_batch(names):
    return as_arrow(names).combine_chunks().to_batches()[0]


def as_xarray(names):
    return xarray.DataArray(as_pandas(names).astype(object))


class Container(NamedTuple):
    """How to make a table of some columns, and what its library does to them."""

    make: Any
    # The columns that it cannot hold.
    lacks: set[str]
    # The kinds of those whose type it loses.
    changes: dict[str, str]
    has_names: bool = True

    def names(self):
        return [name for name in COLUMNS if name not in self.lacks]

    def kind(self, name):
        return self.changes.get(name, COLUMNS[name].kind)


IN_ARROW = {"period": "number"}
IN_OBJECTS = {"ordered": "category", "interval": "category"}
CONTAINERS = {
    "pandas": Container(as_pandas, set(), {}),
    "pandas on Arrow": Container(on_arrow, {"sparse"}, IN_ARROW),
    "polars": Container(
        lambda names: pl.from_arrow(as_arrow(names)),
        {"sparse", "run ends", "interval", "period"},
        {"ordered": "category"},
    ),
    "Arrow": Container(as_arrow, {"sparse"}, IN_ARROW),
    "RecordBatch": Container(as_batch, {"sparse"}, IN_ARROW),
    "narwhals": Container(lambda names: nw.from_native(as_pandas(names)), set(), {}),
    "Dask": Container(as_dask, set(), {"tags": "category", "record": "category"}),
    "Dask on Parquet": Container(as_parquet, {"sparse", "run ends", "interval"}, {}),
    "xarray": Container(as_xarray, {"record"}, IN_OBJECTS),
    "objects": Container(as_objects, {"record"}, IN_OBJECTS, False),
    "lists": Container(
        lambda names: as_objects(names).tolist(), {"record", "tags"}, IN_OBJECTS, False
    ),
    "Dask array": Container(
        lambda names: da.from_array(as_objects(names), (50, -1)), {"record"}, IN_OBJECTS, False
    ),
}
