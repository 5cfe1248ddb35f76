"""What sets each cluster apart."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from clustering._core.types import Floats, Ints
from clustering._estimators import parameters
from clustering._explain.profile import pickles, printouts
from clustering._explain.profile.findings import Findings
from clustering._explain.profile.frame import long_table
from clustering._explain.profile.traits import IS_LEVEL, IS_TRUE, VALUE
from clustering._explain.reading import Labeled
from clustering._explain.result import Result
from clustering._printing.printout import Printout
from clustering._tables.schema import DAY, Kind


@dataclass(frozen=True, eq=False, repr=False)
class Profile(Result):
    """Each cluster's size, and what sets it apart from the whole table.

    `profile` makes these. One prints as a table, in a terminal or in Jupyter, and `to_frame` has
    all of it.

    Attributes
    ----------
    clusters : ndarray of shape (n_clusters,)
        The labels, rising. -1 is noise.
    cluster_names : list of str
        The model's names for them, or else the labels as text.
    sizes : ndarray of shape (n_clusters,)
        The rows in each cluster, less those of weight 0.
    shares : ndarray of shape (n_clusters,)
        Each cluster's share of the rows, or of their weight.
    columns : list
        The names of the columns that the model saw; "x0", "x1", ... if X had none. After them come
        any tags and categories behind dummies, the words of a pipeline's text, and the columns
        that the model never saw.
    means : ndarray of shape (n_clusters, n_columns)
        The clusters' means over the rows that have a value, in the units of X. Dates and
        durations are in seconds, and ordered categories are ranks. NaN where there is no mean, as
        for a category or an ID.
    overall : ndarray of shape (n_columns,)
        The means of all rows.
    effects : ndarray of shape (n_clusters, n_columns)
        `means` less `overall`, in standard deviations of each column. A category has the effect
        of the level whose share differs most. Always finite: 0 for an ID or a constant column.
    top : int
        The most columns that are printed for a cluster.
    """

    _seen: Findings
    _unseen: Findings | None
    top: int

    @property
    def clusters(self) -> Any:
        return self._seen.clusters

    @property
    def cluster_names(self) -> list[str]:
        return self._seen.cluster_names

    @property
    def sizes(self) -> Ints:
        return self._seen.sizes

    @property
    def shares(self) -> Floats:
        return self._seen.shares

    @property
    def columns(self) -> list[Any]:
        return [name for findings in self._parts for name in findings.names]

    @property
    def means(self) -> Floats:
        return self._by_column[0]

    @property
    def overall(self) -> Floats:
        return self._by_column[1]

    @property
    def effects(self) -> Floats:
        return self._by_column[2]

    def to_frame(self) -> Any:
        """Return a pandas DataFrame with a row for each cluster and column, greatest effect first.

        A category has a row for each level, whose `mean` is that level's share of the rows that
        have a value. IDs and free text have none. Dates and times keep their form.

        Returns
        -------
        pandas.DataFrame
            Its columns are `cluster` (the label, or the name if the model has names), `size`,
            `share`, `column`, `mean`, `overall`, `effect`, `level`, `median`, `overall_median`,
            `missing` and `overall_missing` (shares of gaps), `typical_low` and `typical_high`
            (the 10th and 90th percentiles), and `seen`. The columns that the model never saw come
            last, and have their mean's 95% interval in `interval_low` and `interval_high`.
        """
        return super().to_frame()

    @property
    def _parts(self) -> list[Findings]:
        return [self._seen] if self._unseen is None else [self._seen, self._unseen]

    @cached_property
    def _by_column(self) -> list[Floats]:
        return [np.hstack(arrays) for arrays in zip(*map(_by_column, self._parts), strict=True)]

    def _printouts(self) -> list[Printout]:
        seen = printouts.of_traits(self._seen, self.top)
        return [seen, *(printouts.of_outcomes(unseen, self.top) for unseen in self._parts[1:])]

    def _frame_columns(self) -> dict[str, Any]:
        tables = [long_table(part, was_seen=part is self._seen) for part in self._parts]
        return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}

    _from_unnumbered = staticmethod(pickles.profile_fields)


def profile(model: Any, X: Any, *, top: int = 4, sample_weight: Any = None) -> Profile:
    """Describe each cluster by its size and the columns that set it apart.

    Parameters
    ----------
    model : fitted clusterer or array-like of shape (n_samples,)
        Any clusterer or pipeline, which is asked to predict X if it can; or the rows' labels.
        To describe the clusters in other units than the model saw, pass ``model.labels_``.
        Rows that were fitted under size limits keep the labels of that fit.
    X : table of shape (n_samples, n_features)
        The rows as they are: an array, a sparse matrix, or a pandas, polars, Arrow or Dask frame
        with any categories, dates and gaps. For a pipeline it is the raw input, which may be
        text. Text that the pipeline vectorizes is described by its words. A frame may have
        further columns that the model never saw, such as churn: they are described apart, with
        95% intervals.
    top : int, default=4
        The most columns to print for a cluster.
    sample_weight : array-like of shape (n_samples,), default=None
        Each row's weight in shares, means and ranges. Its scale means nothing, and a row of
        weight 0 is left out.

    Returns
    -------
    Profile
        The description.

    Examples
    --------
    >>> import pandas as pd
    >>> from clustering import profile
    >>> X = pd.DataFrame({"age": [20, 22, 24, 60, 64], "plan": ["a", "a", "b", "b", "b"]})
    >>> profile([0, 0, 0, 1, 1] * 10, pd.concat([X] * 10), top=1)
    cluster  size  share  column  mean  overall  effect  typical
          0    30  60.0%  age       22       38   -0.81  20 to 24
          1    20  40.0%  age       62       38   +1.22  60 to 64
    effect: mean less overall, in standard deviations
    typical: the range of the middle 80% of the cluster
    ...
    """
    top = parameters.integer("top", top, 1)
    labeled = Labeled.of(model, X, "profile", sample_weight)
    return Profile(Findings.of_seen(labeled), Findings.of_unseen(labeled), top)


def _by_column(findings: Findings) -> tuple[Floats, Floats, Floats]:
    """The means, the overall means and the effects, with one entry for each column."""
    traits = findings.traits
    k, d = findings.missing.shape
    means, overall, effects = np.full((k, d), np.nan), np.full(d, np.nan), np.zeros((k, d))

    levels = traits[traits.asking(IS_LEVEL)]
    for cluster in range(k if len(levels) else 0):
        sizes = np.abs(levels.effects[cluster])
        strongest = levels.strongest_of_each(cluster, sizes, levels.column)
        effects[cluster, levels.column[strongest]] = levels.effects[cluster, strongest]

    values = traits[traits.asking(VALUE, IS_TRUE)]
    means[:, values.column] = values.means
    overall[values.column] = values.overall
    effects[:, values.column] = values.effects

    times = [j for j, column in findings.special.items() if column.kind == Kind.TIME]
    means[:, times] %= DAY
    overall[times] %= DAY
    return means, overall, effects
