"""Columns that say again what another says. They depend perfectly, which is no sign of clusters."""

import numpy as np

from clustering._algorithms.ihsk.screening.columns import Columns
from clustering._algorithms.ihsk.screening.dependence import Dependence
from clustering._core.types import Floats, Ints

# A column is compared with this many of the columns that it depends on most.
CANDIDATES = 3
# The share of a column's rows that the column kept in its place must know.
MIN_COVERAGE = 0.5
# Past this share of the highest squared correlation that their ties allow, ranks are in one order.
SAME_ORDER = 0.998
# A lookup may make this share of the errors that guessing the most common value makes.
LOOKUP_ERRORS = 0.02


def restated(columns: Columns, dependence: Dependence) -> Ints:
    """For each column, the one that it is a function of, or else itself.

    Of two such columns the finer is kept: the city and not its region, the age and not its band.
    If they are equally fine, a name is better than a code, and a hump than a long tail.
    """
    original = np.arange(len(columns.values))
    is_kept = np.zeros(len(original), bool)
    best_first = np.lexsort((-columns.flatness, ~columns.is_nominal, -columns.n_distinct))
    for column in best_first:
        sources = np.flatnonzero(dependence.links[column] & is_kept)
        strongest_first = np.argsort(-dependence.strength[column, sources], kind="stable")
        for source in sources[strongest_first[:CANDIDATES]]:
            if _is_function_of(columns, column, source):
                original[column] = source
                break
        is_kept[column] = original[column] == column
    return original


def _is_function_of(columns: Columns, column: int, source: int) -> bool:
    """Whether the source tells the column's value, in the rows that have both."""
    is_known = columns.shares[column] > 0
    shared = is_known & (columns.shares[source] > 0)
    if shared.sum() < MIN_COVERAGE * is_known.sum():
        return False
    values, keys = columns.codes[column, shared], columns.codes[source, shared]
    if _is_lookup(values, keys):
        return True
    return not columns.is_nominal[source] and _is_in_order(values, keys, columns.is_nominal[column])


def _is_lookup(values: Ints, keys: Ints) -> bool:
    """Whether rows with the same key have the same value: Goodman and Kruskal's λ is near 1."""
    is_repeated = np.bincount(keys)[keys] > 1
    if is_repeated.mean() < MIN_COVERAGE:  # Keys that occur once would tell anything.
        return False
    values, keys = values[is_repeated], keys[is_repeated]
    n_values = int(values.max()) + 1
    pairs, counts = np.unique(keys.astype(np.int64) * n_values + values, return_counts=True)
    most_common = np.zeros(keys.max() + 1, int)
    np.maximum.at(most_common, pairs // n_values, counts)
    errors = len(values) - most_common.sum()
    errors_without_key = len(values) - np.bincount(values).max()
    return bool(errors < LOOKUP_ERRORS * errors_without_key)


def _is_in_order(values: Ints, keys: Ints, is_nominal: bool) -> bool:
    """Whether the values only rise or only fall with the keys, as a logarithm or bands do."""
    key_ranks = _centered_ranks(keys)
    if is_nominal:  # Bands with names are put in the order of their keys.
        mean_keys = np.bincount(values, key_ranks) / np.maximum(np.bincount(values), 1)
        values = mean_keys.argsort().argsort()[values]
    value_ranks = _centered_ranks(values)
    # In perfect order, a value's rank is the mean rank of its keys, and this slope is ±1.
    slope = value_ranks @ key_ranks / max(np.square(value_ranks).sum(), 1)
    return bool(slope**2 > SAME_ORDER)


def _centered_ranks(codes: Ints) -> Floats:
    """The ranks of small whole numbers about their mean. Equal numbers share a rank."""
    counts = np.bincount(codes)
    return (counts.cumsum() - counts / 2 - len(codes) / 2)[codes]
