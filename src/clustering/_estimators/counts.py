"""The parameter `n_clusters`: one count, counts to choose among, or "auto"."""

from collections.abc import Iterable
from itertools import islice
from typing import Any

from clustering._algorithms.choosing import Candidates
from clustering._estimators.parameters import ParameterError, is_integer

# "auto" always tries these, and widens no further than AUTO_LIMIT.
AUTO_COUNTS = range(2, 11)
AUTO_LIMIT = 128
# Nor does it widen to where the average cluster has fewer rows than this.
MIN_ROWS_PER_CLUSTER = 5
# Each candidate costs a fit.
MAX_CANDIDATES = 1_000


def read_candidates(n_clusters: Any, n_rows: int, auto_limit: int = AUTO_LIMIT) -> Candidates:
    """The numbers of clusters that `n_clusters` asks to try on this many rows."""
    if isinstance(n_clusters, str) and n_clusters == "auto":
        counts = [k for k in AUTO_COUNTS if k < n_rows] or [n_rows]
        widest = min(auto_limit, n_rows // MIN_ROWS_PER_CLUSTER)
        return Candidates(counts, max(counts[-1], widest))
    counts = _listed(n_clusters)
    if counts[-1] > n_rows:
        raise ValueError(
            f"n_samples={n_rows} should be >= n_clusters={counts[-1]}. "
            "Ask for fewer clusters, or give more rows."
        )
    return Candidates(counts, counts[-1])


def best_at_limit(best: int) -> str:
    """The warning for a choice that the top of the range may have cut short."""
    return (
        f"The best number of clusters, {best}, is the largest that was tried, so there may be "
        f"more. Try n_clusters=range({best}, {2 * best + 1})."
    )


def _listed(n_clusters: Any) -> list[int]:
    """The caller's own counts, rising."""
    counts, least = [n_clusters], 1
    if isinstance(n_clusters, Iterable):
        counts, least = list(islice(n_clusters, MAX_CANDIDATES + 1)), 2
    if not counts or not all(is_integer(k) and k >= least for k in counts):
        allowed = "an integer >= 1, 'auto', or a sequence of integers >= 2"
        raise ParameterError("n_clusters", n_clusters, allowed)
    if len(counts) > MAX_CANDIDATES:
        raise ValueError(
            f"n_clusters lists more than the limit of {MAX_CANDIDATES:,} counts, and each costs a "
            "fit. Give a shorter range, or one with a step."
        )
    return sorted({int(k) for k in counts})
