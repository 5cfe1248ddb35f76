"""A profile as one long table: a row for each cluster, and each value or level."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from clustering._core.types import Floats, Ints
from clustering._explain.labels import labels_or_names
from clustering._explain.profile.findings import Findings
from clustering._explain.profile.outcomes import intervals
from clustering._explain.profile.ranges import HIGH, LOW, MEDIAN
from clustering._explain.profile.traits import IS_LEVEL, IS_TRUE, VALUE
from clustering._explain.profile.wording import level_of
from clustering._tables.schema import Kind

TIMES = (Kind.DATE, Kind.TIME, Kind.DURATION)
TIMES_AND_RANKS = (*TIMES, Kind.ORDERED)


def long_table(findings: Findings, was_seen: bool) -> dict[str, Any]:
    """The columns of `Profile.to_frame`, with each cluster's greatest effects first."""
    traits, ranges = findings.traits, findings.ranges
    listed = np.flatnonzero(traits.asking(VALUE, IS_TRUE, IS_LEVEL))
    falling = np.argsort(-np.abs(traits.effects[:, listed]), axis=1, kind="stable")
    trait = listed[falling.ravel()]
    cluster = np.arange(len(findings.clusters)).repeat(len(listed))
    column = traits.column[trait]

    levels = np.full(len(traits), None)
    for each in np.flatnonzero(traits.asking(IS_LEVEL)).tolist():
        levels[each] = level_of(findings.column(traits.column[each]), traits.level[each])
    low, high = np.full((2, *traits.means.shape), np.nan) if was_seen else intervals(findings)
    as_mean = partial(_in_own_form, findings, column, TIMES)
    as_value = partial(_in_own_form, findings, column, TIMES_AND_RANKS)
    return {
        "cluster": labels_or_names(findings.clusters, findings.cluster_names)[cluster],
        "size": findings.sizes[cluster],
        "share": findings.shares[cluster],
        "column": np.fromiter(findings.names, object)[column],
        "mean": as_mean(traits.means[cluster, trait]),
        "overall": as_mean(traits.overall[trait]),
        "effect": traits.effects[cluster, trait],
        "level": levels[trait],
        "median": as_value(ranges.of_clusters[MEDIAN, cluster, column]),
        "overall_median": as_value(ranges.overall[MEDIAN, column]),
        "missing": findings.missing[cluster, column],
        "overall_missing": (findings.shares @ findings.missing)[column],
        "typical_low": as_value(ranges.of_clusters[LOW, cluster, column]),
        "typical_high": as_value(ranges.of_clusters[HIGH, cluster, column]),
        "seen": np.full(len(trait), was_seen),
        "interval_low": as_mean(low[cluster, trait]),
        "interval_high": as_mean(high[cluster, trait]),
    }


def _in_own_form(findings: Findings, columns: Ints, kinds: Sequence[str], values: Floats) -> Any:
    """The values as they are; or as objects, if some are of columns of these kinds."""
    special = [j for j, column in findings.special.items() if column.kind in kinds]
    if not special:
        return values
    objects = values.astype(object)
    for row in np.flatnonzero(np.isin(columns, special)):
        objects[row] = findings.column(columns[row]).value(values[row])
    return objects
