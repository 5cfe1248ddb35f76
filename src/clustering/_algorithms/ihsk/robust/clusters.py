"""The finished clusters of a sample, and the model that they make."""

from dataclasses import dataclass, replace

import numpy as np

from clustering._algorithms.ihsk.robust.sample import Sample
from clustering._algorithms.ihsk.robust.segments import Segments
from clustering._algorithms.mixture.em import Fit
from clustering._algorithms.mixture.scaling import MARGIN
from clustering._core.types import Bools, Floats, Ints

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
        """That of every column, selected or not."""
        return self.sample.relevance(self.fit.memberships)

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
