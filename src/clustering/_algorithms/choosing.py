"""The search over numbers of clusters, for any algorithm that can score one."""

from collections.abc import Callable, Sequence
from math import ceil
from typing import NamedTuple

# Scores are ragged, so the best count is believed only once some larger ones have lost: this
# share more, but no more than MAX_HEADROOM of them.
HEADROOM = 0.4
MAX_HEADROOM = 5


class Candidates(NamedTuple):
    """The numbers of clusters to try."""

    # Those that are always tried, rising.
    counts: Sequence[int]
    # The search may widen up to this count. It is the last of `counts` if the caller set them.
    limit: int

    def allow(self, count: int) -> bool:
        """Whether the caller would accept this count."""
        return count in self.counts or self.counts[-1] < count <= self.limit


class Choice(NamedTuple):
    """The best number of clusters, and the score of each one tried."""

    best: int
    scores: dict[int, float]
    # Whether the best is the largest count allowed, so that a larger one might be better still.
    at_limit: bool = False


def choose_count(score: Callable[[int], float], candidates: Candidates) -> Choice:
    """Score the candidates, and larger counts for as long as the best is near the top.

    The highest score wins, and the smaller count wins a tie. A lone candidate is not scored.
    """
    counts, limit = candidates
    if counts[0] == limit:
        return Choice(limit, {})
    scores: dict[int, float] = {}
    while counts:
        for count in counts:
            scores[count] = score(count)
        best = max(scores, key=scores.__getitem__)
        headroom = min(ceil(HEADROOM * best), MAX_HEADROOM)
        new_top = min(best + headroom, limit)
        counts = range(max(scores) + 1, new_top + 1)
    return Choice(best, scores, at_limit=best == limit)
