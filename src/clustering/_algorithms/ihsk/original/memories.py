"""The memories of independent searches, which advance in lock step.

A harmony is k centers over all d columns, and a mask of the columns that it selects. Arrays have a
leading batch axis: centers are (batch, k, d) and masks (batch, d). In the memories, an axis for the
searches comes before that.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from clustering._core.types import Bools, Floats, Ints


class Harmonies(NamedTuple):
    """A batch of harmonies. An invalid one has a fitness of −∞."""

    centers: Floats
    masks: Bools
    fitness: Floats

    def pick(self, index: Any) -> "Harmonies":
        """Some of the harmonies."""
        return Harmonies._make(field[index] for field in self)


class Memories:
    """The harmonies that each search remembers.

    Improvising mixes the j-th centers of different harmonies, so these must be the same cluster:
    each harmony is stored with its centers matched to those of its search's best.
    """

    def __init__(self, first: Harmonies, n_searches: int) -> None:
        self.harmonies = Harmonies._make(a.reshape(n_searches, -1, *a.shape[1:]) for a in first)
        centers = self.harmonies.centers
        for search in range(n_searches):
            orders = [self._matching(search, own) for own in centers[search]]
            for slot, order in enumerate(orders):
                centers[search, slot] = centers[search, slot, order]

    @property
    def record(self) -> float:
        """The best fitness in any search."""
        return float(self.harmonies.fitness.max())

    def best(self) -> Harmonies:
        """The fittest harmony of each search."""
        slots = self.harmonies.fitness.argmax(axis=1)
        return self.harmonies.pick((np.arange(len(slots)), slots))

    def replace_worst(self, new: Harmonies) -> None:
        """In each search, put the new harmony in place of the worst, if it is fitter."""
        centers, masks, fitness = self.harmonies
        for search in np.flatnonzero(new.fitness > fitness.min(axis=1)).tolist():
            worst = search, fitness[search].argmin()
            order = self._matching(search, new.centers[search])
            centers[worst] = new.centers[search, order]
            masks[worst], fitness[worst] = new.masks[search], new.fitness[search]

    def _matching(self, search: int, centers: Floats) -> Ints:
        """The order of these centers that pairs them with the best harmony's, in its columns."""
        best = search, self.harmonies.fitness[search].argmax()
        reference = self.harmonies.centers[best] * self.harmonies.masks[best]
        # The order with the greatest sum of products has the least sum of squared distances.
        return linear_sum_assignment(reference @ centers.T, maximize=True)[1]
