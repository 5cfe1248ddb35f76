"""The rows that a spreadsheet puts around its data: units above, and totals below."""

import re
from dataclasses import replace

import numpy as np

from clustering._core.types import Floats
from clustering._tables.cells import TEXT
from clustering._tables.census import END_ROWS, Census
from clustering._tables.encode import encode
from clustering._tables.schema import Kind, Schema

# A total may differ from the sum by this share: for rounding, and if the sum is from a sample.
ROUNDING, SAMPLING = 1e-3, 0.25
# Fewer terms could add up to the last one by chance.
MIN_TERMS = 8
TOTAL = re.compile(r"(grand )?(total|sum)s?:?", re.IGNORECASE)


def may_have_units(census: Census, schema: Schema) -> bool:
    """Whether some column that was parsed has a word in its first row, and nowhere else."""
    parsed = {j: column for j, column in schema.special.items() if column.is_parsed}
    return any(_lone_text(census, j, 0) in column.gap_words for j, column in parsed.items())


def find_margins(census: Census, schema: Schema) -> tuple[list[int], list[int]]:
    """Where the sample has the row of units, and the row of totals, that a schema expects.

    Each list has one row, or none.
    """
    # A spreadsheet adds up the codes for a gap too.
    coded = {j: c for j, c in schema.special.items() if c.kind == Kind.NUMBER and c.missing_codes}
    as_typed = schema.with_columns({j: replace(c, missing_codes=()) for j, c in coded.items()})
    sample = encode(census.sample, as_typed, warns=False)

    measures = schema.positions(Kind.NUMBER, Kind.BOOLEAN, Kind.DATE, Kind.TIME)
    units = [0] if schema.has_units_row and np.isnan(sample[0, measures]).all() else []
    amounts = sample[:, schema.positions(Kind.NUMBER)] if schema.readings else sample
    return units, _totals(amounts, census) if schema.has_totals_row else []


def _totals(amounts: Floats, census: Census) -> list[int]:
    """The last row that has numbers, if it says that it has totals or if it has one."""
    filled = [row for row in range(len(amounts))[-END_ROWS:] if not np.isnan(amounts[row]).all()]
    if not filled:
        return []
    last = filled[-1]
    texts = [j for j in census.sample.arrivals if census.sample.kind(j) == TEXT]
    says_so = last >= MIN_TERMS and any(TOTAL.fullmatch(_lone_text(census, j, last)) for j in texts)
    return [last] if says_so or _has_a_sum(amounts[last], amounts[:last], census.rows[last]) else []


def _has_a_sum(row: Floats, above: Floats, n_above: int) -> bool:
    """Whether any of a row's numbers is the sum of the `n_above`, of which `above` is a sample."""
    stands_out = np.abs(row) / 2 > np.fmax.reduce(np.abs(above), axis=0, initial=0)
    terms = np.nan_to_num(above[:, stands_out])
    with np.errstate(over="ignore", invalid="ignore"):
        sums = terms.sum(axis=0, dtype=float) * (n_above / max(len(above), 1))
        errors = np.abs(sums / row[stands_out] - 1)
    is_sum = errors <= (ROUNDING if n_above == len(above) else SAMPLING)
    return bool((is_sum & (np.count_nonzero(terms, axis=0) >= MIN_TERMS)).any())


def _lone_text(census: Census, position: int, row: int) -> str:
    """A cell of the sample as text, if no other row has its value; otherwise empty."""
    labels = census.sample.labels(position)
    return str(labels.at(row)) if labels.counts()[labels.at(row)] == 1 else ""
