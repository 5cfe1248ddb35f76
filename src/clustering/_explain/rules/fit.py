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
from clustering._explain.rules.habits import Habits
from clustering._explain.rules.making import make_tree
from clustering._explain.rules.result import Rules
from clustering._explain.rules.tree import Examples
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
        The rules. Every row meets exactly one, and each cluster has one if X sets it apart.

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
    sample = groups.sample(candidates, SAMPLE_ROWS)
    examples = Examples(np.asfortranarray(sample.points, float), sample.codes, sample.stands_for)
    has_gaps = groups.missing.max(axis=0) > 0
    habits = [
        Habits.of(values, groups.schema.column(position), bool(has_gaps[position]))
        for values, position in zip(examples.points.T, candidates.tolist(), strict=True)
    ]
    make = partial(make_tree, habits=habits, max_rules=max_rules)
    tree, fidelity = made_and_tried(examples, make)

    # The result knows only the columns that it uses, and numbers them as their own schema does.
    used = sorted({split.condition.column for split in tree.splits.values()})
    schema, positions, places = groups.schema.narrowed(candidates[used])
    place_of = dict(zip(used, places.tolist(), strict=True))
    made = tuple(rule.renumbered(place_of) for rule in tree.rules())
    encoded = np.union1d(positions, candidates[used])
    with thread_pool():
        weights = groups.rows.sweep(_weigh, groups.codes, made, encoded, len(groups.clusters))

    names = [groups.schema.column(position).name for position in positions.tolist()]
    return Rules(
        clusters=groups.clusters,
        cluster_names=groups.cluster_names,
        columns=names,
        fidelity=fidelity,
        _rules=made,
        _shares=weights / weights.sum(),
        _schema=replace(schema, names=tuple(names), is_mixed=True),
        _habits={place_of[j]: habits[j] for j in used},
        _has_names=groups.schema.names is not None,
        _positions=positions,
        _n_columns=groups.schema.n_columns,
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


def _weigh(block: Rows, codes: Ints, made: tuple[Rule, ...], columns: Ints, k: int) -> Any:
    """(rules, clusters): the weight of the rows that meet a rule and are in a cluster."""
    points = block.X[:, columns]
    cells = find_rule(made, points.toarray() if block.is_sparse else points) * k + codes
    return np.bincount(cells, block.weights_of(), len(made) * k).reshape(-1, k)
