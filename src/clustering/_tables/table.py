"""What reading a table gives."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from clustering._core.blocks import RowBlocks
from clustering._core.rows import Rows
from clustering._core.types import Floats, Ints
from clustering._tables import checks
from clustering._tables.checks import Survey
from clustering._tables.schema import Schema


@dataclass(frozen=True)
class Table:
    """The caller's X, as checked float columns: one for each of its own, then the made ones."""

    rows: RowBlocks
    schema: Schema
    # float32 if X is, and otherwise float64.
    dtype: np.dtype[Any]
    # The columns' names as the caller has them, if they have any.
    names: list[Any] | None
    # What learning the schema has left in doubt.
    note: str = ""
    # A power of two to divide the weights by.
    weight_unit: float = 1.0
    first_survey: Survey | None = None
    # The rows of units and of totals, whose weight is 0.
    left_out: tuple[int, ...] = ()

    @cached_property
    def survey(self) -> Survey:
        """The size of the values."""
        return self.first_survey or self.rows.sweep(Survey.of)

    @cached_property
    def unit(self) -> float:
        """A power of two to divide the values by, so that their squares stay in range."""
        return checks.distance_unit(self.rows, self.survey)

    def gap_shares(self) -> Floats:
        """For each column, the share of gaps among the rows that have weight."""
        if not self.survey.has_gaps:
            return np.zeros(self.rows.n_columns)
        n_rows, *n_gaps = self.rows.sweep(_count_rows_and_gaps)
        return np.array(n_gaps) / n_rows


def _count_rows_and_gaps(block: Rows) -> Ints:
    has_weight = block.weights_of() > 0
    return np.r_[has_weight.sum(), np.isnan(block.X).sum(axis=0, where=has_weight[:, None])]
