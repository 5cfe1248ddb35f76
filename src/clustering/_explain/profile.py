"""What sets each cluster apart."""

from collections.abc import Iterator
from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np

from clustering._core.types import Floats, Ints
from clustering._estimators import parameters
from clustering._explain.groups import Groups

HEADINGS = ("cluster", "size", "share", "column", "mean", "overall", "effect")
# A column is listed only if its effect is at least this share of the cluster's strongest.
MIN_EFFECT_SHARE = 0.25
MAX_LISTED_CLUSTERS = 60


@dataclass(frozen=True, eq=False, repr=False)
class Profile:
    """Each cluster's size, and its mean in each column beside the overall mean.

    `profile` makes these. One prints as a table, in a terminal or in Jupyter.

    Attributes
    ----------
    clusters : ndarray of shape (n_clusters,)
        The labels, rising.
    sizes : ndarray of shape (n_clusters,)
        The rows in each cluster.
    shares : ndarray of shape (n_clusters,)
        The same, as shares of all rows.
    columns : list
        The column names; "x0", "x1", ... if X had none.
    means : ndarray of shape (n_clusters, n_features)
        The clusters' means, in the units of X.
    overall : ndarray of shape (n_features,)
        The means of all rows.
    effects : ndarray of shape (n_clusters, n_features)
        `means` less `overall`, in standard deviations of each column.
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

    def to_frame(self) -> Any:
        """Return a pandas DataFrame with a row for each cluster and column, strongest first."""
        try:
            import pandas as pd
        except ImportError as error:
            raise ImportError("to_frame needs pandas. Run: pip install pandas") from error
        column = self._ranking().ravel()
        cluster = np.arange(len(self.clusters)).repeat(len(self.columns))
        values = (
            self.clusters[cluster],
            self.sizes[cluster],
            self.shares[cluster],
            [self.columns[j] for j in column],
            self.means[cluster, column],
            self.overall[column],
            self.effects[cluster, column],
        )
        return pd.DataFrame(dict(zip(HEADINGS, values, strict=True)))

    def __repr__(self) -> str:
        lines = [HEADINGS, *self._lines()]
        widths = [max(map(len, cells)) for cells in zip(*lines, strict=True)]
        template = "  ".join(
            f"{{:{'<' if heading == 'column' else '>'}{width}}}"
            for heading, width in zip(HEADINGS, widths, strict=True)
        )
        return "\n".join([*(template.format(*line) for line in lines), self._caption()])

    def _repr_html_(self) -> str:
        def row(cells: tuple[str, ...], tag: str) -> str:
            # Jupyter would typeset text between dollar signs, unless they are in separate elements.
            texts = (escape(cell).replace("$", "<span>$</span>") for cell in cells)
            rule = ' style="border-top: 1px solid #999"' if cells[0] else ""
            return f"<tr{rule}>{''.join(f'<{tag}>{text}</{tag}>' for text in texts)}</tr>"

        body = "".join(row(line, "td") for line in self._lines())
        return (
            '<table class="tex2jax_ignore mathjax_ignore">'
            f'<caption style="caption-side: bottom">{self._caption()}</caption>'
            f"<thead>{row(HEADINGS, 'th')}</thead><tbody>{body}</tbody></table>"
        )

    def _ranking(self) -> Ints:
        return np.argsort(-np.abs(self.effects), axis=1, kind="stable")

    def _lines(self) -> Iterator[tuple[str, ...]]:
        for i, ranking in enumerate(self._ranking()[:MAX_LISTED_CLUSTERS, : self.top]):
            strengths = np.abs(self.effects[i, ranking])
            lead = cluster_name(self.clusters[i]), f"{self.sizes[i]:,}", f"{self.shares[i]:.1%}"
            for j in ranking[strengths >= MIN_EFFECT_SHARE * strengths[0]]:
                values = _told_apart(self.means[i, j], self.overall[j])
                yield *lead, str(self.columns[j]), *values, f"{self.effects[i, j]:+.2f}"
                lead = "", "", ""

    def _caption(self) -> str:
        hidden = len(self.clusters) - MAX_LISTED_CLUSTERS
        rest = f"; see to_frame() for {hidden:,} more clusters" if hidden > 0 else ""
        return f"effect: mean less overall, in standard deviations{rest}"


def profile(model: Any, X: Any, *, top: int = 4) -> Profile:
    """Describe each cluster by its size and the columns that set it apart.

    Parameters
    ----------
    model : fitted clusterer or array-like of shape (n_samples,)
        Any clusterer or pipeline, which is asked to predict X if it can; or the rows' labels.
        To describe other columns or units than the model saw, pass ``model.labels_``.
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The rows. It may be a pandas, polars or Dask frame.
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
    >>> X = pd.DataFrame({"age": [20, 22, 24, 60, 64], "visits": [5, 1, 3, 2, 4]})
    >>> profile([0, 0, 0, 1, 1], X)
    cluster  size  share  column  mean  overall  effect
          0     3  60.0%  age       22       38   -0.81
          1     2  40.0%  age       62       38   +1.22
    effect: mean less overall, in standard deviations
    """
    top = parameters.integer("top", top, 1)
    groups = Groups.of(X, model, "profile")
    return Profile(
        groups.clusters,
        groups.sizes.astype(int),
        groups.sizes / groups.n,
        groups.names,
        groups.in_units(groups.means),
        groups.in_units(groups.mean),
        groups.effects,
        top,
    )


def cluster_name(label: Any) -> str:
    """A label as text. By scikit-learn's convention, -1 is noise."""
    return "noise" if str(label) in ("-1", "-1.0") else str(label)


def _told_apart(a: float, b: float) -> tuple[str, str]:
    """Two numbers with three digits, or as many as show two digits of their difference."""
    size, gap = max(abs(a), abs(b)), abs(a / 2 - b / 2) * 2
    digits = 3 if gap <= 1e-13 * size else max(3, 2 + int(np.log10(size / gap)))
    if 100 <= size < 1e15:  # Whole numbers read better without an exponent.
        digits = max(digits, 1 + int(np.log10(size)))
    return f"{a:,.{digits}g}", f"{b:,.{digits}g}"
