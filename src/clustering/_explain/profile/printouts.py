"""A profile as it prints: what sets each cluster apart, and how they differ in unseen columns."""

from typing import Any

import numpy as np

from clustering._explain.profile import outcomes
from clustering._explain.profile.findings import Findings
from clustering._explain.profile.ranges import MEDIAN
from clustering._explain.profile.traits import IS_MISSING, VALUE
from clustering._explain.profile.wording import is_narrow, span, title, typical_range, worded
from clustering._printing.numbers import percent
from clustering._printing.printout import MAX_LISTED_CLUSTERS, Printout, note_on_hidden_clusters
from clustering._printing.text import shortened
from clustering._tables.messages import listed
from clustering._tables.schema import Kind

MAX_NAME_LENGTH = 40
# Of the columns that the model never saw, this many means and shares are printed.
MAX_OUTCOMES = 12


def of_traits(findings: Findings, top: int) -> Printout:
    """Up to `top` lines for each cluster. Ranges, medians and gaps print where there are any."""
    clusters = range(min(len(findings.clusters), MAX_LISTED_CLUSTERS))
    told = [findings.worth_telling(cluster)[:top] for cluster in clusters]
    lines = []
    for cluster, traits in enumerate(told):
        lead = _cluster_cells(findings, cluster)
        for trait in traits:
            lines.append(lead | _trait_cells(findings, cluster, trait))
            lead = dict.fromkeys(lead, "")

    headings = ["cluster", "size", "share", "column", "mean", "overall", "effect"]
    notes = ["effect: mean less overall, in standard deviations"]
    if any(line["typical"] for line in lines):
        headings.append("typical")
        notes.append("typical: the range of the middle 80% of the cluster")
    if any(line["median"] not in ("", line["mean"]) for line in lines):
        headings += ["median", "overall median"]
    if any(line["missing"] for line in lines):
        headings.append("missing")
    if (findings.ranges.sampled < 1).any():
        notes.append("ranges and medians are from a sample of the rows")
    notes += _note_on_chance(findings, clusters)
    notes += note_on_restatements(findings, findings.traits.column[np.concatenate(told)])
    notes += _note_on_set_aside(findings) + note_on_hidden_clusters(len(findings.clusters))
    cells = [[line[heading] for heading in headings] for line in lines]
    titles = [heading.removesuffix(" median") for heading in headings]
    return Printout(titles, cells, notes, words={"column", "typical"})


def of_outcomes(unseen: Findings, top: int) -> Printout:
    """For each column that the model never saw, a line for each cluster."""
    traits = unseen.traits
    low, high = outcomes.intervals(unseen)
    told = outcomes.worth_telling(unseen, top)
    lines = []
    for trait in told[:MAX_OUTCOMES]:
        values = [traits.overall[trait], *traits.means[:MAX_LISTED_CLUSTERS, trait]]
        overall, *means = worded(unseen, trait, values)
        lead = [title(unseen, trait), overall]
        for cluster, mean in enumerate(means):
            interval = span(unseen, trait, low[cluster, trait], high[cluster, trait])
            lines.append([*lead, unseen.cluster_names[cluster], mean, interval])
            lead = ["", ""]

    interval = f"{outcomes.CONFIDENCE:.0%} interval"
    notes = _note_on_set_aside(unseen)
    if len(told) > MAX_OUTCOMES:
        notes.append(f"see to_frame() for {len(told) - MAX_OUTCOMES:,} more, which differ less")
    headings = ["column", "overall", "cluster", "mean", interval] if lines else []
    return Printout(headings, lines, notes, {"column", interval}, "not seen by the model")


def note_on_restatements(findings: Findings, told: Any) -> list[str]:
    """Name the columns that are not told, as one of these `told` columns says the same."""
    restates = findings.restates
    is_restated = np.isin(restates, restates[told])
    is_restated[told] = False
    is_restated[[j for column in findings.special.values() for j in column.sources]] = False
    teller_of = dict(zip(restates[told].tolist(), told, strict=True))
    pairs = [
        f"{_short(findings.names[j])} (as {_short(findings.names[teller_of[restates[j]]])})"
        for j in np.flatnonzero(is_restated)
    ]
    return [f"said once: {listed(pairs)}"] if pairs else []


def _cluster_cells(findings: Findings, cluster: int) -> dict[str, str]:
    return {
        "cluster": findings.cluster_names[cluster],
        "size": f"{findings.sizes[cluster]:,}",
        "share": percent(findings.shares[cluster], decimals=1),
    }


def _trait_cells(findings: Findings, cluster: int, trait: int) -> dict[str, str]:
    traits, ranges = findings.traits, findings.ranges
    position, question = traits.column[trait], traits.question[trait]
    column = findings.column(position)
    mean, overall = worded(findings, trait, [traits.means[cluster, trait], traits.overall[trait]])
    typical = typical_range(findings, cluster, trait)

    medians = [ranges.of_clusters[MEDIAN, cluster, position], ranges.overall[MEDIAN, position]]
    missing = findings.missing[cluster, position]
    median = overall_median = ""
    if question == IS_MISSING:
        missing = 0  # The line's mean is that share.
    elif column.kind == Kind.ORDERED:
        median, overall_median = ("" if np.isnan(x) else _short(column.value(x)) for x in medians)
    elif question == VALUE:
        median, overall_median = worded(findings, trait, medians)
    return {
        "column": title(findings, trait),
        "mean": mean,
        "overall": overall,
        "effect": f"{traits.effects[cluster, trait]:+.2f}",
        "typical": f"{typical}, narrow" if is_narrow(findings, cluster, trait) else typical,
        "median": median,
        "overall median": overall_median,
        "missing": percent(missing) if missing else "",
    }


def _note_on_chance(findings: Findings, clusters: range) -> list[str]:
    plain = [findings.cluster_names[j] for j in clusters if not findings.stands_out(j)]
    return [f"no more apart than chance would set them: {listed(plain)}"] if plain else []


def _note_on_set_aside(findings: Findings) -> list[str]:
    names = [_short(name) for name in findings.set_aside]
    return [f"left out as IDs, free text or empty: {listed(names)}"] if names else []


def _short(name: Any) -> str:
    return shortened(str(name), MAX_NAME_LENGTH)
