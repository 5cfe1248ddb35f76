"""A clustering as one page of HTML."""

from __future__ import annotations

import os
import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from xml.etree.ElementTree import Element, tostring

from clustering._base import ParameterError
from clustering._explain.cluster_stats import ClusterStats, refusing_none
from clustering._explain.data import LabeledTable, Result
from clustering._explain.profile import Profile
from clustering._formatting import Printout

DEFAULT_TITLE = "Cluster report"
# The most traits that are told of a cluster.
TOP = 4


@dataclass(frozen=True, eq=False, repr=False)
class Report(Result):
    """One page that explains a clustering to someone who did not make it.

    `report` makes these. Jupyter shows the page, and `save` writes it. In a terminal it prints as
    the clusters' profile, which `to_frame` returns for pandas.

    Attributes
    ----------
    title : str
        The page's heading.
    """

    title: str
    _html: str
    _profile: Profile

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the page as one HTML file that needs no network.

        Parameters
        ----------
        path : str or path-like
            The file. One that exists is replaced, and stays whole if the writing fails.

        Returns
        -------
        pathlib.Path
            The file's absolute path.
        """
        target = Path(path).expanduser().resolve()
        if not target.parent.is_dir():
            raise FileNotFoundError(f"There is no folder {target.parent}. Create it first.")
        if target.is_dir():
            raise IsADirectoryError(f"{target} is a folder. Give the name of a file in it.")
        # Beside the target, the draft is on the same file system, and takes its place in one step.
        with TemporaryDirectory(dir=target.parent) as folder:
            draft = Path(folder, target.name)
            draft.write_text(self._html, "utf-8", "replace")
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
        return target

    def _printouts(self) -> list[Printout]:
        first, *others = self._profile._printouts()
        return [replace(first, title=f"{self.title} (save(path) writes the whole page)"), *others]

    def _frame_columns(self) -> dict[str, Any]:
        return self._profile._frame_columns()

    def _repr_html_(self) -> str:
        # In a frame, the page's styles and the notebook's leave each other alone.
        style = "width: 100%; height: 45em; border: 1px solid #ccc"
        frame = Element("iframe", srcdoc=self._html, title=self.title, style=style, sandbox="")
        return tostring(frame, encoding="unicode", method="html")


def report(model: Any, X: Any, *, title: str | None = None, sample_weight: Any = None) -> Report:
    """Explain a clustering on one page, for a reader who has never heard of the method.

    The page says whether the table has clusters at all, and gives each one's size, traits, rules
    and a few typical rows. Pictures follow, and how each column was read. It shows no ID or free
    text. It needs Jinja2 and matplotlib, which the ``report`` extra installs.

    Parameters
    ----------
    model : fitted clusterer or array-like of shape (n_samples,)
        As for `profile`. On a small table, copies of the model are refitted to measure its
        stability, if that takes no more than about ten seconds.
    X : table of shape (n_samples, n_features)
        The rows, as for `profile`. Columns that the model never saw, such as churn, get a section
        of their own.
    title : str, default=None
        The page's heading.
    sample_weight : array-like of shape (n_samples,), default=None
        As for `profile`.

    Returns
    -------
    Report
        The page.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from clustering import KMeans, report
    >>> X = load_iris(as_frame=True).data
    >>> page = report(KMeans(3, random_state=0).fit(X), X, title="Irises")
    >>> page.save("irises.html")  # doctest: +SKIP
    """
    try:
        from clustering._explain.report_page import render
    except ImportError as error:
        raise ImportError(
            "report needs Jinja2 and matplotlib, the extra clustering[report]. "
            "Run: pip install jinja2 matplotlib"
        ) from error
    if not isinstance(title, str | None):
        raise ParameterError("title", title, "a string or None")
    title = title or DEFAULT_TITLE

    labeled = replace(LabeledTable.of(model, X, "report", sample_weight), hides_ids=True)
    parts = labeled.descriptions()
    seen, unseen = ClusterStats.of(parts), ClusterStats.of_unseen(labeled)
    refusing_none(seen.traits)
    html = render(title, labeled, parts[0], seen, unseen, TOP)
    return Report(title, html, Profile(seen, unseen, TOP))
