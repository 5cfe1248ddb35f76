"""From format 2 to format 3, for any estimator's schema."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from clustering._core.model import from_plain, to_plain
from clustering._tables.schema import Overview

# A category with this many levels may have had any number of rows in the rarer ones.
MAX_LEVELS_IN_2 = 128


def schema_2_to_3(plain: dict[str, Any]) -> None:
    """In format 2 no word was a gap. The defaults of the other new fields read as it did."""
    schema = plain.get("_schema")
    if schema is None:
        return
    special = {
        position: column | {"unseen_share": float(len(column["levels"]) == MAX_LEVELS_IN_2)}
        for position, column in schema["special"].items()
    }
    plain["_schema"] = schema | {"gap_words": (), "special": special}
    if "support_" in plain:
        plain["_overview"] = to_plain(_overview(from_plain(plain["_schema"]), plain["support_"]))


def _overview(schema: Any, support: Any) -> Overview:
    """Format 2 kept neither the gaps nor which columns restate others."""
    n = schema.n_columns
    return Overview.of(schema, support, restates=np.arange(n), gap_shares=np.full(n, np.nan))


RENAMED_IN_4: dict[str, dict[str, str]] = {}
RESHAPED_IN_4: dict[str, Callable[[dict[str, Any]], dict[str, Any]]] = {}
