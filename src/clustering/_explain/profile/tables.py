"""A profile as a table: a short one to print, and a long one with everything."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from clustering._core.types import Floats, Ints
from clustering._explain.labels import names_of
from clustering._explain.profile.findings import Findings
from clustering._explain.profile.medians import Medians
from clustering._explain.profile.traits import IS_LEVEL, IS_MISSING, VALUE
from clustering._printing.numbers import percent
from clustering._printing.printout import MAX_LISTED_CLUSTERS, Printout
from clustering._printing.text import shortened
from clustering._tables.messages import listed
from clustering._tables.schema import Kind

MAX_NAME_LENGTH = 40
TIMES = (Kind.DATE, Kind.TIME, Kind.DURATION)
TIMES_AND_RANKS = (*TIMES, Kind.ORDERED)


def printout(findings: Findings, medians: Medians, top: int) -> Printout:
    """Up to `top` lines for each cluster. Medians and gaps are printed where they add something."""
    lines = []
    for cluster in range(min(len(findings.clusters), MAX_LISTED_CLUSTERS)):
        lead = _cluster_cells(findings, cluster)
        for trait in findings.worth_telling(cluster)[:top]:
            lines.append(lead | _trait_cells(findings, medians, cluster, trait))
            lead = dict.fromkeys(lead, "")

    headings = ["cluster", "size", "share", "column", "mean", "overall", "effect"]
    notes = ["effect: mean less overall, in standard deviations"]
    if any(line["median"] not in ("", line["mean"]) for line in lines):
        headings += ["median", "overall median"]
        if medians.is_sampled:
            notes.append("medians are from a sample of the rows")
    if any(line["missing"] for line in lines):
        headings.append("missing")
    notes += _notes_on_omissions(findings)
    cells = [[line[heading] for heading in headings] for line in lines]
    titles = [heading.removesuffix(" median") for heading in headings]
    return Printout(titles, cells, notes, words={"column"})


def long_table(findings: Findings, medians: Medians, is_detailed: bool) -> dict[str, Any]:
    """The columns of `Profile.to_frame`: a row for each cluster, and each value or level."""
    traits, sizes = findings.traits, findings.sizes
    listed_traits = np.flatnonzero(traits.asking(VALUE, IS_LEVEL))
    falling = np.argsort(-np.abs(traits.effects[:, listed_traits]), axis=1, kind="stable")
    trait = listed_traits[falling.ravel()]
    cluster = np.arange(len(sizes)).repeat(len(listed_traits))
    column = traits.column[trait]

    levels = np.full(len(traits), None)
    for each in np.flatnonzero(traits.asking(IS_LEVEL)).tolist():
        levels[each] = findings.level(each)
    shares = sizes / sizes.sum()
    in_own_form = partial(_in_own_form, findings, column)
    table = {
        "cluster": findings.clusters[cluster],
        "size": sizes[cluster],
        "share": shares[cluster],
        "column": [findings.names[j] for j in column],
        "mean": in_own_form(traits.means[cluster, trait], TIMES),
        "overall": in_own_form(traits.overall[trait], TIMES),
        "effect": traits.effects[cluster, trait],
    }
    if not is_detailed:
        return table
    return table | {
        "level": levels[trait],
        "median": in_own_form(medians.of_clusters[cluster, column], TIMES_AND_RANKS),
        "overall_median": in_own_form(medians.overall[column], TIMES_AND_RANKS),
        "missing": findings.missing[cluster, column],
        "overall_missing": (shares @ findings.missing)[column],
    }


def _cluster_cells(findings: Findings, cluster: int) -> dict[str, str]:
    size = findings.sizes[cluster]
    return {
        "cluster": names_of(findings.clusters)[cluster],
        "size": f"{size:,}",
        "share": percent(size / findings.sizes.sum(), decimals=1),
    }


def _trait_cells(findings: Findings, medians: Medians, cluster: int, trait: int) -> dict[str, str]:
    traits = findings.traits
    position = traits.column[trait]
    column = findings.column(position)
    mean, overall = findings.worded(trait, [traits.means[cluster, trait], traits.overall[trait]])

    both_medians = [medians.of_clusters[cluster, position], medians.overall[position]]
    missing = findings.missing[cluster, position]
    median = overall_median = ""
    if traits.question[trait] == IS_MISSING:
        missing = 0  # The line's mean is that share.
    elif column.kind == Kind.ORDERED:
        median, overall_median = (_level_at(column.value(rank)) for rank in both_medians)
    elif column.kind not in (Kind.CATEGORY, Kind.BOOLEAN):
        median, overall_median = findings.worded(trait, both_medians)
    return {
        "column": findings.title(trait),
        "mean": mean,
        "overall": overall,
        "effect": f"{traits.effects[cluster, trait]:+.2f}",
        "median": median,
        "overall median": overall_median,
        "missing": percent(missing) if missing else "",
    }


def _level_at(level: Any) -> str:
    return "" if level is None else shortened(str(level), MAX_NAME_LENGTH)


def _notes_on_omissions(findings: Findings) -> list[str]:
    notes = []
    set_aside = [j for j, column in findings.special.items() if column.kind == Kind.SET_ASIDE]
    if set_aside:
        names = [shortened(str(findings.names[j]), MAX_NAME_LENGTH) for j in set_aside]
        notes.append(f"left out as IDs, free text or empty: {listed(names)}")
    n_hidden = len(findings.clusters) - MAX_LISTED_CLUSTERS
    if n_hidden > 0:
        notes.append(f"see to_frame() for {n_hidden:,} more clusters")
    return notes


def _in_own_form(findings: Findings, columns: Ints, values: Floats, kinds: Sequence[str]) -> Any:
    """The values as they are; or as objects, if some are of columns of these kinds."""
    special = [j for j, column in findings.special.items() if column.kind in kinds]
    if not special:
        return values
    objects = values.astype(object)
    for row in np.flatnonzero(np.isin(columns, special)):
        objects[row] = findings.column(columns[row]).value(values[row])
    return objects
