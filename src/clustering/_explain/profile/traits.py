"""What can set a cluster apart: a column's value, one of its levels, or its gaps.

Each trait is a number for each row: the value, or else 1 if the row has the trait and 0 if not.
So its mean may be a share, and the effects of all traits can be compared.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from clustering._core.types import Bools, Floats, Ints
from clustering._explain.groups import Groups
from clustering._tables.schema import OTHER_LEVEL, Kind

# What a trait asks of its column.
VALUE, IS_LEVEL, AT_LEAST_LEVEL, IS_MISSING = range(4)
# Effects that agree to this many decimals are tied.
TIED_DECIMALS = 9


@dataclass(frozen=True)
class Traits:
    """Arrays of shape (traits,) or (clusters, traits)."""

    column: Ints
    question: Ints
    level: Ints
    # The rows for which the trait is known, and its mean in them; NaN if there are none.
    known: Floats
    means: Floats
    # Its mean and its standard deviation in the whole table.
    overall: Floats
    spread: Floats
    # (means − overall) / spread, or 0 where that has no value.
    effects: Floats

    @classmethod
    def of(cls, groups: Groups) -> "Traits":
        """All traits of a table. A column that was set aside has none."""
        parts = [_values(groups), _gaps(groups)]
        for position, counts in groups.level_counts().items():
            is_ordered = groups.schema.column(position).kind == Kind.ORDERED
            parts += _levels(position, counts, is_ordered)
        traits = cls.joined(parts)
        if not len(traits):
            raise ValueError(
                "Every column of X is an ID, free text or empty, so none can describe the "
                "clusters. For text, pass the pipeline that vectorizes it."
            )
        return traits

    @classmethod
    def of_numbers(cls, sizes: Ints, means: Floats, overall: Floats, effects: Floats) -> "Traits":
        """The traits of a table of numbers without gaps, whose spread is unknown."""
        columns = np.arange(len(overall))
        return cls(
            column=columns,
            question=np.full_like(columns, VALUE),
            level=np.zeros_like(columns),
            known=np.broadcast_to(sizes[:, None].astype(float), means.shape),
            means=means,
            overall=overall,
            spread=np.full(len(overall), np.nan),
            effects=effects,
        )

    @classmethod
    def joined(cls, parts: Sequence["Traits"]) -> "Traits":
        """The traits of all parts."""
        by_field = zip(*(part._arrays() for part in parts), strict=True)
        return cls(*(np.concatenate(arrays, axis=-1) for arrays in by_field))

    def __len__(self) -> int:
        return len(self.column)

    def __getitem__(self, index: Ints | Bools) -> "Traits":
        return Traits(*(array[..., index] for array in self._arrays()))

    def shifted(self, n_columns: int) -> "Traits":
        """The same traits, with this many columns put before theirs."""
        return replace(self, column=self.column + n_columns)

    def asking(self, *questions: int) -> Bools:
        """Which traits ask one of these questions."""
        return np.isin(self.question, questions)

    def between_share(self, n_rows: int) -> Floats:
        """The share of each trait's variance that lies between clusters; less if it has gaps."""
        return (self.known * self.effects**2).sum(axis=0) / n_rows

    def strongest_of_columns(self, cluster: int, strengths: Floats) -> Ints:
        """Each column's strongest trait for one cluster, strongest first.

        The two levels of a column tie, and then the one that the cluster has more of wins.
        """
        is_lacking = self.effects[cluster] < 0
        falling = np.lexsort([is_lacking, self.column, -strengths.round(TIED_DECIMALS)])
        _, first_of_column = np.unique(self.column[falling], return_index=True)
        return falling[np.sort(first_of_column)]

    def measure(self, cells: Floats) -> Floats:
        """Each row's VALUE and IS_LEVEL traits, from its cell in each one's column."""
        answers = np.where(self.question == VALUE, cells, cells == self.level)
        return np.where(np.isnan(cells), np.nan, answers)

    def standardized(self, values: Floats) -> Floats:
        """Values of the traits as effects. A gap counts as the overall mean."""
        effects = (values - self.overall) / _or_one(self.spread)
        return np.where(np.isnan(effects), 0, effects)

    def _arrays(self) -> list[Any]:
        return [getattr(self, field.name) for field in fields(self)]


def coordinates(groups: Groups) -> Traits:
    """The traits that place a row: each column's value or, in a category, each of its levels."""
    traits = Traits.of(groups)
    is_category = np.isin(traits.column, groups.schema.positions(Kind.CATEGORY))
    is_level = is_category & traits.asking(IS_LEVEL) & (traits.level != OTHER_LEVEL)
    return traits[traits.asking(VALUE) | is_level]


def _values(groups: Groups) -> Traits:
    """The traits of the columns that are numbers, or stand for numbers."""
    columns = np.arange(groups.schema.n_columns)
    spread = np.sqrt(groups.total / groups.n_known)
    traits = Traits(
        column=columns,
        question=np.full_like(columns, VALUE),
        level=np.zeros_like(columns),
        known=groups.known,
        means=np.where(groups.known > 0, groups.in_units(groups.means), np.nan),
        overall=np.where(groups.known.any(axis=0), groups.in_units(groups.mean), np.nan),
        spread=spread * groups.scale,
        effects=groups.offsets / _or_one(spread),
    )
    others = groups.schema.positions(Kind.CATEGORY, Kind.SET_ASIDE)
    return traits[np.delete(columns, others)] if len(others) else traits


def _gaps(groups: Groups) -> Traits:
    """A trait for each column that has gaps."""
    has_gaps = groups.known.sum(axis=0) < groups.n
    has_gaps[groups.schema.positions(Kind.SET_ASIDE)] = False
    columns = np.flatnonzero(has_gaps)
    gaps = groups.sizes[:, None] - groups.known[:, columns]
    return _shares(columns, IS_MISSING, np.zeros_like(columns), gaps, groups.sizes)


def _levels(position: int, counts: Ints, is_ordered: bool) -> list[Traits]:
    """A trait for each level that occurs; and if they have an order, for each cut between two."""
    n_known = counts.sum(axis=1)
    occurs = counts.any(axis=0)
    levels = np.flatnonzero(occurs) + OTHER_LEVEL
    counts = counts[:, occurs]
    columns = np.full_like(levels, position)
    parts = [_shares(columns, IS_LEVEL, levels, counts, n_known)]
    if is_ordered:
        above = n_known[:, None] - counts.cumsum(axis=1)
        parts.append(_shares(columns[1:], AT_LEAST_LEVEL, levels[1:], above[:, :-1], n_known))
    return parts


def _shares(
    columns: Ints, question: int, levels: Ints, counts: Floats | Ints, known: Ints
) -> Traits:
    """Traits that `counts` rows of each cluster have, among its `known` rows."""
    has_rows = known[:, None] > 0
    shares = counts / np.maximum(known[:, None], 1)
    overall = counts.sum(axis=0) / max(known.sum(), 1)
    spread = np.sqrt(overall * (1 - overall))
    return Traits(
        column=columns,
        question=np.full_like(columns, question),
        level=levels,
        known=np.broadcast_to(known[:, None].astype(float), counts.shape),
        means=np.where(has_rows, shares, np.nan),
        overall=overall,
        spread=spread,
        effects=np.where(has_rows, (shares - overall) / _or_one(spread), 0),
    )


def _or_one(spread: Floats) -> Floats:
    """A constant trait has no offsets, and dividing them by 1 gives it no effect."""
    return np.where(spread > 0, spread, 1)
