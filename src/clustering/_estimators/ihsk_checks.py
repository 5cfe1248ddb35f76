"""What an IHSK refuses before a fit, and what it warns of afterwards."""

import numpy as np

from clustering._algorithms.ihsk.harmony import Settings
from clustering._algorithms.ihsk.result import Result
from clustering._algorithms.ihsk.robust.start import search_rows
from clustering._algorithms.ihsk.screening.screen import Verdict
from clustering._core.types import Floats
from clustering._estimators.base import not_converged, too_few_clusters, warn
from clustering._estimators.counts import best_at_limit
from clustering._tables.messages import column_title, listed
from clustering._tables.read import Table

# The search sees at most 5,000 rows, and its time grows with the square of the clusters.
MAX_CLUSTERS = 256
# The original method solves a system in its selected columns for every harmony.
MAX_ORIGINAL_COLUMNS = 2_000
# A search holds a few tables of this many entries.
MAX_MEMORY_ENTRIES = 2**26
# Sums of values past this could overflow.
MAX_MAGNITUDE = 1e290
# After a warm start, a cluster has all but emptied if it has under this much of its former share.
EMPTIED = 0.1

NO_STRUCTURE = {
    Verdict.INDEPENDENT: (
        "X shows no more structure than independent columns would, so these clusters may be "
        "chance. Try other columns, or more rows if there are few."
    ),
    Verdict.CLOUD: (
        "X shows no more structure than one continuous cloud would, so these clusters are slices "
        "of it, with no gaps between them. They may still be useful as segments."
    ),
}


class NoStructureWarning(UserWarning):
    """`IHSK` found no sign of clusters in the table, so its labels may mean nothing."""


def refuse_too_much(table: Table, k: int, settings: Settings, robust: bool) -> None:
    """Refuse a fit that is past a limit."""
    d = table.rows.n_columns
    if k > MAX_CLUSTERS:
        raise ValueError(
            f"n_clusters={k} is past IHSK's limit of {MAX_CLUSTERS}. Select columns with fewer "
            "clusters, and pass the result of transform to KMeans."
        )
    if not robust and d > MAX_ORIGINAL_COLUMNS:
        raise ValueError(
            f"X has {d:,} columns, past the limit of {MAX_ORIGINAL_COLUMNS:,} for "
            "method='original'. Use method='robust'."
        )
    per_cluster = min(search_rows(k), table.rows.n_rows) if robust else settings.n_searches * d
    if settings.memory_size * k * per_cluster > MAX_MEMORY_ENTRIES:
        raise ValueError(
            f"The harmonies would be past the limit of {MAX_MEMORY_ENTRIES:,} entries. Lower "
            f"{'' if robust else 'n_init, '}memory_size or n_clusters."
        )
    magnitude = table.survey.magnitude
    if magnitude > MAX_MAGNITUDE:
        raise ValueError(
            f"X has a value of size {magnitude:.3g}, past the limit of {MAX_MAGNITUDE:.0e}. If it "
            "marks missing data, drop or impute those rows; otherwise rescale the column."
        )


def warn_of_result(result: Result, settings: Settings) -> None:
    """Warn of whatever should lower the caller's trust in the clusters."""
    found, wanted = len(result.centers), result.choice.best
    if found < wanted:
        warn(too_few_clusters(found, wanted))
    elif wanted > 1 and result.verdict is not Verdict.CLUSTERS:
        warn(NO_STRUCTURE[result.verdict], NoStructureWarning)
    elif result.choice.at_limit:
        warn(best_at_limit(wanted), UserWarning)
    if not result.converged:
        warn(not_converged(settings.max_iter))


def warn_of_doubtful(result: Result, table: Table) -> None:
    """Name the columns whose own valleys may be clusters, or may be as idle as postal codes'."""
    used = [column_title(table.names, j) for j in result.doubtful if result.support[j]]
    unused = [column_title(table.names, j) for j in result.doubtful if not result.support[j]]
    cause = "The values fall into groups that no other column bears out, in"
    if used:
        warn(
            f"{cause} {listed(used)}. The clusters follow those groups. If such a column is a "
            "code or a date that should not count, give it 0 in feature_weights; if it should, 1.",
            UserWarning,
        )
    if unused:
        warn(
            f"{cause} {listed(unused)}. The clusters ignore those groups, as is right for postal "
            "codes. If such a column should count, give it 1 in feature_weights; if not, 0.",
            UserWarning,
        )


def warn_of_disagreement(n_disagreeing: int, n_examples: int) -> None:
    """Count the examples that the model puts in another cluster than their own."""
    if n_disagreeing:
        warn(
            f"The model disagrees with {n_disagreeing} of {n_examples} examples: they are more "
            "like another cluster, and have its label. Check their names, or give more examples.",
            UserWarning,
        )


def warn_of_emptied(names: list[str], before: Floats, now: Floats) -> None:
    """Name the clusters that have all but emptied since the last fit."""
    emptied = [
        f"{names[j]!r} ({before[j]:.1%} of the rows before, and {now[j]:.1%} now)"
        for j in np.flatnonzero(now < EMPTIED * before)
    ]
    if emptied:
        warn(
            f"A cluster has all but emptied: {listed(emptied)}. It keeps its number. To find the "
            "clusters anew, fit with warm_start=False.",
            UserWarning,
        )
