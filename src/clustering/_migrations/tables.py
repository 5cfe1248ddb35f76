"""Older formats of schemas and their columns."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from clustering._core.model import TAG
from clustering._formatting import counted
from clustering._tables.schema import ColumnOverview

# A category with this many levels may have had any number of rows in the rarer ones.
MAX_LEVELS_IN_2 = 128


def schema_2_to_3(plain: dict[str, Any]) -> None:
    """In format 2 no word meant "missing". The defaults of the other new fields read as it did."""
    schema = plain.get("_schema")
    if schema is None:
        return
    special = {
        position: column | {"unseen_share": float(len(column["levels"]) == MAX_LEVELS_IN_2)}
        for position, column in schema["special"].items()
    }
    plain["_schema"] = schema | {"gap_words": (), "special": special}
    if "support_" not in plain:
        return
    # Format 2 kept neither the shares of missing values nor which columns are redundant.
    selected = dict.fromkeys(np.flatnonzero(plain["support_"]).tolist(), "selected")
    kinds = {j: column["kind"] for j, column in special.items()}
    n_levels = {j: len(column["levels"]) for j, column in special.items()}
    plain["_overview"] = {
        TAG: "overview",
        "names": schema["names"],
        "gap_shares": np.full(schema["n_columns"], np.nan),
        "kinds": kinds,
        "uses": selected | {j: kind for j, kind in kinds.items() if kind == "set aside"},
        "remarks": {j: counted(n, "level") if n else "" for j, n in n_levels.items()},
        "notes": (),
    }


_SCALAR = ("is_parsed", "missing_codes", "ignores_strays")
_LEVELS = ("levels", "ignores_case", "spellings", "unseen_share")
# Format 3 had one class with the fields of every kind of column. These are each kind's own.
COLUMN_FIELDS_IN_4 = {
    "set_aside": ("reason",),
    "number": (*_SCALAR, "decimal", "unit"),
    "boolean": _SCALAR,
    "duration": _SCALAR,
    "date": (*_SCALAR, "date_format", "zone"),
    "time": (*_SCALAR, "date_format", "cut"),
    "ordered": _LEVELS,
    "category": (*_LEVELS, "is_redacted"),
    "dummy_category": ("levels", "sources"),
    "tag": ("sources", "tag"),
}


def _column_3_to_4(column: dict[str, Any]) -> dict[str, Any]:
    kind = column["kind"].replace(" ", "_")
    if column.get("sources"):
        kind = "tag" if kind == "boolean" else "dummy_category"
    own = ("name", "na_values", *COLUMN_FIELDS_IN_4[kind])
    return {TAG: f"column.{kind}"} | {name: column[name] for name in own if name in column}


RENAMED_IN_4 = {
    "column": {"gap_words": "na_values", "is_forgotten": "is_redacted"},
    "schema": {"gap_words": "na_values", "made": "derived"},
    "overview": {"gap_shares": "missing_shares"},
}
RESHAPED_IN_4: dict[str, Callable[[dict[str, Any]], dict[str, Any]]] = {"column": _column_3_to_4}


class Overview(ColumnOverview):
    """Release 2.0 pickled an `IHSK.columns_` on its own under this name, in a module that is gone.

    This module answers to that one's name, and the object becomes a `ColumnOverview` as it loads.
    """

    def __setstate__(self, state: dict[str, Any]) -> None:
        new_names = RENAMED_IN_4["overview"]
        vars(self).update({new_names.get(name, name): value for name, value in state.items()})
        object.__setattr__(self, "__class__", ColumnOverview)


sys.modules["clustering._tables.overview"] = sys.modules[__name__]
