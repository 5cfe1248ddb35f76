"""Gather all that the page tells, as plain text and numbers, and fill the template with it."""

from dataclasses import replace
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from clustering._explain.groups import Groups
from clustering._explain.labels import is_noise, names_of
from clustering._explain.pipelines import steps_of
from clustering._explain.profile.findings import Findings
from clustering._explain.profile.traits import IS_LEVEL
from clustering._explain.reading import Labeled
from clustering._explain.report import cards, columns, evidence, pictures
from clustering._explain.rules.fit import rules_of
from clustering._explain.rules.result import Rules
from clustering._printing.numbers import percent
from clustering._printing.printout import MAX_LISTED_CLUSTERS
from clustering._tables.messages import counted, listed
from clustering._tables.schema import Column, Kind


def render(
    title: str, labeled: Labeled, groups: Groups, seen: Findings, unseen: Findings | None, top: int
) -> str:
    """The page. `groups` is the first of the tables that `seen` describes."""
    column_lines, column_notes = columns.of(labeled, groups)
    has_structure = evidence.has_structure(labeled, groups)
    groups, seen = _without_people(groups, seen)
    rules = _rules(labeled, groups)
    stability = evidence.quick_stability(labeled, groups)
    shown = cards.of(seen, groups, rules, stability, top)
    n_real = int((~is_noise(seen.clusters)).sum())
    model = steps_of(labeled.model)[-1]

    environment = Environment(
        loader=PackageLoader(__package__, ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(percent=percent, counted=counted, listed=listed)
    return environment.get_template("page.html").render(
        title=title,
        method=type(model).__name__ if hasattr(model, "fit") else None,
        n_rows=groups.n,
        n_clusters=n_real,
        is_weighted=labeled.sample_weight is not None,
        has_structure=has_structure,
        stability=stability,
        rules=rules,
        n_rules=sum(len(card.rules + card.minor_rules) for card in shown),
        rule_notes=rules._notes() if rules else [],
        cards=shown,
        n_hidden=len(seen.clusters) - len(shown),
        empty_clusters=_clusters_without_rows(model, seen),
        outcomes=cards.outcomes_of(unseen, shown, top) if unseen else [],
        pictures=pictures.of(labeled, groups, seen),
        columns=column_lines,
        column_notes=column_notes,
    )


def _without_people(groups: Groups, seen: Findings) -> tuple[Groups, Findings]:
    """A minor level may be a person, so none is told, and a column of nothing else is set aside."""
    traits, is_minor = seen.traits, seen.is_minor_level
    with_others = traits.column[traits.asking(IS_LEVEL) & ~is_minor]
    like_ids = np.setdiff1d(traits.column[is_minor], with_others).tolist()
    own = (j for j in like_ids if j < groups.schema.n_columns)
    schema = groups.schema.with_columns(dict.fromkeys(own, Column(Kind.SET_ASIDE)))
    strengths = np.where(is_minor, -1, seen.strengths)
    return replace(groups, schema=schema), replace(seen, strengths=strengths)


def _rules(labeled: Labeled, groups: Groups) -> Rules | None:
    """None for text, which no rule can read, and where there are too few or too many clusters."""
    is_allowed = groups.schema.folded(groups.schema.may_cluster)
    if labeled.is_table and labeled.support is not None:
        is_allowed &= labeled.support
    if labeled.is_table and is_allowed.any() and 1 < len(groups.clusters) <= MAX_LISTED_CLUSTERS:
        return rules_of(groups, is_allowed)
    return None


def _clusters_without_rows(model: Any, seen: Findings) -> list[str]:
    n_fitted = len(getattr(model, "cluster_centers_", ()))
    return names_of([label for label in range(n_fitted) if label not in seen.clusters], model)
