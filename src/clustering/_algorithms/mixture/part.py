"""What the mixture asks of each kind of column."""

from typing import Any, Protocol

from clustering._core.types import Bools, Floats, Ints


class Part(Protocol):
    """Some columns of k clusters. Its *cells* are some rows in whatever form suits it."""

    @property
    def columns(self) -> Ints: ...

    @property
    def weight(self) -> float:
        """Its evidence counts this many times."""

    @property
    def n_parameters(self) -> int:
        """What one more cluster is charged for."""

    def read(self, positions: Floats) -> Any:
        """The cells of these rows."""

    def log_density(self, cells: Any) -> tuple[Floats, Floats]:
        """Each row's log density in each cluster, but for a constant, and its *pull* on it.

        A gap adds nothing, so a row of nothing but gaps has 0.
        """

    def fitted(self, cells: Any, weights: Floats, pulls: Floats) -> "Part":
        """The clusters that suit rows of these weights, (k, n)."""

    def points(self, cells: Any) -> Floats:
        """The rows as coordinates for k-means, with a gap at the center of one cluster of all."""

    def relevance(self, cells: Any, weights: Floats, n_columns: int) -> Floats:
        """Each column's relevance to these weights, `beyond_chance` in a table so wide."""

    def deviance(self, positions: Floats, labels: Ints) -> Floats:
        """(3, n): how far each row is from its cluster, and the mean and the variance of that."""

    def unfitted_in(self, is_kept: Bools, columns: Ints) -> "Part":
        """One cluster in some of its columns, which now have these places."""

    def of_clusters(self, clusters: Ints) -> "Part":
        """These clusters, in this order."""
