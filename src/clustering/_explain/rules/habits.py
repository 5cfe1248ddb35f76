"""What a column was like in the table that rules are made from."""

from dataclasses import dataclass

import numpy as np

from clustering._core.model import Record
from clustering._core.types import Floats
from clustering._explain.rules.round_values import round_values
from clustering._tables.schema import Column, Kind

# The typical value is the roundest between these quantiles.
MIDDLE = 0.45, 0.5, 0.55


@dataclass(frozen=True, eq=False)
class Habits(Record, tag="habits"):
    """A column's reading, and what the wording of rules and the way of gaps depend on."""

    column: Column
    has_gaps: bool
    # Whether it held nothing but 0 and 1.
    is_flag: bool
    # Near the median, or the most common level. A gap goes its way wherever no row had a gap.
    typical: float

    @classmethod
    def of(cls, values: Floats, column: Column, has_gaps: bool) -> "Habits":
        """From a sample of the column's floats."""
        known = values[~np.isnan(values)]
        is_flag = column.kind in (Kind.NUMBER, Kind.BOOLEAN) and np.isin(known, (0, 1)).all()
        return cls(column, has_gaps, bool(is_flag), _typical(known, column) if len(known) else 0.0)


def _typical(known: Floats, column: Column) -> float:
    if column.kind == Kind.CATEGORY:
        codes, counts = np.unique(known, return_counts=True)
        return float(codes[counts.argmax()])
    low, median, high = np.quantile(known, MIDDLE, method="lower").tolist()
    return float(next((x for x in round_values(median, column) if low <= x <= high), median))
