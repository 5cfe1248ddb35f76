"""What the caller has said about the clusters that they mean."""

from dataclasses import dataclass

from clustering._algorithms.ihsk.robust.segments import Segments
from clustering._algorithms.mixture.numbers import WARY, WITH_EXAMPLES, Trust
from clustering._core.types import Bools, Floats, Ints


@dataclass(frozen=True)
class Steering:
    """Weights on columns, rows that are held to a cluster, and a start."""

    # A column of weight 0 never forms clusters. One that is named is always selected.
    column_weights: Floats
    is_named: Bools
    # The positions of the examples in the table, and their clusters, from 0 with none unused.
    example_rows: Ints
    example_labels: Ints
    # The model to start from.
    previous: Segments | None = None

    @property
    def trust(self) -> Trust:
        """How far to trust correlations. A warm start goes on as its model began."""
        if self.n_names:
            return WITH_EXAMPLES
        return WARY if self.previous is None else self.previous.clusters.trust

    @property
    def n_names(self) -> int:
        """The number of clusters that have examples."""
        return int(self.example_labels.max(initial=-1)) + 1

    def unsettled(self, columns: Ints) -> tuple[int, ...]:
        """Those of the columns of which the caller has not said whether they matter."""
        if self.n_names or self.previous or (self.column_weights > 1).any():
            return ()
        return tuple(sorted(columns[~self.is_named[columns]].tolist()))
