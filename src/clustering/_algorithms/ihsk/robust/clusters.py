"""The finished clusters of a sample, and the model that they make."""

from dataclasses import dataclass, replace

import numpy as np

from clustering._algorithms.ihsk.robust.sample import Sample
from clustering._algorithms.ihsk.robust.segments import Segments
from clustering._algorithms.mixture.em import Fit
from clustering._algorithms.mixture.numbers import Numbers
from clustering._algorithms.mixture.scaling import MARGIN
from clustering._core.types import Bools, Floats, Ints
from clustering._stats.relevance import by_chance

# Shares are made to differ by this much, so that no row is tied between two clusters.
TIE_BREAK = 1e-9


@dataclass(frozen=True)
class Clusters:
    """A fit to the sample in its selected columns. `restates` is always the screen's."""

    sample: Sample
    selected: Bools
    fit: Fit

    def support(self, restates: Ints) -> Bools:
        """A column that restates a selected one is selected too, though it is not counted twice."""
        return self.selected | self.selected[restates]

    def relevance(self) -> Floats:
        """That of every column, selected or not.

        Examples may mean a grouping that no column shows alone, so there a selected number also
        counts for what it adds to the others.
        """
        sample, mixture = self.sample, self.fit.mixture
        relevance = sample.relevance(self.fit.memberships)
        if not sample.n_names:
            return relevance
        chance = by_chance(len(mixture.shares) - 1, sample.fit_weights.sum(), len(relevance))
        for part in mixture.parts:
            if isinstance(part, Numbers):
                columns = np.flatnonzero(self.selected)[part.columns]
                beside_others = part.relevance_beside_others(mixture.shares) - chance
                relevance[columns] = np.maximum(relevance[columns], beside_others)
        return relevance

    def model(self, restates: Ints) -> Segments:
        """All that it takes to judge the caller's rows. It knows no category but the selected."""
        sample, mixture = self.sample, self.fit.mixture
        shares = mixture.shares * (1 - TIE_BREAK * np.arange(len(mixture.shares)))
        others = ~self.selected & ~sample.is_category
        return Segments(
            view=sample.view_of(self.selected),
            clusters=replace(mixture, shares=shares),
            blank_shares=shares,
            other_view=sample.view_of(others),
            others=sample.problem(others).whole,
            selection=sample.view_of(self.support(restates) & ~sample.is_category, MARGIN),
        )
