"""All that is known of each cluster, cut loose from the rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import special, stats

from clustering._core.model import Record
from clustering._core.types import Bools, Floats, Ints
from clustering._explain.data import GroupedTable, LabeledTable, RowSample, or_one
from clustering._ihsk.screening import originals
from clustering._tables.schema import OTHER_LEVEL, Column, Kind

# Ranges do not add up over blocks. They come from a sample of about this many cells, though of
# this many rows at least, and so from all rows of a table that is no larger.
SAMPLED_CELLS, SAMPLED_ROWS = 2**22, 2_000
# A trait is worth telling if it is at least this share as strong as the cluster's strongest.
MIN_STRENGTH_SHARE = 0.25
# A category with more levels than this may be of people or accounts that have several rows each.
MANY_LEVELS = 20
# One of those levels is major if this share of some cluster has it.
MAJOR_SHARE = 0.25


@dataclass(frozen=True, eq=False)
class ClusterStats(Record, tag="findings"):
    """The traits of one table, or of several that have the same rows, side by side."""

    # For each cluster. Its share is of the weight.
    clusters: Any
    cluster_names: list[str]
    sizes: Ints
    shares: Floats

    # For each column: its name, its reading unless it is of plain numbers, and the column that it
    # restates or else itself.
    names: list[Any]
    special: dict[int, Column]
    restates: Ints
    ranges: Ranges
    # Each cluster's share of gaps in each column.
    missing: Floats

    # For each cluster and trait; see `ranking`. Rows of unequal weights tell as much as
    # `n_effective` rows of equal ones would.
    traits: Traits
    n_effective: Floats
    narrowness: Floats
    strengths: Floats
    is_beyond_chance: Bools

    @classmethod
    def of(cls, parts: Sequence[GroupedTable]) -> ClusterStats:
        """Find the traits of each part, and rank them all together."""
        names: list[Any] = []
        special: dict[int, Column] = {}
        traits_of_parts, ranges_of_parts, restates = [], [], []
        for groups in parts:
            start = len(names)
            own_traits = Traits.of(groups)
            own_ranges, own_restates = _from_a_sample(groups, own_traits)
            names += groups.names
            special |= {start + j: column for j, column in groups.schema.readings.items()}
            traits_of_parts.append(own_traits.shifted(start))
            ranges_of_parts.append(own_ranges)
            restates.append(start + own_restates)
        traits, ranges = Traits.joined(traits_of_parts), Ranges.joined(ranges_of_parts)
        is_word = np.hstack([np.full(len(groups.names), groups.is_words) for groups in parts])

        # Kish's effective size: (Σ weight)² / Σ weight².
        n_effective = traits.known * (groups.weights / or_one(groups.squared_weights))[:, None]
        narrowness = ranking_narrowness(traits, ranges, n_effective)
        return cls(
            clusters=groups.clusters,
            cluster_names=groups.cluster_names,
            sizes=groups.sizes,
            shares=groups.shares,
            names=names,
            # A column's other spellings are the caller's text, and are not needed to word it.
            special={j: replace(column, spellings={}) for j, column in special.items()},
            restates=np.hstack(restates),
            ranges=ranges,
            missing=np.hstack([groups.missing for groups in parts]),
            traits=traits,
            n_effective=n_effective,
            narrowness=narrowness,
            strengths=strengths(traits, groups.weights, special, is_word, narrowness),
            is_beyond_chance=is_beyond_chance(traits, n_effective) | (narrowness > 0),
        )

    @classmethod
    def of_seen(cls, labeled: LabeledTable) -> ClusterStats:
        """Of the columns that the model saw."""
        findings = cls.of(labeled.descriptions())
        refusing_none(findings.traits)
        return findings

    @classmethod
    def of_unseen(cls, labeled: LabeledTable) -> ClusterStats | None:
        """Of the other columns, if there are any."""
        groups = labeled.unseen_columns()
        return None if groups is None else cls.of([groups])

    def column(self, position: int) -> Column:
        """How a column was read."""
        return self.special.get(position, Column())

    @property
    def set_aside(self) -> list[Any]:
        """The names of the columns that describe nothing. A column of lists has its tags."""
        sources = {j for column in self.special.values() for j in column.sources}
        aside = [j for j, column in self.special.items() if column.kind == Kind.SET_ASIDE]
        return [self.names[j] for j in aside if j not in sources]

    @property
    def is_minor_level(self) -> Bools:
        """Which traits ask for one level among many, which few rows of any cluster have."""
        long = [j for j, column in self.special.items() if len(column.levels) > MANY_LEVELS]
        is_one_of_many = np.isin(self.traits.column, long) & self.traits.asking(IS_LEVEL)
        return is_one_of_many & ~(self.traits.means >= MAJOR_SHARE).any(axis=0)

    def stands_out(self, cluster: int) -> bool:
        """Whether anything sets a cluster apart beyond chance."""
        return bool((self.is_beyond_chance[cluster] & (self.strengths[cluster] > 0)).any())

    def worth_telling(self, cluster: int) -> Ints:
        """The traits that set a cluster apart, strongest first.

        A column has one at most, which also stands for the columns that restate it. What may be
        chance is told only of a cluster that has nothing better.
        """
        strengths = self.strengths[cluster]
        if self.stands_out(cluster):
            strengths = np.where(self.is_beyond_chance[cluster], strengths, 0)
        families = self.restates[self.traits.column]
        # A number says all that its bands or its other units say, so it speaks for them always.
        numbers = self.traits.column[self.traits.asking(VALUE) & (self.strengths[cluster] >= 0)]
        is_echo = (families != self.traits.column) & np.isin(families, numbers)
        strengths = np.where(is_echo, -1, strengths)
        ranked = self.traits.strongest_of_each(cluster, strengths, families)
        return ranked[strengths[ranked] >= MIN_STRENGTH_SHARE * strengths.max()]

    of_inputs = of_seen  # TEMP
    of_outcomes = of_unseen  # TEMP

    @property  # TEMP
    def quantiles(self) -> Ranges:
        return self.ranges

    @property  # TEMP
    def redundant_with(self) -> Ints:
        return self.restates

    @property  # TEMP
    def is_significant(self) -> Bools:
        return self.is_beyond_chance

    top_traits = worth_telling  # TEMP


def _from_a_sample(groups: GroupedTable, traits: Traits) -> tuple[Ranges, Ints]:
    """The columns' ranges, and the one that each restates. Words and sparse tables have neither."""
    k, d = groups.means.shape
    columns = np.unique(traits.column)
    if groups.rows.is_sparse or groups.is_words or not len(columns):
        return Ranges.unknown(k, d), np.arange(d)
    sample = groups.sample(columns, max(SAMPLED_CELLS // len(columns), SAMPLED_ROWS))
    restates = restated_columns(groups, traits, columns, sample)
    return Ranges.of(groups, columns, sample), restates


# --- What can set a cluster apart: a column's value, one of its levels, or its gaps.
#
# Each trait is a number for each row: the value, or else 1 if the row has the trait and 0 if not.
# So its mean may be a share, and the effects of all traits can be compared.


# What a trait asks of its column. IS_TRUE is the value of a column of nothing but 0 and 1.
VALUE, IS_LEVEL, AT_LEAST_LEVEL, IS_MISSING, IS_TRUE = range(5)
# Effects that agree to this many decimals are tied.
TIED_DECIMALS = 9


@dataclass(frozen=True, eq=False)
class Traits(Record, tag="traits"):
    """Arrays of shape (traits,) or (clusters, traits)."""

    column: Ints
    question: Ints
    level: Ints
    # The weight of the rows for which the trait is known, and its mean and standard deviation in
    # them; NaN if there are none.
    known: Floats
    means: Floats
    spreads: Floats
    # Its mean and its standard deviation in the whole table.
    overall: Floats
    spread: Floats
    # (means − overall) / spread, or 0 where that has no value.
    effects: Floats

    @classmethod
    def of(cls, groups: GroupedTable) -> Traits:
        """All traits of a table. A column that was set aside has none."""
        parts = [_values(groups), _gaps(groups)]
        for position, counts in groups.level_counts().items():
            is_ordered = groups.schema.column(position).kind == Kind.ORDERED
            parts += _levels(position, counts, is_ordered)
        return cls.joined(parts)

    @classmethod
    def joined(cls, parts: Sequence[Traits]) -> Traits:
        """The traits of all parts."""
        by_field = zip(*(part._arrays() for part in parts), strict=True)
        return cls(*(np.concatenate(arrays, axis=-1) for arrays in by_field))

    def __len__(self) -> int:
        return len(self.column)

    def __getitem__(self, index: Ints | Bools) -> Traits:
        return Traits(*(array[..., index] for array in self._arrays()))

    def shifted(self, n_columns: int) -> Traits:
        """The same traits, with this many columns put before theirs."""
        return replace(self, column=self.column + n_columns)

    def asking(self, *questions: int) -> Bools:
        """Which traits ask one of these questions."""
        return np.isin(self.question, questions)

    def between_share(self, n_rows: int) -> Floats:
        """The share of each trait's variance that lies between clusters; less if it has gaps."""
        return (self.known * self.effects**2).sum(axis=0) / n_rows

    def strongest_of_each(self, cluster: int, strengths: Floats, families: Ints) -> Ints:
        """For one cluster, the strongest trait in each family of traits, strongest first.

        The two levels of a column tie, and then the one that the cluster has more of wins.
        """
        is_lacking = self.effects[cluster] < 0
        falling = np.lexsort([is_lacking, families, -strengths.round(TIED_DECIMALS)])
        _, first_of_family = np.unique(families[falling], return_index=True)
        return falling[np.sort(first_of_family)]

    def measure(self, cells: Floats) -> Floats:
        """Each row's value or level traits, from its cell in each one's column."""
        answers = np.where(self.question == IS_LEVEL, cells == self.level, cells)
        return np.where(np.isnan(cells), np.nan, answers)

    def standardized(self, values: Floats) -> Floats:
        """Values of the traits as effects. A gap counts as the overall mean."""
        effects = (values - self.overall) / or_one(self.spread)
        return np.where(np.isnan(effects), 0, effects)

    def _arrays(self) -> list[Any]:
        return [getattr(self, field.name) for field in fields(self)]

    @property  # TEMP
    def kind(self) -> Ints:
        return self.question

    is_kind = asking  # TEMP

    @property  # TEMP
    def observed(self) -> Floats:
        return self.known

    @property  # TEMP
    def stds(self) -> Floats:
        return self.spreads

    @property  # TEMP
    def overall_std(self) -> Floats:
        return self.spread

    @property  # TEMP
    def overall_mean(self) -> Floats:
        return self.overall

    explained_variance = between_share  # TEMP
    strongest_per_group = strongest_of_each  # TEMP
    evaluate = measure  # TEMP
    standardize = standardized  # TEMP


def coordinates(groups: GroupedTable) -> Traits:
    """The traits that place a row: each column's value or, in a category, each of its levels."""
    traits = Traits.of(groups)
    is_category = np.isin(traits.column, groups.schema.positions(Kind.CATEGORY))
    is_level = is_category & traits.asking(IS_LEVEL) & (traits.level != OTHER_LEVEL)
    is_wanted = traits.asking(VALUE, IS_TRUE) | is_level
    return refusing_none(traits[is_wanted & groups.schema.may_cluster[traits.column]])


def refusing_none(traits: Traits) -> Traits:
    """The traits, if there are any."""
    if not len(traits):
        raise ValueError(
            "Every column of X is an ID, free text or empty, so none can describe the "
            "clusters. For text, pass the pipeline that vectorizes it."
        )
    return traits


def _values(groups: GroupedTable) -> Traits:
    """The traits of the columns that are numbers, or stand for numbers."""
    columns = np.arange(groups.rows.n_columns)
    has_rows = groups.known > 0
    spread = np.sqrt(groups.total / groups.n_known)
    spreads = np.sqrt(groups.within / or_one(groups.known))
    overall = np.where(has_rows.any(axis=0), groups.in_units(groups.mean), np.nan)
    traits = Traits(
        column=columns,
        question=np.where(_are_flags(groups, overall, spread), IS_TRUE, VALUE),
        level=np.zeros_like(columns),
        known=groups.known,
        means=np.where(has_rows, groups.in_units(groups.means), np.nan),
        spreads=np.where(has_rows, spreads * groups.scale, np.nan),
        overall=overall,
        spread=spread * groups.scale,
        effects=groups.offsets / or_one(spread),
    )
    others = groups.schema.positions(Kind.CATEGORY, Kind.SET_ASIDE)
    return traits[np.delete(columns, others)] if len(others) else traits


def _are_flags(groups: GroupedTable, mean: Floats, spread: Floats) -> Bools:
    """The columns of nothing but 0 and 1. No others in that range reach a variance of p·(1 − p)."""
    is_flag = np.zeros(len(mean), bool)
    numbers = groups.schema.positions(Kind.NUMBER)
    in_range = numbers[(groups.box.low[numbers] == 0) & (groups.box.high[numbers] == 1)]
    share, variance = mean[in_range], (spread[in_range] * groups.scale[in_range]) ** 2
    is_flag[in_range] = np.isclose(variance, share * (1 - share), rtol=1e-9, atol=0)
    is_flag[groups.schema.positions(Kind.BOOLEAN)] = True
    return is_flag


def _gaps(groups: GroupedTable) -> Traits:
    """A trait for each column that has gaps."""
    with_gaps = np.flatnonzero(groups.missing.any(axis=0))
    columns = np.setdiff1d(with_gaps, groups.schema.positions(Kind.SET_ASIDE))
    gaps = groups.missing[:, columns] * groups.weights[:, None]
    return _shares(columns, IS_MISSING, np.zeros_like(columns), gaps, groups.weights)


def _levels(position: int, counts: Floats, is_ordered: bool) -> list[Traits]:
    """A trait for each level that occurs; and if they have an order, for each cut between two."""
    occurs = counts.any(axis=0)
    levels = np.flatnonzero(occurs) + OTHER_LEVEL
    counts = counts[:, occurs]
    known = counts.sum(axis=1)
    columns = np.full_like(levels, position)
    parts = [_shares(columns, IS_LEVEL, levels, counts, known)]
    if is_ordered:
        at_least = counts[:, ::-1].cumsum(axis=1)[:, ::-1]
        parts.append(_shares(columns[1:], AT_LEAST_LEVEL, levels[1:], at_least[:, 1:], known))
    return parts


def _shares(columns: Ints, question: int, levels: Ints, counts: Floats, known: Floats) -> Traits:
    """Traits that rows of weight `counts` have in each cluster, among rows of weight `known`."""
    has_rows = known[:, None] > 0
    shares = np.where(has_rows, counts / or_one(known)[:, None], np.nan).clip(max=1)
    overall = (counts.sum(axis=0) / (known.sum() or 1)).clip(max=1)
    spread = np.sqrt(overall * (1 - overall))
    return Traits(
        column=columns,
        question=np.full_like(columns, question),
        level=levels,
        known=np.broadcast_to(known[:, None], counts.shape),
        means=shares,
        spreads=np.sqrt(shares * (1 - shares)),
        overall=overall,
        spread=spread,
        effects=np.where(has_rows, (shares - overall) / or_one(spread), 0),
    )


# --- The median and the typical range of each column, in each cluster and in all rows.


# The typical range leaves out a tenth of the rows at either end. The median lies between.
QUANTILES = (0.1, 0.5, 0.9)
LOW, MEDIAN, HIGH = range(3)
# A sample of a cluster needs this many rows to give them.
LEAST_ROWS = 20
# Sums of weights that differ by less than this share differ only by rounding.
ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class Ranges(Record, tag="ranges"):
    """NaN for a category, a sparse table, or a cluster with too few sampled rows."""

    # The QUANTILES, of shapes (quantiles, clusters, columns) and (quantiles, columns).
    of_clusters: Floats
    overall: Floats
    # For each cluster and column: the share of its own rows that lie in its typical range, which
    # ties make more than 80%, and the share of all rows that do.
    own_inside: Floats
    all_inside: Floats
    # The share of each cluster's rows that were sampled.
    sampled: Floats

    @classmethod
    def unknown(cls, k: int, d: int) -> Ranges:
        """No ranges, for k clusters and d columns."""
        shapes = (len(QUANTILES), k, d), (len(QUANTILES), d), (k, d), (k, d)
        of_clusters, overall, own_inside, all_inside = (np.full(each, np.nan) for each in shapes)
        return cls(of_clusters, overall, own_inside, all_inside, sampled=np.ones(k))

    @classmethod
    def of(cls, groups: GroupedTable, columns: Ints, sample: RowSample) -> Ranges:
        """The ranges of a table, from a sample of some of its columns."""
        k, d = groups.means.shape
        ranges = cls.unknown(k, d)
        has_order = ~np.isin(columns, groups.schema.positions(Kind.CATEGORY))
        columns, points = columns[has_order], sample.points[:, has_order]
        weights = sample.stands_for

        counts = np.bincount(sample.codes, minlength=k)
        ranges.sampled[:] = counts / groups.sizes
        rows_of = np.split(np.argsort(sample.codes, kind="stable"), counts.cumsum())
        for cluster in np.flatnonzero(counts >= np.minimum(groups.sizes, LEAST_ROWS)):
            own_points, own_weights = points[rows_of[cluster]], weights[rows_of[cluster]]
            found = SortedColumns.of(own_points, own_weights).quantiles()
            inside = own_weights @ ((found[LOW] <= own_points) & (own_points <= found[HIGH]))
            known = own_weights @ ~np.isnan(own_points)
            ranges.of_clusters[:, cluster, columns] = found
            ranges.own_inside[cluster, columns] = inside / or_one(known)

        everything = SortedColumns.of(points, weights)
        low, high = ranges.of_clusters[LOW][:, columns], ranges.of_clusters[HIGH][:, columns]
        ranges.overall[:, columns] = everything.quantiles()
        ranges.all_inside[:, columns] = everything.shares_between(low, high)
        return ranges

    @classmethod
    def joined(cls, parts: list[Ranges]) -> Ranges:
        """The ranges of several tables, side by side."""
        return cls(
            of_clusters=np.dstack([part.of_clusters for part in parts]),
            overall=np.hstack([part.overall for part in parts]),
            own_inside=np.hstack([part.own_inside for part in parts]),
            all_inside=np.hstack([part.all_inside for part in parts]),
            sampled=np.min([part.sampled for part in parts], axis=0),
        )

    @property  # TEMP
    def by_cluster(self) -> Floats:
        return self.of_clusters


class SortedColumns(NamedTuple):
    """Each column's values, rising and with its gaps last, and the share of its weight so far.

    `np.nanquantile` takes weights only from NumPy 2. For many small clusters it is also a hundred
    times as slow as a sort, as it goes through the columns in Python.
    """

    values: Floats
    # One column stands for all where they are the same.
    so_far: Floats

    @classmethod
    def of(cls, points: Floats, weights: Floats) -> SortedColumns:
        n_known = len(points) - np.isnan(points).sum(axis=0)
        if weights.min() == weights.max():  # A sort is five times as fast as an argsort.
            counts = np.arange(1, len(points) + 1)[:, None]
            has_gaps = (n_known < len(points)).any()
            so_far = counts / (or_one(n_known) if has_gaps else len(points))
            return cls(np.sort(points, axis=0), so_far)
        order = np.argsort(points, axis=0)
        so_far = weights[order].cumsum(axis=0)
        known_weight = so_far[n_known - 1, np.arange(len(n_known))]
        return cls(np.take_along_axis(points, order, axis=0), so_far / known_weight)

    def quantiles(self) -> Floats:
        """The QUANTILES. One that falls just between two rows is their mean, as a median is."""
        shares = np.array(QUANTILES)[:, None, None]
        below = (self.so_far < shares - ROUNDING).sum(axis=1)
        above = (self.so_far < shares + ROUNDING).sum(axis=1)
        columns = np.arange(self.values.shape[1])
        return self.values[below, columns] / 2 + self.values[above, columns] / 2

    def shares_between(self, low: Floats, high: Floats) -> Floats:
        """For (ranges, columns) ends, the share of each column's weight from one to the other."""
        shares = np.empty(low.shape)
        so_far = np.broadcast_to(self.so_far, self.values.shape)
        for j, values in enumerate(self.values.T):
            before = np.append(0, so_far[:, j])
            start, stop = values.searchsorted(low[:, j]), values.searchsorted(high[:, j], "right")
            shares[:, j] = before[stop] - before[start]
        return np.where(np.isnan(low), np.nan, shares)


# --- How much each trait is worth telling of each cluster, and which columns tell the same.


# The chance that a cluster of random rows has some trait that seems to be beyond chance.
FALSE_ALARMS = 0.05
# Restatements are sought in about this many rows, among this many of the most telling columns.
COMPARED_ROWS, COMPARED_COLUMNS = 2_000, 60


def strengths(
    traits: Traits, weights: Floats, columns: dict[int, Column], is_word: Bools, narrowness: Floats
) -> Floats:
    """How far each trait of each cluster is from the whole table's.

    Effect and narrowness add as the sides of a right triangle, so either alone is enough. A trait
    that few of the rows have a value for counts for less. One that is never to be told has -1.
    """
    effects = traits.effects
    found = np.hypot(effects, narrowness) * np.sqrt(traits.known / weights[:, None])
    # Lacking the gaps or the words of other clusters says nothing of this one.
    must_be_present = traits.asking(IS_MISSING) | is_word[traits.column]
    found[must_be_present & (effects < 0)] = 0
    # Nor does the rare level of a single row, though its effect can be large.
    shares = np.where(traits.asking(VALUE), 0, traits.means)
    is_one_of_several = (np.rint(shares * traits.known) == 1) & (traits.known > 1)
    found[is_one_of_several & (effects > 0)] = 0
    # A mean rank is in no form that the caller knows, so the column's levels speak for it.
    ordered = [j for j, column in columns.items() if column.kind == Kind.ORDERED]
    found[:, traits.asking(VALUE) & np.isin(traits.column, ordered)] = -1
    # And a category speaks for the dummies that it was made of.
    dummies = [j for column in columns.values() for j in column.sources]
    found[:, np.isin(traits.column, dummies)] = -1
    return found


def ranking_narrowness(traits: Traits, ranges: Ranges, n_effective: Floats) -> Floats:
    """How much each cluster has its typical range to itself: 0 if not beyond chance, and up to 1.

    The range holds most of the cluster, and would hold as much of the table by chance. It goes by
    shares of the rows, so a long tail or a wild value does not sway it.
    """
    own, whole = ranges.own_inside[:, traits.column], ranges.all_inside[:, traits.column]
    n_sampled = n_effective * ranges.sampled[:, None]
    # No share has a standard deviation above a half.
    error = np.sqrt(_share_of_others(traits) / or_one(n_sampled)) / 2
    is_narrow = own - whole > _critical_z(len(traits)) * error + ROUNDING
    return np.where(is_narrow & traits.asking(VALUE), 1 - whole / or_one(own), 0)


def is_beyond_chance(traits: Traits, n_effective: Floats) -> Bools:
    """Which means are too far from the overall one to be those of as many random rows."""
    # The evidence of one row. A wild value moves its cluster's mean, but widens the cluster too.
    widening = np.fmax(traits.spreads / or_one(traits.spread), 1)
    evidence = (traits.effects / widening) ** 2
    # For a share it is twice the log of the likelihood ratio, which holds for rare levels too.
    is_share = ~traits.asking(VALUE)
    own, overall = traits.means[:, is_share], traits.overall[is_share]
    divergence = special.rel_entr(own, overall) + special.rel_entr(1 - own, 1 - overall)
    evidence[:, is_share] = 2 * np.nan_to_num(divergence, posinf=0)
    others = _share_of_others(traits)
    return (n_effective * evidence > _critical_z(len(traits)) ** 2 * others) & (others > 0)


def restated_columns(
    groups: GroupedTable, traits: Traits, columns: Ints, sample: RowSample
) -> Ints:
    """For each column, the one that it restates, or else itself. `sample` is of `columns`."""
    told = np.zeros(groups.rows.n_columns)
    np.maximum.at(told, traits.column, traits.between_share(groups.n))
    places = np.sort(np.argsort(-told[columns], kind="stable")[:COMPARED_COLUMNS])
    rows = slice(None, None, 1 + len(sample.codes) // COMPARED_ROWS)
    cells, codes, compared = sample.points[rows, places], sample.codes[rows], columns[places]

    restates = np.arange(groups.rows.n_columns)
    for place, source in enumerate(originals(cells, groups.schema.n_levels[compared])):
        if source != place and not _only_follows_clusters(cells[:, place], cells[:, source], codes):
            restates[compared[place]] = compared[source]
    return restates


def _only_follows_clusters(values: Floats, source: Floats, codes: Ints) -> bool:
    """Whether a column has one value in each cluster, while its source has more.

    Any column that keeps the clusters apart would then tell its value, so it is a fact of its own.
    """

    def is_one_in_each(cells: Floats) -> bool:
        pairs = np.column_stack([codes, cells])[~np.isnan(cells)]
        return len(np.unique(pairs, axis=0)) == len(np.unique(pairs[:, 0]))

    return is_one_in_each(values) and not is_one_in_each(source)


def _share_of_others(traits: Traits) -> Floats:
    """The whole table includes a cluster's own rows, so by chance it strays less by this factor."""
    return 1 - traits.known / or_one(traits.known.sum(axis=0))


def _critical_z(n_traits: int) -> float:
    """The standard errors that the best of so many traits passes only in FALSE_ALARMS of cases."""
    return float(stats.norm.isf(FALSE_ALARMS / 2 / max(n_traits, 1)))


coordinate_traits = coordinates  # TEMP
require_traits = refusing_none  # TEMP
