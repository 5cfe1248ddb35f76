"""What sets each cluster apart."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from clustering._core.types import Floats, Ints
from clustering._estimators import parameters
from clustering._explain.profile import tables
from clustering._explain.profile.findings import Findings
from clustering._explain.profile.medians import Medians, medians
from clustering._explain.profile.traits import IS_LEVEL, VALUE, Traits
from clustering._explain.reading import Labeled
from clustering._printing.printout import Printout


@dataclass(frozen=True, eq=False, repr=False)
class Profile:
    """Each cluster's size, and what sets it apart from the whole table.

    `profile` makes these. One prints as a table, in a terminal or in Jupyter, and `to_frame` has
    all of it, with levels, medians and gaps.

    Attributes
    ----------
    clusters : ndarray of shape (n_clusters,)
        The labels, rising.
    sizes : ndarray of shape (n_clusters,)
        The rows in each cluster.
    shares : ndarray of shape (n_clusters,)
        The same, as shares of all rows.
    columns : list
        The column names; "x0", "x1", ... if X had none. The words of a pipeline's text follow.
    means : ndarray of shape (n_clusters, n_features)
        The clusters' means over the rows that have a value, in the units of X. Dates and
        durations are in seconds, and ordered categories are ranks. NaN where there is no mean, as
        for a category or an ID.
    overall : ndarray of shape (n_features,)
        The means of all rows.
    effects : ndarray of shape (n_clusters, n_features)
        `means` less `overall`, in standard deviations of each column. A category has the effect
        of the level whose share differs most. Always finite: 0 for an ID or a constant column.
    top : int
        The most columns that are printed for a cluster.
    """

    __module__ = "clustering"

    clusters: Any
    sizes: Ints
    shares: Floats
    columns: list[Any]
    means: Floats
    overall: Floats
    effects: Floats
    top: int
    # None in a profile that was built from the attributes above, or pickled by release 1.0.
    _details: tuple[Findings, Medians] | None = None

    def to_frame(self, *, medians: bool = False) -> Any:
        """Return a pandas DataFrame with a row for each cluster and column, strongest first.

        A category has a row for each level, whose `mean` is that level's share of the rows that
        have a value. IDs and free text have none.

        Parameters
        ----------
        medians : bool, default=False
            Whether a table of complete numbers gets the last five columns too.

        Returns
        -------
        pandas.DataFrame
            Its columns are `cluster`, `size`, `share`, `column`, `mean`, `overall` and `effect`.
            If X has gaps, or columns that are not numbers, `level`, `median`, `overall_median`,
            `missing` and `overall_missing` follow. Dates and times keep their form, an ordered
            category's median is a level, and `missing` is the share of gaps.
        """
        import pandas as pd

        findings, found_medians = self._found()
        is_detailed = parameters.flag("medians", medians) or not findings.are_complete_numbers
        return pd.DataFrame(tables.long_table(findings, found_medians, is_detailed))

    def __repr__(self) -> str:
        return self._printout().text()

    def _repr_html_(self) -> str:
        return self._printout().html()

    def _printout(self) -> Printout:
        return tables.printout(*self._found(), self.top)

    def _found(self) -> tuple[Findings, Medians]:
        if self._details is not None:
            return self._details
        traits = Traits.of_numbers(self.sizes, self.means, self.overall, self.effects)
        no_gaps = np.zeros(self.means.shape)
        no_words = np.zeros(len(self.columns), bool)
        findings = Findings(self.clusters, self.sizes, self.columns, {}, traits, no_gaps, no_words)
        return findings, Medians.unknown(*self.means.shape)


def profile(model: Any, X: Any, *, top: int = 4) -> Profile:
    """Describe each cluster by its size and the columns that set it apart.

    Parameters
    ----------
    model : fitted clusterer or array-like of shape (n_samples,)
        Any clusterer or pipeline, which is asked to predict X if it can; or the rows' labels.
        To describe other columns or units than the model saw, pass ``model.labels_``.
        Rows that were fitted under size limits keep the labels of that fit.
    X : table of shape (n_samples, n_features)
        The rows as they are: an array, a sparse matrix, or a pandas, polars, Arrow or Dask frame
        with any categories, dates and gaps. For a pipeline it is the raw input, which may be
        text. Text that the pipeline vectorizes is described by its words.
    top : int, default=4
        The most columns to print for a cluster.

    Returns
    -------
    Profile
        The description.

    Examples
    --------
    >>> import pandas as pd
    >>> from clustering import profile
    >>> X = pd.DataFrame({"age": [20, 22, 24, 60, 64], "plan": ["a", "a", "b", "b", "b"]})
    >>> profile([0, 0, 0, 1, 1], X)
    cluster  size  share  column    mean  overall  effect
          0     3  60.0%  age         22       38   -0.81
                          plan = a   67%      40%   +0.54
          1     2  40.0%  age         62       38   +1.22
                          plan = b  100%      60%   +0.82
    effect: mean less overall, in standard deviations
    """
    top = parameters.integer("top", top, 1)
    parts = Labeled.of(model, X, "profile").descriptions()
    findings = Findings.of(parts)
    means, overall, effects = _by_column(findings.traits, len(findings.names))
    return Profile(
        clusters=findings.clusters,
        sizes=findings.sizes,
        shares=findings.sizes / findings.sizes.sum(),
        columns=findings.names,
        means=means,
        overall=overall,
        effects=effects,
        top=top,
        _details=(findings, Medians.joined([medians(groups) for groups in parts])),
    )


def _by_column(traits: Traits, d: int) -> tuple[Floats, Floats, Floats]:
    """The means, the overall means and the effects, with one entry for each of d columns."""
    is_value = traits.asking(VALUE)
    if is_value.sum() == len(traits) == d:
        return traits.means, traits.overall, traits.effects
    k = len(traits.means)
    means, overall, effects = np.full((k, d), np.nan), np.full(d, np.nan), np.zeros((k, d))

    levels = traits[traits.asking(IS_LEVEL)]
    for cluster in range(k):
        strongest = levels.strongest_of_columns(cluster, np.abs(levels.effects[cluster]))
        effects[cluster, levels.column[strongest]] = levels.effects[cluster, strongest]

    values = traits[is_value]
    means[:, values.column] = values.means
    overall[values.column] = values.overall
    effects[:, values.column] = values.effects
    return means, overall, effects
