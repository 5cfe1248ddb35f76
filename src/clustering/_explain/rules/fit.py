"""From a model and a table to rules: sample, make, try on held-out rows, and count on all rows."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from clustering._core.rows import Rows
from clustering._core.threads import thread_pool
from clustering._core.types import Bools, Ints
from clustering._estimators import parameters
from clustering._explain.groups import Groups, or_one
from clustering._explain.reading import Labeled
from clustering._explain.rules.conditions import Rule, find_rule
from clustering._explain.rules.fidelity import made_and_tried
from clustering._explain.rules.making import make_tree
from clustering._explain.rules.result import Rules
from clustering._explain.rules.tidying import typical_value
from clustering._explain.rules.tree import Examples
from clustering._explain.rules.wording import Habits
from clustering._tables.schema import Kind

# A few dozen thresholds gain nothing from more rows than this.
SAMPLE_ROWS = 10_000
# Of a wider table's numbers, only those whose means differ most among the clusters are tried.
MAX_COLUMNS = 100
# Nobody reads the rules of more clusters, and a tree's time grows with their number.
MAX_CLUSTERS = 250


def rules(model: Any, X: Any, *, max_rules: int | None = None, sample_weight: Any = None) -> Rules:
    """Say each cluster in a few plain rules, which can also label rows in Python or in SQL.

    Parameters
    ----------
    model : fitted clusterer or array-like of shape (n_samples,)
        Any clusterer or pipeline, which is asked to predict X if it can; or the rows' labels.
    X : table of shape (n_samples, n_features)
        The rows as they are: an array, a sparse matrix, or a pandas, polars, Arrow or Dask frame
        with any categories, dates and gaps. For a pipeline it is the raw input.
    max_rules : int, default=None
        The most rules in all, and at least the number of clusters. Raise it for more fidelity.
        By default there are as few as do nearly as well as three for each cluster.
    sample_weight : array-like of shape (n_samples,), default=None
        How much each row counts, in the rules and in every share.

    Returns
    -------
    Rules
        The rules. Each cluster has one, and every row meets exactly one.

    Examples
    --------
    >>> import pandas as pd
    >>> from clustering import rules
    >>> X = pd.DataFrame({"age": [21, 23, 24, 58, 61, 64] * 5, "plan": ["a", "b"] * 15})
    >>> found = rules([0, 0, 0, 1, 1, 1] * 5, X)
    >>> found.to_frame()[["cluster", "rule"]]
       cluster       rule
    0        0   age < 40
    1        1  age >= 40
    >>> found.predict(pd.DataFrame({"age": [30, 70]}))
    array([0, 1])
    """
    if max_rules is not None:
        max_rules = parameters.integer("max_rules", max_rules, 1)
    labeled = Labeled.of(model, X, "rules", sample_weight)
    return rules_of(labeled.own_columns(), labeled.support, max_rules)


def rules_of(groups: Groups, support: Bools | None, max_rules: int | None = None) -> Rules:
    """The rules of a table that is read and labeled already, in the columns of any `support`."""
    _check_counts(len(groups.clusters), max_rules)
    candidates = _candidates(groups, support)
    columns = [groups.schema.column(position) for position in candidates.tolist()]
    sample = groups.sample(candidates, SAMPLE_ROWS)
    examples = Examples(np.asfortranarray(sample.points, float), sample.codes, sample.stands_for)
    make = partial(make_tree, columns=columns, max_rules=max_rules)
    tree, fidelity = made_and_tried(examples, make)
    made = list(tree.rules())

    # From here on, only the columns that the rules use are kept.
    kept = sorted({condition.column for rule in made for condition in rule.conditions})
    used = candidates[kept]
    made = [rule.renumbered({old: new for new, old in enumerate(kept)}) for rule in made]
    with thread_pool():
        counts = groups.rows.sweep(_count, groups.codes, made, used, len(groups.clusters))
    weights, n_gaps, n_not_flags = (np.sum(parts, axis=0) for parts in zip(*counts, strict=True))

    schema, positions, places = groups.schema.narrowed(used)
    habits = {
        place: Habits(
            has_gaps=bool(n_gaps[j]),
            is_flag=columns[old].kind in (Kind.NUMBER, Kind.BOOLEAN) and not n_not_flags[j],
            typical=typical_value(examples.points[:, old], columns[old].kind == Kind.CATEGORY),
        )
        for j, (old, place) in enumerate(zip(kept, places.tolist(), strict=True))
    }
    names = [groups.schema.column(position).name for position in positions.tolist()]
    return Rules(
        clusters=groups.clusters,
        cluster_names=groups.cluster_names,
        columns=names,
        fidelity=fidelity,
        _rules=tuple(rule.renumbered(dict(enumerate(places.tolist()))) for rule in made),
        _shares=weights / weights.sum(),
        _schema=replace(schema, names=tuple(names), is_mixed=True),
        _habits=habits,
        _positions=positions,
        _n_columns=groups.schema.n_columns,
        _has_names=groups.schema.names is not None,
    )


def _check_counts(n_clusters: int, max_rules: int | None) -> None:
    if n_clusters > MAX_CLUSTERS:
        raise ValueError(
            f"rules takes at most {MAX_CLUSTERS} clusters, but X has rows of {n_clusters:,}. "
            "Fit fewer, or pass labels in which the small ones are merged."
        )
    if max_rules is not None and max_rules < n_clusters:
        raise ValueError(
            f"max_rules is {max_rules}, but each of the {n_clusters} clusters needs a rule. "
            f"Give at least {n_clusters}."
        )


def _candidates(groups: Groups, support: Bools | None) -> Ints:
    """The encoded columns that a rule may ask about."""
    schema = groups.schema
    is_candidate = groups.known.sum(axis=0) > 0
    # A database has the dummies, and not the category behind them.
    is_candidate[[j for j in schema.positions(Kind.CATEGORY) if j >= schema.n_columns]] = False
    if support is not None:
        is_candidate &= schema.unfolded(support)

    explained = 1 - groups.within.sum(axis=0) / or_one(groups.total)
    explained[groups.total == 0] = 0
    explained[schema.positions(Kind.CATEGORY)] = 1  # The means of codes say nothing.
    candidates = np.flatnonzero(is_candidate)
    return np.sort(candidates[np.argsort(-explained[candidates], kind="stable")[:MAX_COLUMNS]])


def _count(
    block: Rows, codes: Ints, made: list[Rule], used: Ints, k: int
) -> list[tuple[Any, Ints, Ints]]:
    """The weight in each rule and cluster; and each column's gaps, and values other than 0 or 1."""
    points = block.X[:, used]
    points = np.asfortranarray(points.toarray() if block.is_sparse else points, float)
    weights = block.weights_of()
    cells = find_rule(made, points) * k + codes
    table = np.bincount(cells, weights, len(made) * k).reshape(-1, k)
    is_gap, counts = np.isnan(points), (weights > 0)[:, None]
    is_other = (points != 0) & (points != 1) & ~is_gap
    return [(table, (is_gap & counts).sum(axis=0), (is_other & counts).sum(axis=0))]
