"""What the three estimators share: an all-or-nothing fit, progress, and the pickle format."""

import inspect
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted, validate_data
from tqdm import tqdm

from clustering._core.model import Model
from clustering._core.public import PickledByPublicName, is_public
from clustering._core.threads import thread_pool
from clustering._core.types import Tick, silent
from clustering._estimators import parameters, pickles
from clustering._tables.frames import column_names, header_of, is_lazy, is_one_row
from clustering._tables.messages import warn_caller
from clustering._tables.names import refuse_other_order
from clustering._tables.read import Reader, Table
from clustering._tables.schema import Schema


class Clusterer(PickledByPublicName, ClusterMixin, BaseEstimator):
    """Base of the estimators, which fit within `_drafting` and take new rows from `_reading`."""

    verbose: int
    _model: Model
    # None until `fit`, as for code that assigns `cluster_centers_` in place of fitting.
    _schema: Schema | None = None

    def _label(self, table: Table) -> Any:
        """Each row's cluster."""
        return table.rows.join(self._model.label, dtype=np.intp)

    def _reader(self) -> Reader:
        """What tables this estimator takes."""
        return Reader(type(self).__name__)

    def _thread_limit(self) -> int | None:
        return None

    @contextmanager
    def _drafting(self, X: Any) -> Iterator[tuple[Any, Tick]]:
        """A copy to fit. Its state is adopted at the end, so a failure leaves `self` as it was.

        Read the table in a method of the copy: the variables of the caller cannot be cleared.
        """
        draft = object.__new__(type(self))
        draft.__dict__ = self.__dict__.copy()
        with thread_pool(self._thread_limit()), self._progress() as tick:
            try:
                yield draft, tick
            except BaseException as error:
                if is_lazy(X):
                    # A notebook keeps the traceback, whose variables keep state on the workers.
                    traceback.clear_frames(error.__traceback__)
                raise
        self.__dict__ = draft.__dict__

    @contextmanager
    def _reading(self, X: Any, sample_weight: Any = None, *, lazy: bool) -> Iterator[Table]:
        """New rows for a fitted model, and the threads to go through them."""
        if self._schema is None:
            check_is_fitted(self)
        with nullcontext() if is_one_row(X) else thread_pool(self._thread_limit()):
            yield self._read(X, sample_weight, reset=False, lazy=lazy)

    def _read(self, X: Any, sample_weight: Any, *, reset: bool, **how: bool) -> Table:
        """Read X through the schema; or with `reset`, learn the schema and record the columns."""
        names = column_names(X)
        has_names = names is not None
        are_known = not reset and names == list(getattr(self, "feature_names_in_", ()))
        if has_names and not are_known:  # Wrong names explain more than whatever else is wrong.
            validate_data(self, header_of(X), reset=reset, skip_check_array=True)
            if not reset and self._schema is not None:
                refuse_other_order(names, self._schema)
        table = self._reader().read(X, sample_weight, None if reset else self._schema, **how)
        if not has_names and hasattr(self, "feature_names_in_"):  # It warns, or forgets them.
            header = np.empty((0, table.schema.n_columns))
            validate_data(self, header, reset=reset, skip_check_array=True)
        if reset:
            self._schema, self.n_features_in_ = table.schema, table.schema.n_columns
        return table

    def _output_library(self, X: Any) -> str:
        """What `set_output` asks of `transform`: "default", "pandas" or "polars"."""
        own = getattr(self, "_sklearn_output_config", {})
        library = own.get("transform") or get_config()["transform_output"]
        has_no_index_to_lose = library == "pandas" and header_of(X) is None
        if is_lazy(X) and library != "default" and not has_no_index_to_lose:
            raise ValueError(
                f"set_output(transform={library!r}) cannot give a lazy result for Dask input. Use "
                "set_output(transform='default'), or pass X.compute(), or call transform on each "
                "partition with X.map_partitions."
            )
        return library

    @contextmanager
    def _progress(self) -> Iterator[Tick]:
        is_flag = isinstance(self.verbose, bool | np.bool_)
        is_wanted = self.verbose if is_flag else parameters.integer("verbose", self.verbose, 0)
        if not is_wanted or sys.stderr is None:  # A program with no console has nowhere to draw.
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
        return pickles.saved(super().__getstate__())

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A subclass may have a constructor of its own, so the defaults are those of our class.
        ours = next(kind for kind in type(self).__mro__ if is_public(kind))
        signature = inspect.signature(ours).parameters
        defaults = {name: parameter.default for name, parameter in signature.items()}
        super().__setstate__(pickles.opened(state, defaults, ours.__name__))


def warn(message: str, category: type[Warning] = ConvergenceWarning) -> None:
    """Warn at the user's own line."""
    warn_caller(message, category)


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
