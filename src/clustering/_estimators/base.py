"""What the three estimators share: an all-or-nothing fit, progress, and the pickle format."""

import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted
from tqdm import tqdm

from clustering._core.threads import thread_pool
from clustering._core.types import Tick, silent
from clustering._estimators import parameters
from clustering._estimators.validation import Table, is_lazy, read_for

# Raise this when fitted state changes, and convert the older state in `__setstate__`.
PICKLE_FORMAT = 1


class Clusterer(ClusterMixin, BaseEstimator):
    """Base of the estimators, which supply `_fit` and `_label`."""

    verbose: int

    def _fit(self, table: Table, tick: Tick) -> Any:
        """Set the fitted attributes but `labels_`; return the labels if they came for free."""
        raise NotImplementedError

    def _label(self, table: Table) -> Any:
        """Each row's cluster."""
        raise NotImplementedError

    def _thread_limit(self) -> int | None:
        return None

    def _fit_whole_or_not_at_all(self, X: Any, sample_weight: Any = None) -> None:
        """Fit a draft and then adopt its state, so that a failure leaves `self` as it was."""
        draft: Clusterer = object.__new__(type(self))
        draft.__dict__ = self.__dict__.copy()
        table = read_for(draft, X, sample_weight, reset=True)
        with thread_pool(self._thread_limit()), self._progress() as tick:
            try:
                labels = draft._fit(table, tick)
            except BaseException as error:
                if not table.rows.in_memory:
                    # A notebook keeps the traceback, whose variables keep state on the workers.
                    traceback.clear_frames(error.__traceback__)
                raise
            draft.labels_ = draft._label(table) if labels is None else labels
        self.__dict__ = draft.__dict__

    @contextmanager
    def _reading(self, X: Any, sample_weight: Any = None, *, lazy: bool) -> Iterator[Table]:
        """New rows for a fitted model, and the threads to go through them."""
        check_is_fitted(self)
        table = read_for(self, X, sample_weight, reset=False, lazy=lazy)
        if table.rows.in_memory and table.rows.n_rows == 1:
            yield table
        else:
            with thread_pool(self._thread_limit()):
                yield table

    @contextmanager
    def _progress(self) -> Iterator[Tick]:
        is_flag = isinstance(self.verbose, bool | np.bool_)
        if not (self.verbose if is_flag else parameters.integer("verbose", self.verbose, 0)):
            yield silent
            return
        # tqdm.auto would warn in a notebook without ipywidgets; the text bar works there too.
        with tqdm(desc=type(self).__name__, unit=" steps") as bar:
            yield bar.update

    def predict(self, X: Any) -> Any:
        """Return the cluster of each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows with the columns that `fit` saw.

        Returns
        -------
        ndarray of shape (n_samples,)
            The labels; a lazy Dask array if X is a Dask collection.
        """
        with self._reading(X, lazy=True) as table:
            return self._label(table)

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__(), _pickle_format=PICKLE_FORMAT)
        if is_lazy(state.get("labels_")):  # They are a recipe that refers to all of X.
            del state["labels_"]
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        found = state.pop("_pickle_format")
        if found > PICKLE_FORMAT:
            raise ValueError(
                f"This {type(self).__name__} was pickled in format {found}, and this version of "
                f"clustering reads formats up to {PICKLE_FORMAT}. Upgrade clustering to open it."
            )
        super().__setstate__(state)


def warn(message: str, category: type[Warning] = ConvergenceWarning) -> None:
    """Warn from `_fit`, pointing at the caller of `fit`."""
    warnings.warn(message, category, stacklevel=5)


def too_few_clusters(found: int, wanted: int) -> str:
    """The warning for empty clusters, which begins as scikit-learn's does."""
    return (
        f"Number of distinct clusters ({found}) found smaller than n_clusters ({wanted}). "
        "Possibly due to duplicate points in X. Ask for fewer clusters."
    )


def not_converged(max_iter: int) -> str:
    """The warning for a fit that was cut short."""
    return f"The centers were still moving after max_iter={max_iter} iterations. Raise max_iter."


def restore_units(value: float, unit: float, weight_unit: float = 1.0) -> float:
    """A weighted sum of squares in the caller's units, which may be beyond float64's range."""
    exponent = 2 * int(np.log2(unit)) + int(np.log2(weight_unit))
    with np.errstate(over="ignore"):
        return float(np.ldexp(value, exponent))
