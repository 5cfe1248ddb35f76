"""The statistics that describe each cluster, and the ranking of what sets it apart.

The unit of description is a *trait*, which is a number for each row: a column's value, or the
indicator of a level, of "at least this level", or of a missing value. The mean of an indicator is
a share, so numbers and categories compare on one scale. For each cluster and trait:

1. The *effect* is the standardized mean difference, (cluster mean − overall mean) / overall SD.
2. The *narrowness* is high if few rows of other clusters lie in the cluster's typical range, from
   its 10th to its 90th percentile. It finds a cluster in the middle of a column, whose effect is 0.
3. Both are tested against a cluster of random rows, with a Bonferroni correction over the traits.
4. The *strength* combines the two. A cluster is described by its strongest significant traits,
   with one trait for each group of redundant columns.

The tests only keep chance differences out of a description. A clustering makes its clusters differ
in its input columns, so significance is no evidence that they are real.

Shapes are in terms of k clusters, d columns and t traits. Nothing here keeps the rows.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np
from scipy.special import rel_entr
from scipy.stats import norm

from clustering._core.model import Record
from clustering._core.stats import ALPHA, SHARE_TOLERANCE, EmpiricalCDF, correlation_ratio
from clustering._core.types import Bools, Floats, Ints
from clustering._explain.data import GroupedTable, LabeledTable, RowSample, one_if_zero
from clustering._ihsk.screening import find_redundancies
from clustering._tables.columns import (
    OTHER_LEVEL,
    BooleanColumn,
    CategoryColumn,
    Column,
    NumberColumn,
    OrderedColumn,
    SetAsideColumn,
)
from clustering._tables.disclosure import TIMES, coarsened, is_withheld

# A limit on time and memory. Quantiles do not add up over blocks, so they come from a sample of
# about this many cells, though of at least this many rows. A smaller table is used whole.
SAMPLED_CELLS, SAMPLED_ROWS = 2**22, 2_000
# A trait is shown only if it has this share of the strength of the cluster's best. A heuristic.
MIN_STRENGTH_SHARE = 0.25


class ClusterStats(Record, tag="findings"):
    """The statistics of one table, or of several tables of the same rows, side by side."""

    # (k,). A share is of the weight.
    clusters: Any
    cluster_names: list[str]
    sizes: Ints
    shares: Floats

    # For each column: its name; how it was read, unless as plain numbers; and the column that it
    # is a function of, or else its own position.
    names: list[Any]
    special: dict[int, Column]
    redundant_with: Ints
    quantiles: Quantiles
    # (k, d): the share of missing values.
    missing: Floats

    traits: Traits
    # (k, t). The effective sample size is the number of equally weighted rows that would estimate
    # the trait's mean as precisely. A strength of −1 marks a trait that is never shown.
    n_effective: Floats
    narrowness: Floats
    strengths: Floats
    is_significant: Bools

    @classmethod
    def of(cls, tables: Sequence[GroupedTable]) -> ClusterStats:
        """Find the traits of each table, and rank them all together."""
        # Any later tables are of words, which are plain numbers and have no quantiles.
        first, parts = tables[0], []
        names: list[Any] = []
        for groups in tables:
            traits = Traits.of(groups)
            parts.append(replace(traits, column=len(names) + traits.column))
            names += groups.names
        # The other spellings of levels are the caller's text, and no description needs them.
        special = {j: column.without_spellings() for j, column in first.schema.readings.items()}
        is_word = np.hstack([np.full(len(groups.names), groups.is_words) for groups in tables])

        quantiles = Quantiles.unknown(first.k, len(names))
        redundant_with, columns = np.arange(len(names)), np.unique(parts[0].column)
        if len(columns) and not first.rows.is_sparse and not first.is_words:
            sample = first.sample(columns, max(SAMPLED_CELLS // len(columns), SAMPLED_ROWS))
            quantiles.estimate(first, columns, sample)
            redundant_with[: len(first.names)] = _redundant_with(first, parts[0], columns, sample)

        traits = Traits.concatenate(parts)
        # Kish's effective sample size, (Σ w)² / Σ w², times the trait's observed share.
        kish_factors = first.weights / one_if_zero(first.squared_weights)
        n_effective = traits.observed * kish_factors[:, None]
        narrowness = _narrowness(traits, quantiles, n_effective)
        return cls(
            clusters=first.clusters,
            cluster_names=first.cluster_names,
            sizes=first.sizes,
            shares=first.shares,
            names=names,
            special=special,
            redundant_with=redundant_with,
            quantiles=quantiles,
            missing=np.hstack([groups.missing for groups in tables]),
            traits=traits,
            n_effective=n_effective,
            narrowness=narrowness,
            strengths=_strengths(traits, narrowness, first, is_word),
            is_significant=_mean_is_significant(traits, n_effective) | (narrowness > 0),
        )

    @classmethod
    def of_inputs(cls, labeled: LabeledTable) -> ClusterStats:
        """The statistics of the columns that the model saw, and of the words of any text."""
        stats = cls.of(labeled.descriptive_tables)
        require_traits(stats.traits)
        return stats

    def column(self, position: int) -> Column:
        """How a column was read."""
        return self.special.get(position, NumberColumn())

    def positions(self, *classes: type[Column]) -> list[int]:
        """The columns that are of any of these classes. Plain numbers are never among them."""
        return [j for j, column in self.special.items() if isinstance(column, classes)]

    @property
    def withheld(self) -> list[int]:
        """The columns that have no level to show."""
        return [j for j, column in self.special.items() if is_withheld(column)]

    def stands_out(self, cluster: int) -> bool:
        """Whether any trait that may be shown sets a cluster apart significantly."""
        return bool((self.is_significant[cluster] & (self.strengths[cluster] > 0)).any())

    def top_traits(self, cluster: int) -> Ints:
        """The traits that set a cluster apart, strongest first.

        A column and those that are redundant with it have at most one trait among them. Traits
        that are not significant are given only for a cluster that has no others.
        """
        traits, strengths = self.traits, self.strengths[cluster]
        # A number has all the information of its bins or its other units, so it replaces them.
        numbers = traits.column[traits.is_kind(VALUE) & (strengths >= 0)]
        sources = self.redundant_with[traits.column]
        is_function_of_number = (sources != traits.column) & np.isin(sources, numbers)
        if self.stands_out(cluster):
            strengths = np.where(self.is_significant[cluster], strengths, 0)
        strengths = np.where(is_function_of_number, -1, strengths)
        ranked = traits.strongest_per_group(cluster, strengths, sources)
        return ranked[strengths[ranked] >= MIN_STRENGTH_SHARE * strengths.max()]


def source_positions(special: dict[int, Column]) -> list[int]:
    """The columns that others are derived from: a category's dummies, and the lists behind tags."""
    return [j for column in special.values() for j in column.sources]


# --- Traits and their effects ---


# The kinds of trait. IS_TRUE is the value of a column of nothing but 0 and 1. Pickles hold these
# codes.
VALUE, IS_LEVEL, AT_LEAST_LEVEL, IS_MISSING, IS_TRUE = range(5)
# Strengths that agree to this many decimals are tied, so that rounding error decides no ranking.
TIED_DECIMALS = 9


class Traits(Record, tag="traits"):
    """Some traits and their moments, in the units of X. The last axis of each field is by trait."""

    # (t,): the position of the column, the kind of trait, and the code of its level, if it has one.
    column: Ints
    kind: Ints
    level: Ints
    # (k, t): the weight of the rows in which the trait is observed, and its mean and standard
    # deviation in them; NaN if there are none.
    observed: Floats
    means: Floats
    stds: Floats
    # (t,): its mean and standard deviation in the whole table.
    overall_mean: Floats
    overall_std: Floats
    # (k, t): the standardized mean difference, (means − overall_mean) / overall_std, or else 0.
    effects: Floats

    @classmethod
    def of(cls, groups: GroupedTable) -> Traits:
        """All traits of a table. A column that was set aside has none.

        Besides the values, there is an indicator for each column that has missing values, for each
        level that occurs, and for each cut between two ordered levels.
        """
        incomplete = np.flatnonzero(groups.missing.any(axis=0))
        columns = np.setdiff1d(incomplete, groups.schema.positions(SetAsideColumn))
        counts = groups.missing[:, columns] * groups.weights[:, None]
        parts = [_value_traits(groups), _indicators(IS_MISSING, columns, 0, counts, groups.weights)]

        for position, counts in groups.level_counts().items():
            occurs = counts.any(axis=0)
            levels, counts = np.flatnonzero(occurs) + OTHER_LEVEL, counts[:, occurs]
            totals = counts.sum(axis=1)
            parts.append(_indicators(IS_LEVEL, position, levels, counts, totals))
            if isinstance(groups.schema.column(position), OrderedColumn):
                at_least = counts[:, ::-1].cumsum(axis=1)[:, ::-1]
                # Every row has at least the lowest level.
                parts.append(_indicators(AT_LEAST_LEVEL, position, levels, at_least, totals)[1:])
        return cls.concatenate(parts)

    @classmethod
    def concatenate(cls, parts: Sequence[Traits]) -> Traits:
        """The traits of all parts, in order."""
        by_field = ([getattr(part, field.name) for part in parts] for field in fields(cls))
        return cls(*map(np.hstack, by_field))

    def __len__(self) -> int:
        return len(self.column)

    def __getitem__(self, index: Ints | Bools | slice) -> Traits:
        return Traits(*(getattr(self, field.name)[..., index] for field in fields(self)))

    def is_kind(self, *kinds: int) -> Bools:
        """(t,): which traits are of any of these kinds."""
        return np.isin(self.kind, kinds)

    def complements(self) -> Ints:
        """(t,): for a level of a column that has just two, the other one; otherwise itself."""
        is_level, complements = self.is_kind(IS_LEVEL), np.arange(len(self))
        pairs = np.flatnonzero(is_level & (np.bincount(self.column, is_level)[self.column] == 2))
        complements[pairs] = pairs.reshape(-1, 2)[:, ::-1].ravel()
        return complements

    def explained_variance(self, n_rows: int) -> Floats:
        """(t,): the correlation ratio η², times the share of the rows in which it is observed."""
        ratios = correlation_ratio(self.observed, self.observed * self.effects, variances=1.0)
        return ratios * self.observed.sum(axis=0) / n_rows

    def strongest_per_group(self, cluster: int, strengths: Floats, groups: Ints) -> Ints:
        """One cluster's strongest trait in each group of traits, strongest first.

        `strengths` and `groups` are (t,). The two levels of a binary category tie, and then the
        one that is over-represented in the cluster wins.
        """
        is_below_mean = self.effects[cluster] < 0
        order = np.lexsort([is_below_mean, groups, -strengths.round(TIED_DECIMALS)])
        _, first_of_group = np.unique(groups[order], return_index=True)
        return order[np.sort(first_of_group)]

    def evaluate(self, cells: Floats) -> Floats:
        """(n, t): the traits of some rows, from their encoded values in each trait's column.

        Only for VALUE, IS_TRUE and IS_LEVEL. A missing value stays NaN.
        """
        values = np.where(self.kind == IS_LEVEL, cells == self.level, cells)
        return np.where(np.isnan(cells), np.nan, values)

    def standardize(self, values: Floats) -> Floats:
        """(n, t): the z-scores of some values of the traits. A missing value gets the mean's, 0."""
        z_scores = (values - self.overall_mean) / one_if_zero(self.overall_std)
        return np.where(np.isnan(z_scores), 0, z_scores)


def coordinate_traits(groups: GroupedTable) -> Traits:
    """The traits that serve as a row's coordinates: values, and categories' one-hot levels."""
    traits = Traits.of(groups)
    is_category = np.isin(traits.column, groups.schema.positions(CategoryColumn))
    is_level = is_category & traits.is_kind(IS_LEVEL) & (traits.level != OTHER_LEVEL)
    is_coordinate = traits.is_kind(VALUE, IS_TRUE) | is_level
    return require_traits(traits[is_coordinate & groups.schema.may_cluster[traits.column]])


def require_traits(traits: Traits) -> Traits:
    """Return the traits, or raise if there are none."""
    if not len(traits):
        raise ValueError(
            "Every column of X is an ID, free text or empty, so none can describe the "
            "clusters. For text, pass the pipeline that vectorizes it."
        )
    return traits


def _value_traits(groups: GroupedTable) -> Traits:
    """A trait for each column that is encoded as a quantity: numbers, times, booleans and ranks."""
    schema, columns = groups.schema, np.arange(groups.rows.n_columns)
    observed, is_observed = groups.observed, groups.observed > 0
    means = np.where(is_observed, groups.unscale(groups.means), np.nan)
    stds = np.sqrt(groups.within_ss / np.where(is_observed, observed, np.nan)) * groups.scale
    scaled_std = np.sqrt(groups.total_ss / one_if_zero(observed.sum(axis=0)))
    mean = np.where(is_observed.any(axis=0), groups.unscale(groups.grand_mean), np.nan)
    std, effects = scaled_std * groups.scale, groups.centered_means / one_if_zero(scaled_std)

    # Numbers from 0 to 1 with a mean of p reach the variance p·(1 − p) only if all are 0 or 1.
    numbers = schema.positions(NumberColumn)
    unit = numbers[(groups.box.low[numbers] == 0) & (groups.box.high[numbers] == 1)]
    binary = unit[np.isclose(std[unit] ** 2, mean[unit] * (1 - mean[unit]), rtol=1e-9, atol=0)]
    kinds, no_levels = np.full_like(columns, VALUE), np.zeros_like(columns)
    kinds[binary] = kinds[schema.positions(BooleanColumn)] = IS_TRUE

    traits = Traits(columns, kinds, no_levels, observed, means, stds, mean, std, effects)
    others = schema.positions(CategoryColumn, SetAsideColumn)
    return traits[np.delete(columns, others)] if len(others) else traits


def _indicators(
    kind: int, columns: Ints | int, levels: Ints | int, counts: Floats, totals: Floats
) -> Traits:
    """Bernoulli traits, with mean p = counts / totals and standard deviation √(p·(1 − p)).

    `counts` is (k, t), the weight of the rows that have each trait. `totals` is (k,), the weight of
    the rows in which the traits are observed. `columns` and `levels` broadcast to (t,).
    """
    observed = np.broadcast_to(totals[:, None], counts.shape)
    shares = np.where(observed > 0, counts / one_if_zero(observed), np.nan).clip(max=1)
    overall = (counts.sum(axis=0) / (totals.sum() or 1)).clip(max=1)
    stds, std = np.sqrt(shares * (1 - shares)), np.sqrt(overall * (1 - overall))
    effects = np.where(observed > 0, (shares - overall) / one_if_zero(std), 0)
    columns, kinds, levels = np.broadcast_arrays(columns, kind, levels)
    return Traits(columns, kinds, levels, observed, shares, stds, overall, std, effects)


# --- Quantiles ---


# The ends of the typical range, and the median between them.
QUANTILES = (0.1, 0.5, 0.9)
LOW, MEDIAN, HIGH = range(3)
# A cluster has quantiles only if this many of its rows, or all of them, were sampled. A heuristic.
MIN_QUANTILE_ROWS = 20


class Quantiles(Record, tag="ranges"):
    """The QUANTILES of each column. NaN for a category, a sparse table, or too few sampled rows."""

    # (3, k, d) and (3, d).
    by_cluster: Floats
    overall: Floats
    # (k, d): the share of a cluster's rows that its typical range covers, which ties can make more
    # than 80%; and the share of all rows that the same range covers.
    cluster_coverage: Floats
    overall_coverage: Floats
    # (k,): the share of each cluster's rows that were sampled.
    sampled_share: Floats

    @classmethod
    def unknown(cls, k: int, d: int) -> Quantiles:
        """No quantiles, for k clusters and d columns."""
        by_cluster = np.full((len(QUANTILES), k, d), np.nan)
        coverages = np.full((k, d), np.nan)
        return cls(by_cluster, by_cluster[:, 0].copy(), coverages, coverages.copy(), np.ones(k))

    def estimate(self, groups: GroupedTable, columns: Ints, sample: RowSample) -> None:
        """Fill in the quantiles of some columns of a table, from a sample of those columns.

        A quantile is some row's value, so it is coarsened. The coverages are of the exact ranges.
        """
        has_order = ~np.isin(columns, groups.schema.positions(CategoryColumn))
        columns, points = columns[has_order], sample.X[:, has_order]
        weights, is_time = sample.weights, np.isin(columns, groups.schema.positions(*TIMES))
        ranges = self.by_cluster[..., columns]  # A copy, for the exact quantiles.

        counts = np.bincount(sample.codes, minlength=groups.k)
        self.sampled_share[:] = counts / groups.sizes
        rows_of = np.split(np.argsort(sample.codes, kind="stable"), counts.cumsum())
        for cluster in np.flatnonzero(counts >= np.minimum(groups.sizes, MIN_QUANTILE_ROWS)):
            own_points, own_weights = points[rows_of[cluster]], weights[rows_of[cluster]]
            own = EmpiricalCDF.of(own_points, own_weights)
            low, _, high = exact = ranges[:, cluster] = own.quantiles(QUANTILES)
            covered = own_weights @ ((low <= own_points) & (own_points <= high))
            observed = own_weights @ ~np.isnan(own_points)
            self.by_cluster[:, cluster, columns] = coarsened(exact, own.values, is_time)
            self.cluster_coverage[cluster, columns] = covered / one_if_zero(observed)

        cdf = EmpiricalCDF.of(points, weights)
        self.overall[:, columns] = coarsened(cdf.quantiles(QUANTILES), cdf.values, is_time)
        self.overall_coverage[:, columns] = cdf.coverage(ranges[LOW], ranges[HIGH])


# --- Redundant columns ---


# A limit on time: redundancies are sought in about this many rows, and among this many of the
# columns that the clusters explain best.
COMPARED_ROWS, COMPARED_COLUMNS = 2_000, 60


def _redundant_with(groups: GroupedTable, traits: Traits, columns: Ints, sample: RowSample) -> Ints:
    """(d,): the column that each is a function of, or else itself. `sample` is of `columns`."""
    explained = np.zeros(groups.rows.n_columns)
    np.maximum.at(explained, traits.column, traits.explained_variance(groups.n_rows))
    best = np.sort(np.argsort(-explained[columns], kind="stable")[:COMPARED_COLUMNS])
    rows = slice(None, None, 1 + len(sample.codes) // COMPARED_ROWS)
    cells, codes, compared = sample.X[rows, best], sample.codes[rows], columns[best]

    def is_constant_in_clusters(j: int) -> bool:
        pairs = np.column_stack([codes, cells[:, j]])[~np.isnan(cells[:, j])]
        return len(np.unique(pairs, axis=0)) == len(np.unique(pairs[:, 0]))

    redundant_with = np.arange(groups.rows.n_columns)
    for j, source in enumerate(find_redundancies(cells, groups.schema.n_levels[compared])):
        # A column with one value in each cluster is a function of any column that separates the
        # clusters. It is a fact of its own, unless its source has one value in each too.
        if source != j and (not is_constant_in_clusters(j) or is_constant_in_clusters(source)):
            redundant_with[compared[j]] = compared[source]
    return redundant_with


# --- Strength and significance ---


def _narrowness(traits: Traits, quantiles: Quantiles, n_effective: Floats) -> Floats:
    """(k, t): 1 − overall coverage / cluster coverage of a cluster's typical range, from 0 to 1.

    If the cluster were random rows, the range would cover as much of the table as of the cluster.
    The result is 0 unless a z-test finds that it covers less, and for a trait that is no VALUE.
    As it rests on shares of the rows, a long tail or an outlier does not sway it.
    """
    own = quantiles.cluster_coverage[:, traits.column]
    overall = quantiles.overall_coverage[:, traits.column]
    n_sampled = n_effective * quantiles.sampled_share[:, None]
    # The test is conservative, as it takes the greatest standard deviation of an indicator, ½.
    margin = np.sqrt(_critical_values(traits) / one_if_zero(n_sampled)) / 2
    is_narrow = own - overall > margin + SHARE_TOLERANCE
    return np.where(is_narrow & traits.is_kind(VALUE), 1 - overall / one_if_zero(own), 0)


def _strengths(traits: Traits, narrowness: Floats, groups: GroupedTable, is_word: Bools) -> Floats:
    """(k, t): √(effect² + narrowness²) · √(observed share), the heuristic that ranks the traits.

    Either a large effect or a narrow range is enough, and a trait that is mostly missing counts for
    less. One that says nothing of the cluster gets 0, and one that is never to be shown gets −1.
    `groups` is the first table, and `is_word` is (d,).
    """
    effects, observed, is_value = traits.effects, traits.observed, traits.is_kind(VALUE)
    strengths = np.hypot(effects, narrowness) * np.sqrt(observed / groups.weights[:, None])
    # To lack the missing values or the words of other clusters says nothing of this one.
    must_be_present = traits.is_kind(IS_MISSING) | is_word[traits.column]
    strengths[must_be_present & (effects < 0)] = 0
    # Nor does the rare level of a single row, though its effect can be large.
    counts = np.rint(np.where(is_value, 0, traits.means) * observed)
    strengths[(counts == 1) & (observed > 1) & (effects > 0)] = 0
    # A mean rank is in no unit that the caller knows, so the column's levels stand for it.
    strengths[:, is_value & np.isin(traits.column, groups.schema.positions(OrderedColumn))] = -1
    # Likewise, a category stands for the dummies that it was derived from.
    strengths[:, np.isin(traits.column, source_positions(groups.schema.readings))] = -1
    return strengths


def _mean_is_significant(traits: Traits, n_effective: Floats) -> Bools:
    """(k, t): which means are too far from the overall mean to be those of as many random rows.

    A value has a z-test, with z² = n · effect². An indicator with shares p in the cluster and q
    overall has a likelihood-ratio test, G = 2n · KL(p ‖ q), which holds for rare levels too.
    """
    # An outlier moves its cluster's mean, but widens the cluster too. So the z-test takes the
    # greater of the cluster's standard deviation and the table's.
    widening = np.fmax(traits.stds / one_if_zero(traits.overall_std), 1)
    per_row = (traits.effects / widening) ** 2
    is_indicator = ~traits.is_kind(VALUE)
    p, q = traits.means[:, is_indicator], traits.overall_mean[is_indicator]
    per_row[:, is_indicator] = 2 * np.nan_to_num(rel_entr(p, q) + rel_entr(1 - p, 1 - q), posinf=0)
    critical = _critical_values(traits)
    return (n_effective * per_row > critical) & (critical > 0)


def _critical_values(traits: Traits) -> Floats:
    """(k, t): the value that a χ² statistic with one degree of freedom must exceed, z²·(1 − nⱼ/n).

    z is the two-sided critical value at the level ALPHA / t (Bonferroni), so a cluster of random
    rows has any significant trait with a probability of about ALPHA at most. The second factor is
    the finite population correction, for a mean of nⱼ out of the table's n rows.
    """
    correction = 1 - traits.observed / one_if_zero(traits.observed.sum(axis=0))
    return norm.isf(ALPHA / 2 / max(len(traits), 1)) ** 2 * correction
