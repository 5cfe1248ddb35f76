"""What can set a cluster apart: a column's value, one of its levels, or its gaps.

Each trait is a number for each row: the value, or else 1 if the row has the trait and 0 if not.
So its mean may be a share, and the effects of all traits can be compared.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from clustering._core.model import Record
from clustering._core.types import Bools, Floats, Ints
from clustering._explain.groups import Groups, or_one
from clustering._tables.schema import OTHER_LEVEL, Kind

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
    def of(cls, groups: Groups) -> "Traits":
        """All traits of a table. A column that was set aside has none."""
        parts = [_values(groups), _gaps(groups)]
        for position, counts in groups.level_counts().items():
            is_ordered = groups.schema.column(position).kind == Kind.ORDERED
            parts += _levels(position, counts, is_ordered)
        return cls.joined(parts)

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


def coordinates(groups: Groups) -> Traits:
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


def _values(groups: Groups) -> Traits:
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


def _are_flags(groups: Groups, mean: Floats, spread: Floats) -> Bools:
    """The columns of nothing but 0 and 1. No others in that range reach a variance of p·(1 − p)."""
    is_flag = np.zeros(len(mean), bool)
    numbers = groups.schema.positions(Kind.NUMBER)
    in_range = numbers[(groups.box.low[numbers] == 0) & (groups.box.high[numbers] == 1)]
    share, variance = mean[in_range], (spread[in_range] * groups.scale[in_range]) ** 2
    is_flag[in_range] = np.isclose(variance, share * (1 - share), rtol=1e-9, atol=0)
    is_flag[groups.schema.positions(Kind.BOOLEAN)] = True
    return is_flag


def _gaps(groups: Groups) -> Traits:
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
