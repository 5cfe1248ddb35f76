"""What sets each cluster apart."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import stats

from clustering._base import check_integer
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
)
from clustering._explain.data import LabeledTable, Result, in_form
from clustering._explain.labels import labels_or_names
from clustering._explain.old_profiles import profile_fields
from clustering._formatting import (
    MAX_LISTED_CLUSTERS,
    Printout,
    digits_to_tell_apart,
    format_percent,
    listed,
    note_on_hidden_clusters,
    shortened,
)
from clustering._tables.schema import DAY, OTHER_LEVEL, Column, Kind


@dataclass(frozen=True, eq=False, repr=False)
class Profile(Result):
    """Each cluster's size, and what sets it apart from the whole table.

    `profile` makes these. One prints as a table, in a terminal or in Jupyter, and `to_frame` has
    all of it.

    Attributes
    ----------
    clusters : ndarray of shape (n_clusters,)
        The labels, rising. -1 is noise.
    cluster_names : list of str
        The model's names for them, or else the labels as text.
    sizes : ndarray of shape (n_clusters,)
        The rows in each cluster, less those of weight 0.
    shares : ndarray of shape (n_clusters,)
        Each cluster's share of the rows, or of their weight.
    columns : list
        The names of the columns that the model saw; "x0", "x1", ... if X had none. After them come
        any tags and categories behind dummies, the words of a pipeline's text, and the columns
        that the model never saw.
    means : ndarray of shape (n_clusters, n_columns)
        The clusters' means over the rows that have a value, in the units of X. Dates and
        durations are in seconds, and ordered categories are ranks. NaN where there is no mean, as
        for a category or an ID.
    overall : ndarray of shape (n_columns,)
        The means of all rows.
    effects : ndarray of shape (n_clusters, n_columns)
        `means` less `overall`, in standard deviations of each column. A category has the effect
        of the level whose share differs most. Always finite: 0 for an ID or a constant column.
    top : int
        The most columns that are printed for a cluster.
    """

    _seen: ClusterStats
    _unseen: ClusterStats | None
    top: int

    @property
    def clusters(self) -> Any:
        return self._seen.clusters

    @property
    def cluster_names(self) -> list[str]:
        return self._seen.cluster_names

    @property
    def sizes(self) -> Ints:
        return self._seen.sizes

    @property
    def shares(self) -> Floats:
        return self._seen.shares

    @property
    def columns(self) -> list[Any]:
        return [name for findings in self._parts for name in findings.names]

    @property
    def means(self) -> Floats:
        return self._by_column[0]

    @property
    def overall(self) -> Floats:
        return self._by_column[1]

    @property
    def effects(self) -> Floats:
        return self._by_column[2]

    def to_frame(self) -> Any:
        """Return a pandas DataFrame with a row for each cluster and column, greatest effect first.

        A category has a row for each level, whose `mean` is that level's share of the rows that
        have a value. IDs and free text have none. Dates and times keep their form.

        Returns
        -------
        pandas.DataFrame
            Its columns are `cluster` (the label, or the name if the model has names), `size`,
            `share`, `column`, `mean`, `overall`, `effect`, `level`, `median`, `overall_median`,
            `missing` and `overall_missing` (shares of gaps), `typical_low` and `typical_high`
            (the 10th and 90th percentiles), and `seen`. The columns that the model never saw come
            last, and have their mean's 95% interval in `interval_low` and `interval_high`.
        """
        return super().to_frame()

    @property
    def _parts(self) -> list[ClusterStats]:
        return [self._seen] if self._unseen is None else [self._seen, self._unseen]

    @cached_property
    def _by_column(self) -> list[Floats]:
        return [np.hstack(arrays) for arrays in zip(*map(_by_column, self._parts), strict=True)]

    def _printouts(self) -> list[Printout]:
        seen = of_traits(self._seen, self.top)
        return [seen, *(of_outcomes(unseen, self.top) for unseen in self._parts[1:])]

    def _frame_columns(self) -> dict[str, Any]:
        tables = [long_table(part, was_seen=part is self._seen) for part in self._parts]
        return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}

    _from_unnumbered = staticmethod(profile_fields)


def profile(model: Any, X: Any, *, top: int = 4, sample_weight: Any = None) -> Profile:
    """Describe each cluster by its size and the columns that set it apart.

    Parameters
    ----------
    model : fitted clusterer or array-like of shape (n_samples,)
        Any clusterer or pipeline, which is asked to predict X if it can; or the rows' labels.
        To describe the clusters in other units than the model saw, pass ``model.labels_``.
        Rows that were fitted under size limits keep the labels of that fit.
    X : table of shape (n_samples, n_features)
        The rows as they are: an array, a sparse matrix, or a pandas, polars, Arrow or Dask frame
        with any categories, dates and gaps. For a pipeline it is the raw input, which may be
        text. Text that the pipeline vectorizes is described by its words. A frame may have
        further columns that the model never saw, such as churn: they are described apart, with
        95% intervals.
    top : int, default=4
        The most columns to print for a cluster.
    sample_weight : array-like of shape (n_samples,), default=None
        Each row's weight in shares, means and ranges. Its scale means nothing, and a row of
        weight 0 is left out.

    Returns
    -------
    Profile
        The description.

    Examples
    --------
    >>> import pandas as pd
    >>> from clustering import profile
    >>> X = pd.DataFrame({"age": [20, 22, 24, 60, 64], "plan": ["a", "a", "b", "b", "b"]})
    >>> profile([0, 0, 0, 1, 1] * 10, pd.concat([X] * 10), top=1)
    cluster  size  share  column  mean  overall  effect  typical
          0    30  60.0%  age       22       38   -0.81  20 to 24
          1    20  40.0%  age       62       38   +1.22  60 to 64
    effect: mean less overall, in standard deviations
    typical: the range of the middle 80% of the cluster
    ...
    """
    top = check_integer("top", top, 1)
    labeled = LabeledTable.of(model, X, "profile", sample_weight)
    return Profile(ClusterStats.of_seen(labeled), ClusterStats.of_unseen(labeled), top)


def _by_column(findings: ClusterStats) -> tuple[Floats, Floats, Floats]:
    """The means, the overall means and the effects, with one entry for each column."""
    traits = findings.traits
    k, d = findings.missing.shape
    means, overall, effects = np.full((k, d), np.nan), np.full(d, np.nan), np.zeros((k, d))

    levels = traits[traits.asking(IS_LEVEL)]
    for cluster in range(k if len(levels) else 0):
        sizes = np.abs(levels.effects[cluster])
        strongest = levels.strongest_of_each(cluster, sizes, levels.column)
        effects[cluster, levels.column[strongest]] = levels.effects[cluster, strongest]

    values = traits[traits.asking(VALUE, IS_TRUE)]
    means[:, values.column] = values.means
    overall[values.column] = values.overall
    effects[:, values.column] = values.effects

    times = [j for j, column in findings.special.items() if column.kind == Kind.TIME]
    means[:, times] %= DAY
    overall[times] %= DAY
    return means, overall, effects


# --- A profile as it prints: what sets each cluster apart, and how they differ in unseen columns.


MAX_NAME_LENGTH = 40
# Of the columns that the model never saw, this many means and shares are printed.
MAX_OUTCOMES = 12


def of_traits(findings: ClusterStats, top: int) -> Printout:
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


def of_outcomes(unseen: ClusterStats, top: int) -> Printout:
    """For each column that the model never saw, a line for each cluster."""
    traits = unseen.traits
    low, high = intervals(unseen)
    told = worth_telling(unseen, top)
    lines = []
    for trait in told[:MAX_OUTCOMES]:
        values = [traits.overall[trait], *traits.means[:MAX_LISTED_CLUSTERS, trait]]
        overall, *means = worded(unseen, trait, values)
        lead = [title(unseen, trait), overall]
        for cluster, mean in enumerate(means):
            interval = span(unseen, trait, low[cluster, trait], high[cluster, trait])
            lines.append([*lead, unseen.cluster_names[cluster], mean, interval])
            lead = ["", ""]

    interval = f"{CONFIDENCE:.0%} interval"
    notes = _note_on_set_aside(unseen)
    if len(told) > MAX_OUTCOMES:
        notes.append(f"see to_frame() for {len(told) - MAX_OUTCOMES:,} more, which differ less")
    headings = ["column", "overall", "cluster", "mean", interval] if lines else []
    return Printout(headings, lines, notes, {"column", interval}, "not seen by the model")


def note_on_restatements(findings: ClusterStats, told: Any) -> list[str]:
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


def _cluster_cells(findings: ClusterStats, cluster: int) -> dict[str, str]:
    return {
        "cluster": findings.cluster_names[cluster],
        "size": f"{findings.sizes[cluster]:,}",
        "share": format_percent(findings.shares[cluster], decimals=1),
    }


def _trait_cells(findings: ClusterStats, cluster: int, trait: int) -> dict[str, str]:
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
        "missing": format_percent(missing) if missing else "",
    }


def _note_on_chance(findings: ClusterStats, clusters: range) -> list[str]:
    plain = [findings.cluster_names[j] for j in clusters if not findings.stands_out(j)]
    return [f"no more apart than chance would set them: {listed(plain)}"] if plain else []


def _note_on_set_aside(findings: ClusterStats) -> list[str]:
    names = [_short(name) for name in findings.set_aside]
    return [f"left out as IDs, free text or empty: {listed(names)}"] if names else []


def _short(name: Any) -> str:
    return shortened(str(name), MAX_NAME_LENGTH)


# --- Findings in words, for the printed profile, its plot and the report.


MAX_LEVEL_LENGTH = 30
RARE_LEVELS = "(rare levels)"


def level_of(column: Column, code: float) -> Any:
    """The level that a code stands for."""
    return RARE_LEVELS if code == OTHER_LEVEL else column.value(code)


def title_of(name: Any, column: Column, question: int, code: int) -> str:
    """A trait in words, such as "age", "plan = gold" or "income is missing"."""
    if question == IS_MISSING:
        return f"{name} is missing"
    if question in (IS_LEVEL, AT_LEAST_LEVEL):
        sign = "=" if question == IS_LEVEL else ">="
        return f"{name} {sign} {shortened(str(level_of(column, code)), MAX_LEVEL_LENGTH)}"
    return str(name)


def title(findings: ClusterStats, trait: int) -> str:
    """`title_of` one of the findings' traits."""
    traits = findings.traits
    position = traits.column[trait]
    column = findings.column(position)
    return title_of(findings.names[position], column, traits.question[trait], traits.level[trait])


def worded(findings: ClusterStats, trait: int, values: Sequence[float]) -> list[str]:
    """Values of a trait as text, with the digits to tell the least from the greatest."""
    traits = findings.traits
    if traits.question[trait] != VALUE:
        return [format_percent(value) for value in values]
    column = findings.column(traits.column[trait])
    least, greatest = np.fmin.reduce(values), np.fmax.reduce(values)
    other = greatest if greatest > least else traits.overall[trait]
    digits = digits_to_tell_apart(least, other)
    return [in_form(value, column, traits.spread[trait], digits) for value in values]


def span(findings: ClusterStats, trait: int, low: float, high: float) -> str:
    """From one value of a trait to another, as in "3 to 5"; empty if they are not known."""
    start, end = worded(findings, trait, [low, high])
    return start if start == end else f"{start} to {end}"


def typical_range(findings: ClusterStats, cluster: int, trait: int) -> str:
    """Where most of a cluster's values lie; empty for a share."""
    if findings.traits.question[trait] != VALUE:
        return ""
    own = findings.ranges.of_clusters[:, cluster, findings.traits.column[trait]]
    return span(findings, trait, own[LOW], own[HIGH])


def is_narrow(findings: ClusterStats, cluster: int, trait: int) -> bool:
    """Whether a cluster stands out more by a number's range than by its mean."""
    return bool(findings.narrowness[cluster, trait] > abs(findings.traits.effects[cluster, trait]))


# --- A profile as one long table: a row for each cluster, and each value or level.


TIMES = (Kind.DATE, Kind.TIME, Kind.DURATION)
TIMES_AND_RANKS = (*TIMES, Kind.ORDERED)


def long_table(findings: ClusterStats, was_seen: bool) -> dict[str, Any]:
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


def _in_own_form(
    findings: ClusterStats, columns: Ints, kinds: Sequence[str], values: Floats
) -> Any:
    """The values as they are; or as objects, if some are of columns of these kinds."""
    special = [j for j, column in findings.special.items() if column.kind in kinds]
    if not special:
        return values
    objects = values.astype(object)
    for row in np.flatnonzero(np.isin(columns, special)):
        objects[row] = findings.column(columns[row]).value(values[row])
    return objects


# --- The columns that the model never saw, such as churn: each cluster's mean, and how sure it is.
#
# Only these get intervals. The model made its clusters differ in the columns that it saw, so a
# difference there is evidence of nothing.


CONFIDENCE = 0.95


def intervals(findings: ClusterStats) -> tuple[Floats, Floats]:
    """The ends of each mean's interval: Wilson's for a share, and Student's for a number."""
    traits = findings.traits
    tail = (1 - CONFIDENCE) / 2
    n = np.where(findings.n_effective > 0, findings.n_effective, np.nan)
    freedom = np.where(n > 1, n - 1, np.nan)
    center = traits.means.copy()
    reach = stats.t.isf(tail, freedom) * traits.spreads / np.sqrt(freedom)

    is_share = ~traits.asking(VALUE)
    share, n, z = traits.means[:, is_share], n[:, is_share], stats.norm.isf(tail)
    center[:, is_share] = (n * share + z**2 / 2) / (n + z**2)
    reach[:, is_share] = z * np.sqrt(n * share * (1 - share) + z**2 / 4) / (n + z**2)

    low, high = center - reach, center + reach
    # The interval of none or all ends just there, which rounding would miss.
    low[is_share & (traits.means == 0)], high[is_share & (traits.means == 1)] = 0, 1
    return low, high


def worth_telling(findings: ClusterStats, n_levels: int) -> list[int]:
    """Each column's mean or its most telling levels, with the most telling columns first."""
    traits = findings.traits
    told = traits.between_share(findings.sizes.sum())
    ranks = [j for j, column in findings.special.items() if column.kind == Kind.ORDERED]
    dummies = [j for column in findings.special.values() for j in column.sources]
    is_mean = traits.asking(VALUE, IS_TRUE) & ~np.isin(traits.column, ranks + dummies)
    gaps_gather = traits.asking(IS_MISSING) & findings.is_beyond_chance.any(axis=0)
    is_level = traits.asking(IS_LEVEL) & ~findings.is_minor_level
    candidates = np.flatnonzero(is_mean | is_level | gaps_gather)

    of_column: dict[int, list[int]] = {}
    for trait in candidates[np.argsort(-told[candidates], kind="stable")].tolist():
        of_column.setdefault(traits.column[trait], []).append(trait)
    for own in of_column.values():
        levels = [trait for trait in own if traits.question[trait] == IS_LEVEL]
        if len(levels) == 2:  # They mirror each other, and the rarer is the news: churn = yes.
            own.remove(max(levels, key=traits.overall.__getitem__))
    return [trait for own in of_column.values() for trait in own[:n_levels]]


trait_title = title  # TEMP
format_trait = title_of  # TEMP
format_values = worded  # TEMP
format_range = span  # TEMP
confidence_intervals = intervals  # TEMP
top_outcomes = worth_telling  # TEMP
