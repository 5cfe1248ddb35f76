"""All that is known of each cluster, cut loose from the rows, and its wording."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from clustering._core.types import Bools, Floats, Ints
from clustering._explain.formats import in_form
from clustering._explain.groups import Groups
from clustering._explain.profile.traits import AT_LEAST_LEVEL, IS_LEVEL, IS_MISSING, VALUE, Traits
from clustering._printing.numbers import digits_to_tell_apart, percent
from clustering._printing.text import shortened
from clustering._tables.schema import OTHER_LEVEL, Column, Kind

MAX_LEVEL_LENGTH = 30
RARE_LEVELS = "(rare levels)"
# A trait is worth telling if it is at least this share as strong as the cluster's strongest.
MIN_STRENGTH_SHARE = 0.25


@dataclass(frozen=True)
class Findings:
    """The traits of one table, or of several that have the same rows, side by side."""

    clusters: Any
    sizes: Ints
    names: list[Any]
    # The columns that are not plain numbers, by position.
    special: dict[int, Column]
    traits: Traits
    # Each cluster's share of gaps in each column.
    missing: Floats
    # Which columns are the words of a text.
    is_word: Bools

    @classmethod
    def of(cls, parts: Sequence[Groups]) -> "Findings":
        """Find the traits of each part."""
        names: list[Any] = []
        special: dict[int, Column] = {}
        traits = []
        for groups in parts:
            start = len(names)
            names += groups.names
            special |= {start + j: column for j, column in groups.schema.special.items()}
            if len(parts) == 1 or not groups.is_all_set_aside:
                traits.append(Traits.of(groups).shifted(start))
        clusters, sizes = parts[0].clusters, parts[0].sizes
        missing = np.hstack([groups.missing for groups in parts])
        is_word = np.hstack([np.full(len(groups.names), groups.is_words) for groups in parts])
        return cls(clusters, sizes, names, special, Traits.joined(traits), missing, is_word)

    @property
    def are_complete_numbers(self) -> bool:
        """Whether the table has no gap, and only numbers and booleans."""
        are_numbers = all(column.kind == Kind.BOOLEAN for column in self.special.values())
        return are_numbers and not self.missing.any()

    def column(self, position: int) -> Column:
        return self.special.get(position, Column())

    def worth_telling(self, cluster: int) -> Ints:
        """The traits that set a cluster apart, strongest first, and one at most for a column."""
        strengths = self._strengths(cluster)
        ranking = self.traits.strongest_of_columns(cluster, strengths)
        return ranking[strengths[ranking] >= MIN_STRENGTH_SHARE * strengths.max()]

    def level(self, trait: int) -> Any:
        """The level that a trait asks about."""
        code = self.traits.level[trait]
        if code == OTHER_LEVEL:
            return RARE_LEVELS
        return self.column(self.traits.column[trait]).levels[code]

    def title(self, trait: int) -> str:
        """A trait in words, such as "age", "plan = gold" or "income is missing"."""
        name, question = self.names[self.traits.column[trait]], self.traits.question[trait]
        if question == VALUE:
            return str(name)
        if question == IS_MISSING:
            return f"{name} is missing"
        sign = {IS_LEVEL: "=", AT_LEAST_LEVEL: ">="}[question]
        return f"{name} {sign} {shortened(str(self.level(trait)), MAX_LEVEL_LENGTH)}"

    def worded(self, trait: int, values: Sequence[float]) -> list[str]:
        """Means of a trait as text, with the digits to tell the least from the greatest."""
        if self.traits.question[trait] != VALUE:
            return [percent(value) for value in values]
        kind = self.column(self.traits.column[trait]).kind
        digits = digits_to_tell_apart(np.fmin.reduce(values), np.fmax.reduce(values))
        return [in_form(value, kind, self.traits.spread[trait], digits) for value in values]

    def _strengths(self, cluster: int) -> Floats:
        """The size of each trait's effect in one cluster; less if few of its rows have a value."""
        traits = self.traits
        effects, known = traits.effects[cluster], traits.known[cluster]
        strengths = np.abs(effects) * np.sqrt(known / self.sizes[cluster])
        # Lacking the gaps or the words of other clusters says nothing of this one.
        must_be_present = traits.asking(IS_MISSING) | self.is_word[traits.column]
        strengths[must_be_present & (effects < 0)] = 0
        # Nor does the rare level of a single row, though its effect can be large.
        shares = np.where(traits.asking(VALUE), 0, traits.means[cluster])
        is_one_of_several = (np.rint(shares * known) == 1) & (known > 1)
        strengths[is_one_of_several & (effects > 0)] = 0
        # A mean rank is in no form that the caller knows, so the column's levels speak for it.
        ordered = [j for j, column in self.special.items() if column.kind == Kind.ORDERED]
        strengths[traits.asking(VALUE) & np.isin(traits.column, ordered)] = -1
        return strengths
