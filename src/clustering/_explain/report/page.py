"""Gather all that the page tells, as plain text and numbers, and fill the template with it."""

from dataclasses import replace
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from clustering._explain.groups import Groups
from clustering._explain.labels import is_noise, names_of
from clustering._explain.pipelines import steps_of
from clustering._explain.profile.findings import Findings
from clustering._explain.profile.outcomes import is_one_of_many
from clustering._explain.reading import Labeled
from clustering._explain.report import cards, columns, evidence, pictures
from clustering._explain.rules.fit import rules_of
from clustering._explain.rules.result import Rules
from clustering._printing.numbers import percent
from clustering._printing.printout import MAX_LISTED_CLUSTERS
from clustering._tables.messages import counted, listed

# One level among many describes a cluster if this share of its rows have it.
MAJOR_LEVEL = 0.25


def render(
    title: str, labeled: Labeled, groups: Groups, seen: Findings, unseen: Findings | None, top: int
) -> str:
    """The page. `groups` is the first of the tables that `seen` describes."""
    seen = _without_minor_levels(seen)
    rules = _rules(labeled, groups)
    stability = evidence.quick_stability(labeled, groups)
    shown = cards.of(seen, groups, rules, stability, top)
    column_lines, column_notes = columns.of(labeled, groups)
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
        has_structure=evidence.has_structure(labeled, groups),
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


def _without_minor_levels(seen: Findings) -> Findings:
    """A level among many that few rows of any cluster have may be a person, so it is never told."""
    traits = seen.traits
    is_minor = is_one_of_many(seen) & ~(traits.means >= MAJOR_LEVEL).any(axis=0)
    return replace(seen, strengths=np.where(is_minor, -1, seen.strengths))


def _rules(labeled: Labeled, groups: Groups) -> Rules | None:
    """None for text, which no rule can read, and where there are too few or too many clusters."""
    has_columns = labeled.is_table and groups.schema.may_cluster.any()
    if has_columns and 1 < len(groups.clusters) <= MAX_LISTED_CLUSTERS:
        return rules_of(groups, labeled.support)
    return None


def _clusters_without_rows(model: Any, seen: Findings) -> list[str]:
    n_fitted = len(getattr(model, "cluster_centers_", ()))
    return names_of([label for label in range(n_fitted) if label not in seen.clusters], model)
