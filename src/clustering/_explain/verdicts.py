"""What `metrics.stability` found, and the verdict on each cluster."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from clustering._core.types import Floats, Ints
from clustering._explain.formats import percent
from clustering._explain.labels import (
    cluster_name,
)
from clustering._explain.printing import MAX_LISTED_CLUSTERS, Printout, data_frame

# The least mean Jaccard index that earns each verdict, falling.
VERDICTS = {0.85: "highly stable", 0.75: "stable", 0.6: "doubtful", 0.0: "unstable"}
# At this Jaccard index or less, a cluster has dissolved.
DISSOLVED = 0.5


@dataclass(frozen=True, eq=False, repr=False)
class Stability:
    """The result of `metrics.stability`, which describes its attributes."""

    clusters: Any
    sizes: Ints
    jaccard: Floats
    by_resample: Floats
    n_noise: int
    warnings: dict[str, int]

    def to_frame(self) -> Any:
        """Return the printed table as a pandas DataFrame."""
        return data_frame(self._columns())

    def __repr__(self) -> str:
        return self._printout().text()

    def _repr_html_(self) -> str:
        return self._printout().html()

    def _columns(self) -> dict[str, Any]:
        was_drawn = ~np.isnan(self.by_resample)
        dissolved = np.where(was_drawn, self.by_resample <= DISSOLVED, np.nan)
        return {
            "cluster": self.clusters,
            "size": self.sizes,
            "jaccard": self.jaccard,
            "dissolved": mean_of_known(dissolved),
            "verdict": [verdict(jaccard) for jaccard in self.jaccard],
        }

    def _printout(self) -> Printout:
        columns = self._columns()
        lines = [
            (cluster_name(label), f"{size:,}", f"{jaccard:.2f}", percent(dissolved), word)
            for label, size, jaccard, dissolved, word in zip(*columns.values(), strict=True)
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
        n_hidden = len(lines) - MAX_LISTED_CLUSTERS
        if n_hidden > 0:
            notes.append(f"see to_frame() for {n_hidden:,} more clusters")
        return Printout(list(columns), lines[:MAX_LISTED_CLUSTERS], notes, words={"verdict"})


def verdict(jaccard: float) -> str:
    """A mean Jaccard index in words. It is judged as it prints."""
    earned = (word for least, word in VERDICTS.items() if round(jaccard, 2) >= least)
    return next(earned, "never drawn")


def mean_of_known(values: Floats) -> Floats:
    """The mean of each column's values other than NaN; NaN where it has none."""
    return np.ma.masked_invalid(values).mean(axis=0).filled(np.nan)
