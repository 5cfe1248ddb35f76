"""What `metrics.stability` found, and the verdict on each cluster."""

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

from clustering._core.types import Floats, Ints
from clustering._explain.labels import labels_or_names, names_of
from clustering._explain.result import Result
from clustering._printing.numbers import percent
from clustering._printing.printout import MAX_LISTED_CLUSTERS, Printout, note_on_hidden_clusters

# The least mean Jaccard index that earns each verdict, falling.
VERDICTS = {0.85: "highly stable", 0.75: "stable", 0.6: "doubtful", 0.0: "unstable"}
# At this Jaccard index or less, a cluster has dissolved.
DISSOLVED = 0.5

# Pickles that have no format number look for Stability under this name.
sys.modules["clustering._explain.verdicts"] = sys.modules[__name__]


@dataclass(frozen=True, eq=False, repr=False)
class Stability(Result):
    """How well each cluster came back when the model was fitted again on other rows.

    `metrics.stability` makes these. One prints as a table, which `to_frame` returns for pandas,
    and `plot.stability` draws it.

    Attributes
    ----------
    clusters : ndarray of shape (n_clusters,)
        The labels, rising. Noise is not among them.
    cluster_names : list of str
        The model's names for them, or else the labels as text.
    sizes : ndarray of shape (n_clusters,)
        The rows in each cluster.
    jaccard : ndarray of shape (n_clusters,)
        Each cluster's mean Jaccard index with its best match in a refit.
    by_resample : ndarray of shape (n_resamples, n_clusters)
        The indices of each refit; NaN where a cluster had no row in the resample.
    n_noise : int
        The rows in no cluster.
    warnings : dict
        A warning of each category that the refits gave, and how many of them did.
    """

    clusters: Any
    cluster_names: list[str]
    sizes: Ints
    jaccard: Floats
    by_resample: Floats
    n_noise: int
    warnings: dict[str, int]

    def _frame_columns(self) -> dict[str, Any]:
        was_drawn = ~np.isnan(self.by_resample)
        dissolved = np.where(was_drawn, self.by_resample <= DISSOLVED, np.nan)
        return {
            "cluster": labels_or_names(self.clusters, self.cluster_names),
            "size": self.sizes,
            "jaccard": self.jaccard,
            "dissolved": mean_of_known(dissolved),
            "verdict": [verdict(jaccard) for jaccard in self.jaccard],
        }

    def _printouts(self) -> list[Printout]:
        columns = self._frame_columns() | {"cluster": self.cluster_names}
        lines = [
            (name, f"{size:,}", f"{jaccard:.2f}", percent(dissolved), word)
            for name, size, jaccard, dissolved, word in zip(*columns.values(), strict=True)
        ]
        n_resamples = len(self.by_resample)
        notes = [
            f"jaccard: mean overlap with the most similar cluster in {n_resamples} refits",
            f"dissolved: refits in which that overlap was {DISSOLVED} or less",
        ]
        if self.n_noise:
            notes.append(f"rows of noise, in no cluster: {self.n_noise:,}")
        for message, count in self.warnings.items():
            notes.append(f"{count} of {n_resamples} refits gave {message}")
        notes += note_on_hidden_clusters(len(lines))
        return [Printout(list(columns), lines[:MAX_LISTED_CLUSTERS], notes, words={"verdict"})]

    @staticmethod
    def _from_unnumbered(state: dict[str, Any]) -> dict[str, Any]:
        return dict(state, cluster_names=names_of(state["clusters"]))


def verdict(jaccard: float) -> str:
    """A mean Jaccard index in words. It is judged as it prints."""
    earned = (word for least, word in VERDICTS.items() if round(jaccard, 2) >= least)
    return next(earned, "never drawn")


def mean_of_known(values: Floats) -> Floats:
    """The mean of each column's values other than NaN; NaN where it has none."""
    return np.ma.masked_invalid(values).mean(axis=0).filled(np.nan)
