"""Cluster profiles: what sets each cluster apart from the whole table.

`cluster_stats` computes and ranks the statistics. This module presents them: as the arrays of a
`Profile`, as its printed tables, and as its frame. The plots and the report share its wording.

Only the outcome columns, which the model never saw, get confidence intervals. The model made its
clusters differ in the input columns, so a difference there is evidence of nothing.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.stats import norm
from scipy.stats import t as student_t

from clustering._base import integer_from
from clustering._core.types import Floats, Ints
from clustering._explain.cluster_stats import (
    AT_LEAST_LEVEL,
    HIGH,
    IS_LEVEL,
    IS_MISSING,
    IS_TRUE,
    LOW,
    MEDIAN,
    VALUE,
    ClusterStats,
    Traits,
    source_positions,
)
from clustering._explain.data import LabeledTable, PublicResult
from clustering._explain.labels import labels_or_names
from clustering._formatting import (
    MAX_LISTED_CLUSTERS,
    Printout,
    digits_to_tell_apart,
    format_percent,
    listed,
    note_on_hidden,
    shortened,
)
from clustering._tables.columns import (
    OTHER_LEVEL,
    Column,
    DurationColumn,
    InstantColumn,
    OrderedColumn,
    SetAsideColumn,
    TimeColumn,
)
from clustering._tables.disclosure import note_on_withheld
from clustering._tables.frames import column_names
from clustering._tables.text import DAY

# The level of the outcomes' confidence intervals, by convention.
CONFIDENCE = 0.95
# To stay readable, a printout has at most this many traits of the outcome columns.
MAX_OUTCOMES = 12
# For the same reason, it cuts names and levels to these numbers of characters.
MAX_NAME_LENGTH, MAX_LEVEL_LENGTH = 40, 30


def profile(model: Any, X: Any, *, top: int = 4, sample_weight: Any = None) -> Profile:
    """Describe each cluster by its size and the columns that set it apart.

    Parameters
    ----------
    model : fitted clusterer or array-like of shape (n_samples,)
        Any clusterer or pipeline, or the rows' labels. A model that has `predict` is asked to
        label X, and any other gives the labels of its fit. So does a `KMeans` with size limits, if
        X is the table that it was fitted on. To describe the clusters in other columns or units
        than the model saw, pass ``model.labels_``.
    X : table of shape (n_samples, n_features)
        The raw data: an array, a sparse matrix, or a pandas, polars, Arrow or Dask frame, which
        may have categories, dates and missing values. For a pipeline, pass the input of its first
        step. Text that the pipeline vectorizes is described by its words. A frame may also have
        outcome columns that the model never saw, such as churn. They are described in a second
        table, with 95% confidence intervals.
    top : int, default=4
        The maximum number of columns to print for each cluster. Raise it, to 8 or so, if the
        clusters differ in many columns. `Profile.to_frame` always has all of them.
    sample_weight : array-like of shape (n_samples,), default=None
        Each row's weight in shares, means and quantiles. Only the ratios of the weights matter,
        and a row of weight 0 is left out.

    Returns
    -------
    Profile
        It prints as a table, which ``to_frame()`` returns in full for pandas.

    Examples
    --------
    >>> import pandas as pd
    >>> from clustering import profile
    >>> X = pd.DataFrame({"age": [20, 22, 24, 60, 64], "plan": ["a", "a", "b", "b", "b"]})
    >>> profile([0, 0, 0, 1, 1] * 10, pd.concat([X] * 10), top=1)
    cluster  size  share  column  mean  overall  effect  typical
          0    30  60.0%  age       22       38   -0.81  20 to 24
          1    20  40.0%  age       62       38   +1.22  60 to 64
    effect: the cluster's mean minus the overall mean, in standard deviations
    typical: the range of the middle 80% of the cluster
    ...
    """
    top = integer_from(1).check("top", top)
    return profile_of(LabeledTable.of(model, X, "profile", sample_weight), top)


def profile_of(labeled: LabeledTable, top: int) -> Profile:
    """The profile of the columns that the model saw, and of any others that the caller gave."""
    has_outcomes = len(column_names(labeled.X_full) or ()) > len(column_names(labeled.X) or ())
    # The outcomes come first, so that their table is freed before that of the inputs is read.
    outcomes = ClusterStats.of([labeled.outcome_columns()]) if has_outcomes else None
    return Profile(ClusterStats.of_inputs(labeled), outcomes, top)


class Profile(PublicResult, repr=False):
    """Each cluster's size, and what sets it apart from the whole table.

    This is the result of `profile`. It prints as a table, in a terminal or in Jupyter, and
    `to_frame` returns all of its statistics.

    Attributes
    ----------
    clusters : ndarray of shape (n_clusters,)
        The labels, in increasing order. -1 is noise.
    cluster_names : list of str
        The model's names for them, or else the labels as text.
    sizes : ndarray of shape (n_clusters,)
        The number of rows in each cluster, not counting those of weight 0.
    shares : ndarray of shape (n_clusters,)
        Each cluster's share of the rows, or of their weight.
    columns : list
        The names of the columns that the model saw; "x0", "x1", ... if X had none. After them come
        any tags and categories behind dummies, the words of a pipeline's text, and the columns
        that the model never saw.
    means : ndarray of shape (n_clusters, n_columns)
        The clusters' means of the observed values, in the units of X. Dates and durations are in
        seconds, and ordered categories are ranks. NaN where there is no mean, as for a category or
        an ID.
    overall : ndarray of shape (n_columns,)
        The means of all rows.
    effects : ndarray of shape (n_clusters, n_columns)
        The standardized mean differences: `means` minus `overall`, divided by each column's
        standard deviation in the whole table. A category has the effect of the level that differs
        most. It is always finite, and is 0 for an ID or a constant column.
    top : int
        The maximum number of columns that are printed for each cluster.
    """

    _inputs: ClusterStats
    _outcomes: ClusterStats | None
    top: int

    clusters = property(lambda self: self._inputs.clusters)
    cluster_names = property(lambda self: self._inputs.cluster_names)
    sizes = property(lambda self: self._inputs.sizes)
    shares = property(lambda self: self._inputs.shares)

    @property
    def columns(self) -> list[Any]:
        return [name for stats in self._parts for name in stats.names]

    @cached_property
    def means(self) -> Floats:
        return np.hstack([_by_column(stats, stats.traits.means) for stats in self._parts])

    @cached_property
    def overall(self) -> Floats:
        return np.hstack([_by_column(stats, stats.traits.overall_mean) for stats in self._parts])

    @cached_property
    def effects(self) -> Floats:
        return np.hstack([_effects_by_column(stats) for stats in self._parts])

    def to_frame(self) -> Any:
        """Return a pandas DataFrame with a row for each cluster and column, greatest effect first.

        A category has a row for each level, whose `mean` is that level's share of the observed
        values. IDs and free text have none. Dates and times keep their form.

        Returns
        -------
        pandas.DataFrame
            Its columns are `cluster` (the label, or the name if the model has names), `size`,
            `share`, `column`, `mean`, `overall`, `effect`, `level`, `median`, `overall_median`,
            `missing` and `overall_missing` (shares of missing values), `typical_low` and
            `typical_high` (the 10th and 90th percentiles), and `seen`. The columns that the model
            never saw come last, and have their mean's 95% confidence interval in `interval_low`
            and `interval_high`.
        """
        return super().to_frame()

    @property
    def _parts(self) -> list[ClusterStats]:
        return [self._inputs] if self._outcomes is None else [self._inputs, self._outcomes]

    def _printouts(self) -> list[Printout]:
        outcomes = [_outcome_printout(stats, self.top) for stats in self._parts[1:]]
        return [_input_printout(self._inputs, self.top), *outcomes]

    def _frame_columns(self) -> dict[str, Any]:
        tables = [_long_table(stats, is_input=stats is self._inputs) for stats in self._parts]
        return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}


def _by_column(stats: ClusterStats, means: Floats) -> Floats:
    """From (..., t) means of the traits to (..., d) means of the columns; NaN for a category."""
    is_value = stats.traits.is_kind(VALUE, IS_TRUE)
    by_column = np.full((*means.shape[:-1], len(stats.names)), np.nan)
    by_column[..., stats.traits.column[is_value]] = means[..., is_value]
    # A time of day is encoded on a line that may run past midnight.
    by_column[..., stats.positions(TimeColumn)] %= DAY
    return by_column


def _effects_by_column(stats: ClusterStats) -> Floats:
    """(k, d): the effect of each column's value, or else that of its level that differs most."""
    traits, effects = stats.traits, np.zeros(stats.missing.shape)
    levels, is_value = traits[traits.is_kind(IS_LEVEL)], traits.is_kind(VALUE, IS_TRUE)
    for cluster, own in enumerate(levels.effects if len(levels) else ()):
        best = levels.strongest_per_group(cluster, np.abs(own), levels.column)
        effects[cluster, levels.column[best]] = own[best]
    effects[:, traits.column[is_value]] = traits.effects[:, is_value]
    return effects


# --- The printed table of the input columns ---


def _input_printout(stats: ClusterStats, top: int) -> Printout:
    """Up to `top` lines for each cluster. A heading that would add nothing is left out."""
    clusters = range(min(len(stats.clusters), MAX_LISTED_CLUSTERS))
    shown = [stats.top_traits(cluster)[:top] for cluster in clusters]
    lines = []
    for cluster, traits in enumerate(shown):
        size, share = f"{stats.sizes[cluster]:,}", format_percent(stats.shares[cluster], decimals=1)
        lead = {"cluster": stats.cluster_names[cluster], "size": size, "share": share}
        for trait in traits:
            lines.append(lead | _trait_cells(stats, cluster, trait))
            lead = dict.fromkeys(lead, "")

    headings = [heading for heading in lines[0] if any(line[heading] for line in lines)]
    if all(line["median"] in ("", line["mean"]) for line in lines):
        headings = [heading for heading in headings if "median" not in heading]
    notes = ["effect: the cluster's mean minus the overall mean, in standard deviations"]
    if "typical" in headings:
        notes.append("typical: the range of the middle 80% of the cluster")
    if any(line["typical"].endswith("narrow") for line in lines):
        notes.append("narrow: the cluster stands out more by that range than by its mean")
    if (stats.quantiles.sampled_share < 1).any():
        notes.append("ranges and medians are from a sample of the rows")
    if ordinary := [stats.cluster_names[j] for j in clusters if not stats.stands_out(j)]:
        where = " in the columns shown" if stats.withheld else ""
        notes.append(f"clusters with no significant difference{where}: {listed(ordinary)}")
    notes += _note_on_redundant(stats, stats.traits.column[np.concatenate(shown)])
    notes += _note_on_set_aside(stats) + note_on_hidden(len(stats.sizes), len(shown), "cluster")
    cells = [[line[heading] for heading in headings] for line in lines]
    return Printout(headings, cells, notes, words={"column", "typical"})


def _trait_cells(stats: ClusterStats, cluster: int, trait: int) -> dict[str, str]:
    """One line of the table, by heading. Only a VALUE has a typical range."""
    traits, quantiles = stats.traits, stats.quantiles
    position, kind = traits.column[trait], traits.kind[trait]
    means = [traits.means[cluster, trait], traits.overall_mean[trait]]
    mean, overall = format_values(stats, trait, means)

    low, median, high = quantiles.by_cluster[:, cluster, position]
    typical = format_range(stats, trait, low, high) if kind == VALUE else ""
    medians = [median, quantiles.overall[MEDIAN, position]]
    median_texts = format_values(stats, trait, medians) if kind == VALUE else ["", ""]
    if isinstance(column := stats.column(position), OrderedColumn) and kind != IS_MISSING:
        median_texts = ["" if np.isnan(x) else short_name(column.decode(x)) for x in medians]
    missing = stats.missing[cluster, position]
    return {
        "column": trait_title(stats, trait),
        "mean": mean,
        "overall": overall,
        "effect": f"{traits.effects[cluster, trait]:+.2f}",
        "typical": f"{typical}, narrow" if is_narrow(stats, cluster, trait) else typical,
        "median": median_texts[0],
        "overall median": median_texts[1],
        # The mean of the trait "is missing" is that share already.
        "missing": format_percent(missing) if missing and kind != IS_MISSING else "",
    }


def _note_on_redundant(stats: ClusterStats, shown: Ints) -> list[str]:
    """Name each column that has no line because it is redundant with one of the `shown` columns."""
    sources = stats.redundant_with
    is_hidden = np.isin(sources, sources[shown])
    is_hidden[shown] = is_hidden[source_positions(stats.special)] = False
    shown_for = dict(zip(sources[shown].tolist(), shown, strict=True))
    hidden = [(stats.names[j], stats.names[shown_for[sources[j]]]) for j in is_hidden.nonzero()[0]]
    pairs = [f"{short_name(own)} (redundant with {short_name(source)})" for own, source in hidden]
    return [f"not shown: {listed(pairs)}"] if pairs else []


def _note_on_set_aside(stats: ClusterStats) -> list[str]:
    """Name the columns that describe nothing. A column of lists is described by its tags."""
    others = {*source_positions(stats.special), *stats.withheld}
    names = [short_name(stats.names[j]) for j in stats.positions(SetAsideColumn) if j not in others]
    notes = [f"left out as IDs, free text or empty: {listed(names)}"] if names else []
    return notes + note_on_withheld([short_name(stats.names[j]) for j in stats.withheld])


def short_name(name: Any) -> str:
    """A name as text that fits in a table, or beside an axis."""
    return shortened(str(name), MAX_NAME_LENGTH)


# --- The outcome columns ---


def _outcome_printout(stats: ClusterStats, top: int) -> Printout:
    """For each trait of the outcome columns, a line for each cluster."""
    traits, shown = stats.traits, top_outcomes(stats, top)
    low, high = confidence_intervals(stats)
    lines = []
    for trait in shown[:MAX_OUTCOMES]:
        values = [traits.overall_mean[trait], *traits.means[:MAX_LISTED_CLUSTERS, trait]]
        overall, *means = format_values(stats, trait, values)
        lead = [trait_title(stats, trait), overall]
        for cluster, mean in enumerate(means):
            interval = format_range(stats, trait, low[cluster, trait], high[cluster, trait])
            lines.append([*lead, stats.cluster_names[cluster], mean, interval])
            lead = ["", ""]

    notes = _note_on_set_aside(stats) + note_on_hidden(len(shown), MAX_OUTCOMES, "outcome")
    interval_heading = f"{CONFIDENCE:.0%} interval"
    headings = ["column", "overall", "cluster", "mean", interval_heading] if lines else []
    return Printout(headings, lines, notes, {"column", interval_heading}, "not seen by the model")


def top_outcomes(stats: ClusterStats, top: int) -> list[int]:
    """Up to `top` traits of each outcome column, with the best explained columns first.

    The candidates are a column's mean, its levels, and its missing values if they are
    significantly more or less common in some cluster.
    """
    traits = stats.traits
    # A mean rank and a dummy have a strength of −1, as their category's levels stand for them.
    is_mean = traits.is_kind(VALUE, IS_TRUE) & (stats.strengths[0] != -1)
    is_missingness = traits.is_kind(IS_MISSING) & stats.is_significant.any(axis=0)
    # Two levels mirror each other, and the rarer is the more informative, as "churn = yes" is.
    rarity = np.argsort(-traits.overall_mean, kind="stable").argsort()
    is_level = traits.is_kind(IS_LEVEL) & (rarity >= rarity[traits.complements()])
    candidates = np.flatnonzero(is_mean | is_level | is_missingness)
    explained = traits.explained_variance(stats.sizes.sum())

    by_column: dict[int, list[int]] = {}
    for trait in candidates[np.argsort(-explained[candidates], kind="stable")].tolist():
        by_column.setdefault(traits.column[trait], []).append(trait)
    return [trait for ranked in by_column.values() for trait in ranked[:top]]


def confidence_intervals(stats: ClusterStats) -> tuple[Floats, Floats]:
    """The lower and upper ends, each (k, t), of a confidence interval for each cluster's means.

    A value has Student's interval, x̄ ± t · s / √(n − 1), where s² divides by n. An indicator with
    the share p has Wilson's score interval, (n·p + z²/2 ± z · √(n·p·(1 − p) + z²/4)) / (n + z²).
    n is the effective sample size. The ends are NaN where it is too small.
    """
    traits, tail = stats.traits, (1 - CONFIDENCE) / 2
    n = np.where(stats.n_effective > 0, stats.n_effective, np.nan)
    dof = np.where(n > 1, n - 1, np.nan)
    center = traits.means.copy()
    half_width = student_t.isf(tail, dof) * traits.stds / np.sqrt(dof)

    is_indicator = ~traits.is_kind(VALUE)
    p, n, z = traits.means[:, is_indicator], n[:, is_indicator], norm.isf(tail)
    center[:, is_indicator] = (n * p + z**2 / 2) / (n + z**2)
    half_width[:, is_indicator] = z * np.sqrt(n * p * (1 - p) + z**2 / 4) / (n + z**2)

    low, high = center - half_width, center + half_width
    # The interval for a share of 0 or 1 ends exactly there, which rounding would miss.
    low[is_indicator & (traits.means == 0)], high[is_indicator & (traits.means == 1)] = 0, 1
    return low, high


# --- Traits as text ---


def trait_title(stats: ClusterStats, trait: int) -> str:
    """`format_trait` for one of the traits of `stats`."""
    return format_trait(stats.traits, trait, stats.names, stats.column)


def format_trait(traits: Traits, trait: int, names: Any, column: Callable[[int], Column]) -> str:
    """A trait in words, such as "age", "plan = gold" or "income is missing".

    `names` and `column` give the name of a column, and how it was read, by its position.
    """
    j, kind = traits.column[trait], traits.kind[trait]
    if kind in (IS_LEVEL, AT_LEAST_LEVEL):
        level = shortened(str(level_of(column(j), traits.level[trait])), MAX_LEVEL_LENGTH)
        return f"{names[j]} {'=' if kind == IS_LEVEL else '>='} {level}"
    return f"{names[j]} is missing" if kind == IS_MISSING else str(names[j])


def level_of(column: Column, code: float) -> Any:
    """The level that a code stands for."""
    return "(rare levels)" if code == OTHER_LEVEL else column.decode(code)


def format_values(stats: ClusterStats, trait: int, values: Sequence[float]) -> list[str]:
    """Values of a trait as text: percentages for an indicator, or else in the column's own form.

    They get enough digits to tell the least from the greatest; or, if all are equal, from the
    overall mean.
    """
    traits = stats.traits
    if traits.kind[trait] != VALUE:
        return [format_percent(value) for value in values]
    column = stats.column(traits.column[trait])
    least, greatest = np.fmin.reduce(values), np.fmax.reduce(values)
    other = greatest if greatest > least else traits.overall_mean[trait]
    digits = digits_to_tell_apart(least, other)
    return [column.format(value, traits.overall_std[trait], digits) for value in values]


def format_range(stats: ClusterStats, trait: int, low: float, high: float) -> str:
    """From one value of a trait to another, as in "3 to 5"; empty if both are NaN."""
    start, end = format_values(stats, trait, [low, high])
    return start if start == end else f"{start} to {end}"


def is_narrow(stats: ClusterStats, cluster: int, trait: int) -> bool:
    """Whether a cluster stands out more by a value's typical range than by its mean."""
    return bool(stats.narrowness[cluster, trait] > abs(stats.traits.effects[cluster, trait]))


# --- The frame ---


def _long_table(stats: ClusterStats, is_input: bool) -> dict[str, Any]:
    """The columns of `Profile.to_frame`: a row for each cluster and each value or level."""
    traits, quantiles = stats.traits, stats.quantiles
    included = np.flatnonzero(traits.is_kind(VALUE, IS_TRUE, IS_LEVEL))
    order = np.argsort(-np.abs(traits.effects[:, included]), axis=1, kind="stable")
    # The trait, the cluster and the column of each row.
    trait = included[order.ravel()]
    cluster = np.arange(len(stats.clusters)).repeat(len(included))
    column = traits.column[trait]

    levels = np.full(len(traits), None)
    for each in np.flatnonzero(traits.is_kind(IS_LEVEL)).tolist():
        levels[each] = level_of(stats.column(traits.column[each]), traits.level[each])
    no_intervals = np.full((2, *traits.means.shape), np.nan)
    low, high = no_intervals if is_input else confidence_intervals(stats)
    # A quantile of ranks is a level, but their mean stays a number.
    as_mean = partial(_decoded, stats, column, [InstantColumn, DurationColumn])
    as_quantile = partial(_decoded, stats, column, [InstantColumn, DurationColumn, OrderedColumn])
    return {
        "cluster": labels_or_names(stats.clusters, stats.cluster_names)[cluster],
        "size": stats.sizes[cluster],
        "share": stats.shares[cluster],
        "column": np.fromiter(stats.names, object)[column],
        "mean": as_mean(traits.means[cluster, trait]),
        "overall": as_mean(traits.overall_mean[trait]),
        "effect": traits.effects[cluster, trait],
        "level": levels[trait],
        "median": as_quantile(quantiles.by_cluster[MEDIAN, cluster, column]),
        "overall_median": as_quantile(quantiles.overall[MEDIAN, column]),
        "missing": stats.missing[cluster, column],
        "overall_missing": (stats.shares @ stats.missing)[column],
        "typical_low": as_quantile(quantiles.by_cluster[LOW, cluster, column]),
        "typical_high": as_quantile(quantiles.by_cluster[HIGH, cluster, column]),
        "seen": np.full(len(trait), is_input),
        "interval_low": as_mean(low[cluster, trait]),
        "interval_high": as_mean(high[cluster, trait]),
    }


def _decoded(stats: ClusterStats, columns: Ints, classes: list[Any], values: Floats) -> Any:
    """The values, with those from columns of these classes decoded. `columns` has each one's."""
    rows = np.flatnonzero(np.isin(columns, stats.positions(*classes)))
    decoded = values.astype(object) if len(rows) else values
    for row in rows:
        decoded[row] = stats.column(columns[row]).decode(values[row])
    return decoded
