"""A few rows from the heart of each cluster, with nothing in them that names a row."""

import math
from typing import NamedTuple

import numpy as np

from clustering._core.types import Floats
from clustering._explain.formats import in_form
from clustering._explain.groups import Groups
from clustering._explain.profile.findings import MANY_LEVELS, Findings
from clustering._explain.profile.ranges import HIGH, LOW
from clustering._explain.profile.traits import IS_LEVEL, IS_TRUE, VALUE, Traits
from clustering._explain.profile.wording import level_of
from clustering._tables.schema import Kind

N_ROWS, N_COLUMNS = 3, 5
# They are chosen from about this many rows.
SAMPLED_ROWS = 5_000


class Cells(NamedTuple):
    """One column of a cluster's typical rows."""

    name: str
    texts: list[str]


def typical_rows(seen: Findings, groups: Groups, clusters: list[int]) -> dict[int, list[Cells]]:
    """For each of some clusters, its most central rows, in the columns that tell most of it."""
    if groups.is_words:
        return {cluster: [] for cluster in clusters}
    traits = seen.traits
    shown = _columns_to_show(seen, clusters, groups.rows.n_columns)
    columns = np.array(sorted(set().union(*shown.values())), np.intp)
    sample = groups.sample(columns, SAMPLED_ROWS)

    found = {}
    for cluster, own in shown.items():
        rows = sample.points[sample.codes == cluster]
        own_traits = traits[np.isin(traits.column, own) & traits.asking(VALUE, IS_TRUE, IS_LEVEL)]
        cells = rows[:, columns.searchsorted(own_traits.column)]
        central = rows[np.argsort(_distances(cells, own_traits, cluster), kind="stable")[:N_ROWS]]
        spreads = dict(zip(own_traits.column, own_traits.spread, strict=True))
        found[cluster] = [
            Cells(str(seen.names[j]), [_text(seen, j, x, spreads[j]) for x in values])
            for j, values in zip(own, central[:, columns.searchsorted(own)].T, strict=True)
            if len(central)
        ]
    return found


def rounded(seen: Findings, position: int, value: float) -> float:
    """A number to the digits that matter in its column, which are too few to look a row up by."""
    ranges = seen.ranges.of_clusters[..., position]
    half_widths = ranges[HIGH] / 2 - ranges[LOW] / 2
    if seen.column(position).kind != Kind.NUMBER or not (half_widths > 0).any():
        return value
    # Two digits of the narrowest typical range remain.
    return round(float(value), 1 - math.floor(math.log10(half_widths[half_widths > 0].min())))


def _columns_to_show(seen: Findings, clusters: list[int], n_columns: int) -> dict[int, list[int]]:
    """The columns that set each cluster apart beyond chance, and then those that set any apart."""
    strengths = np.where(seen.is_beyond_chance, seen.strengths, 0)
    greatest, columns = strengths.max(axis=0), seen.traits.column
    long = [j for j, column in seen.special.items() if len(column.levels) > MANY_LEVELS]
    allowed = np.flatnonzero((greatest > 0) & (columns < n_columns) & ~np.isin(columns, long))
    shown = {}
    for cluster in clusters:
        strongest_first = allowed[np.lexsort([-greatest[allowed], -strengths[cluster, allowed]])]
        shown[cluster] = list(dict.fromkeys(columns[strongest_first].tolist()))[:N_COLUMNS]
    return shown


def _distances(cells: Floats, traits: Traits, cluster: int) -> Floats:
    """How far each row is from the cluster's means. A gap counts as the whole table's mean."""
    return np.abs(traits.standardized(traits.measure(cells)) - traits.effects[cluster]).sum(axis=1)


def _text(seen: Findings, position: int, value: float, spread: float) -> str:
    column = seen.column(position)
    if np.isnan(value):
        return "–"
    if column.levels:
        return str(level_of(column, value))
    if column.kind == Kind.BOOLEAN:
        return "yes" if value else "no"
    value = rounded(seen, position, value)
    # Beyond three digits, as in a latitude, all that the rounding has left are needed.
    return in_form(value, column, spread, digits=12 if column.kind == Kind.NUMBER else 3)
