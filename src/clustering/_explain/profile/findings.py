"""All that is known of each cluster, cut loose from the rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from clustering._core.model import Record
from clustering._core.types import Bools, Floats, Ints
from clustering._explain.groups import Groups, or_one
from clustering._explain.profile import ranking
from clustering._explain.profile.ranges import Ranges
from clustering._explain.profile.traits import IS_LEVEL, VALUE, Traits, refusing_none
from clustering._explain.reading import Labeled
from clustering._tables.schema import Column, Kind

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
class Findings(Record, tag="findings"):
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
    def of(cls, parts: Sequence[Groups]) -> "Findings":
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
        narrowness = ranking.narrowness(traits, ranges, n_effective)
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
            strengths=ranking.strengths(traits, groups.weights, special, is_word, narrowness),
            is_beyond_chance=ranking.is_beyond_chance(traits, n_effective) | (narrowness > 0),
        )

    @classmethod
    def of_seen(cls, labeled: Labeled) -> "Findings":
        """Of the columns that the model saw."""
        findings = cls.of(labeled.descriptions())
        refusing_none(findings.traits)
        return findings

    @classmethod
    def of_unseen(cls, labeled: Labeled) -> "Findings | None":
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


def _from_a_sample(groups: Groups, traits: Traits) -> tuple[Ranges, Ints]:
    """The columns' ranges, and the one that each restates. Words and sparse tables have neither."""
    k, d = groups.means.shape
    columns = np.unique(traits.column)
    if groups.rows.is_sparse or groups.is_words or not len(columns):
        return Ranges.unknown(k, d), np.arange(d)
    sample = groups.sample(columns, max(SAMPLED_CELLS // len(columns), SAMPLED_ROWS))
    restates = ranking.restated_columns(groups, traits, columns, sample)
    return Ranges.of(groups, columns, sample), restates
