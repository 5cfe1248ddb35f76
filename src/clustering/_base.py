"""scikit-learn's contract, as the three estimators share it.

`Clusterer` has the all-or-nothing fit, the reading of tables, `predict`, progress and pickling.
Below it are the names of clusters, the constraints on parameters, and the meaning of `n_clusters`.
"""

from __future__ import annotations

import sys
import traceback
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, fields, replace
from itertools import islice
from numbers import Integral, Real
from types import SimpleNamespace
from typing import Any, ClassVar, TypeAlias, TypeVar

import numpy as np
from numpy.random import Generator
from sklearn import get_config
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data
from tqdm import tqdm
from typing_extensions import dataclass_transform

from clustering._core.model import Model, PickledByPublicName, is_public
from clustering._core.stats import Candidates
from clustering._core.threads import thread_pool
from clustering._core.types import Frozen, no_progress
from clustering._formatting import counted, listed, warn_caller
from clustering._migrations import from_pickle_state, to_pickle_state
from clustering._tables.checks import Table, refuse_other_order
from clustering._tables.frames import column_names, columns_by_name, header_of, is_lazy, is_one_row
from clustering._tables.read import Reader
from clustering._tables.schema import Schema

Estimator = TypeVar("Estimator", bound="Clusterer")
# The `checked` parameters of an estimator, as plain Python values.
Params: TypeAlias = SimpleNamespace


class VersionedEstimator(PickledByPublicName, ClusterMixin, BaseEstimator):
    """A clusterer that pickles as plain values under a format number. See `_migrations`."""

    def __getstate__(self) -> dict[str, Any]:
        return to_pickle_state(super().__getstate__())

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A parameter that is newer than the pickle has its default, as an attribute of the class.
        ours = next(kind for kind in type(self).__mro__ if is_public(kind))
        super().__setstate__(from_pickle_state(state, ours.__name__))


class Clusterer(VersionedEstimator):
    """Base of the estimators, which fit by `_fit_all_or_nothing` and read rows by `_reading`."""

    # What each `checked` parameter may be. Those that depend on X are checked as they are used.
    _constraints: ClassVar[dict[str, Constraint]]

    _model: Model
    # None until `fit`, as for code that assigns `cluster_centers_` in place of fitting.
    _schema: Schema | None = None
    # While it is set, `fit` reads its table through this schema, and infers none of its own.
    _lent_schema: Schema | None = None

    def _label(self, table: Table) -> Any:
        """Each row's cluster."""
        return table.rows.map_concat(self._model.label, dtype=np.intp)

    def _reader(self) -> Reader:
        """What tables this estimator takes."""
        return Reader(type(self).__name__)

    def _thread_limit(self) -> int | None:
        return None

    def _fit_all_or_nothing(self, fit: Callable[..., None], X: Any, *arguments: Any) -> Any:
        """Check the parameters, and run `fit(copy, X, *arguments, params, progress)` on a copy.

        The copy's state is adopted at the end, so a failure leaves `self` as it was.
        """
        constraints = self._constraints.items()
        params = Params(**{k: each.check(k, getattr(self, k)) for k, each in constraints})
        draft = object.__new__(type(self))
        draft.__dict__ = self.__dict__.copy()
        # A program with no console has nowhere to draw a bar. tqdm.auto would warn in a notebook
        # without ipywidgets, and the text bar works there too.
        has_bar = (BOOLEAN | integer_from(0)).check("verbose", self.verbose) and sys.stderr
        bar: Any = tqdm(desc=type(self).__name__, unit=" steps") if has_bar else nullcontext()
        with bar, thread_pool(self._thread_limit()):
            try:
                fit(draft, X, *arguments, params, bar.update if has_bar else no_progress)
            except BaseException as error:
                if is_lazy(X):
                    # A notebook keeps the traceback, whose variables keep state on the workers.
                    traceback.clear_frames(error.__traceback__)
                raise
        self.__dict__ = draft.__dict__
        return self

    @contextmanager
    def _reading(self, X: Any, sample_weight: Any = None, **how: Any) -> Iterator[Table]:
        """New rows for a fitted model, and the threads to go through them."""
        if self._schema is None:
            check_is_fitted(self)
        with nullcontext() if is_one_row(X) else thread_pool(self._thread_limit()):
            yield self._read(X, sample_weight, reset=False, **how)

    def _read(
        self, X: Any, sample_weight: Any, *, reset: bool, by_name: Schema | None = None, **how: Any
    ) -> Table:
        """Read X through the schema; or with `reset`, learn the schema and record the columns.

        With `by_name`, read only the columns that this schema names, wherever the frame has them.
        """
        if by_name is not None:
            own = columns_by_name(X, by_name.names)
            table = self._reader().read(own, sample_weight, by_name, **how)
            return replace(table, rows=table.rows.part_of(X))
        names = column_names(X)
        has_names = names is not None
        are_known = not reset and names == list(getattr(self, "feature_names_in_", ()))
        if has_names and not are_known:  # Wrong names explain more than whatever else is wrong.
            validate_data(self, header_of(X), reset=reset, skip_check_array=True)
            if not reset and self._schema is not None:
                refuse_other_order(names, self._schema)
        schema = self._lent_schema if reset else self._schema
        table = self._reader().read(X, sample_weight, schema, **how)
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

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Fit the model to X, and return the cluster of each row, which is `labels_`."""
        return self.fit(X, sample_weight=sample_weight).labels_

    def predict(self, X: Any) -> Any:
        """Return the cluster of each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            New rows, with the columns that `fit` saw.

        Returns
        -------
        ndarray of shape (n_samples,)
            The labels; a lazy Dask array if X is a Dask collection.
        """
        with self._reading(X, lazy=True) as table:
            return self._label(table)


def checked(default: Any, constraint: Constraint) -> Any:
    """The field of a parameter that `fit` checks. As in scikit-learn, the constructor does not."""
    return field(default=default, metadata={"constraint": constraint})


@dataclass_transform(kw_only_default=True, eq_default=False, field_specifiers=(field,))
def with_parameters(cls: type[Estimator]) -> type[Estimator]:
    """Let `dataclass` write an estimator's constructor, and collect its parameters' constraints.

    The result is no dataclass, as Dask takes one to be nothing but its fields. It would give two
    different fits the same key, and rebuild a fitted estimator from its parameters alone.
    """
    dataclass(kw_only=True, repr=False, eq=False)(cls)
    cls._constraints = {f.name: f.metadata["constraint"] for f in fields(cls) if f.metadata}
    del cls.__dataclass_fields__
    return cls


def warn_of_count(found: int, wanted: int, is_at_limit: bool) -> None:
    """Warn of empty clusters, as scikit-learn does; or that the top of the range was chosen."""
    if found < wanted:
        cause = f"Number of distinct clusters ({found}) found smaller than n_clusters ({wanted})."
        cure = "Possibly due to duplicate points in X. Ask for fewer clusters."
        warn_caller(f"{cause} {cure}", ConvergenceWarning)
    elif is_at_limit:
        warn_caller(
            f"The best number of clusters, {wanted}, is the largest that was tried, so there "
            f"may be more. Try n_clusters=range({wanted}, {2 * wanted + 1})."
        )


def warn_unless_converged(converged: bool, max_iter: int) -> None:
    """Warn of a fit that was cut short."""
    if not converged:
        cause = f"The centers were still moving after max_iter={max_iter} iterations."
        warn_caller(f"{cause} Raise max_iter.", ConvergenceWarning)


def restore_units(value: float, unit: float, weight_unit: float = 1.0) -> float:
    """A weighted sum of squares in the caller's units, which may be beyond float64's range."""
    exponent = 2 * int(np.log2(unit)) + int(np.log2(weight_unit))
    with np.errstate(over="ignore"):
        return float(np.ldexp(value, exponent))


# --- The names of clusters ---


class ClusterNamesMixin:
    """`cluster_names_`, to which the caller may assign a list of all names, or a dict of some."""

    _cluster_names: Any

    @property
    def cluster_names_(self) -> Any:
        """Each cluster's name."""
        check_is_fitted(self, "_cluster_names")
        return self._cluster_names

    @cluster_names_.setter
    def cluster_names_(self, names: Any) -> None:
        old_names = self.cluster_names_
        if isinstance(names, Mapping):
            changed = {cluster_number(old, old_names): new for old, new in names.items()}
            names = [changed.get(number, name) for number, name in enumerate(old_names)]
        if np.ndim(names) != 1 or len(names) != len(old_names):
            raise ValueError(
                f"cluster_names_ needs a list of {counted(len(old_names), 'name')}, one for each "
                f"cluster, or a dict from old names to new ones; got {names!r}."
            )
        self._cluster_names = distinct_names(names)


def cluster_number(cluster: Any, names: Iterable[str]) -> int:
    """The number of a cluster that the caller gives by its name, as text, or by that number."""
    known = list(names)
    if isinstance(cluster, str) and cluster in known:
        return known.index(cluster)
    if is_integer(cluster) and 0 <= cluster < len(known):
        return int(cluster)
    raise ValueError(
        f"There is no cluster {cluster!r}. Give a number from 0 to {len(known) - 1}, or a name: "
        f"{listed([repr(name) for name in known])}."
    )


def distinct_names(names: Iterable[object]) -> Any:
    """The names as an array of text. As they are objects, a longer one fits in place."""
    texts = [str(name) for name in names]
    if taken := [repr(text) for text, count in Counter(texts).items() if count > 1]:
        raise ValueError(f"A name is taken: cluster_names_ repeats {listed(taken)}. Rename one.")
    return np.array(texts, object)


# --- Constraints on parameters ---


class Constraint(Frozen):
    """The values that a parameter may take. `a | b` allows those of either."""

    description: str
    allows: Callable[[Any], bool]
    # To a plain Python value, as arithmetic on an `np.int8` would overflow.
    convert: Callable[[Any], Any] = lambda value: value

    def check(self, name: str, value: Any) -> Any:
        """Return the plain value, or raise an error that says what is allowed."""
        if not self.allows(value):
            raise ParameterError(name, value, self.description)
        return self.convert(value)

    def __or__(self, other: Constraint) -> Constraint:
        return Constraint(
            f"{self.description.replace(' or ', ', ')} or {other.description}",
            lambda value: self.allows(value) or other.allows(value),
            lambda value: (self if self.allows(value) else other).convert(value),
        )


class ParameterError(ValueError, TypeError):
    """A parameter is of the wrong type or out of range. scikit-learn's is of both kinds too."""

    def __init__(self, name: str, value: object = None, allowed: str = "") -> None:
        super().__init__(f"{name} must be {allowed}; got {value!r}." if allowed else name)


def is_integer(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


NONE = Constraint("None", lambda value: value is None)
BOOLEAN = Constraint("True or False", lambda value: isinstance(value, bool | np.bool_), bool)

N_JOBS = NONE | Constraint("an integer other than 0", lambda n: is_integer(n) and n != 0)


def integer_from(least: int) -> Constraint:
    """An integer of at least `least`."""
    return Constraint(f"an integer >= {least}", lambda n: is_integer(n) and n >= least, int)


def number_in(low: float, high: float, brackets: str = "[]") -> Constraint:
    """A number in an interval. `brackets` says which ends belong to it, as in "(]"."""

    def allows(value: Any) -> bool:
        is_above = is_number(value) and (value >= low if brackets[0] == "[" else value > low)
        return is_above and (value <= high if brackets[1] == "]" else value < high)

    return Constraint(f"a number in {brackets[0]}{low}, {high}{brackets[1]}", allows, float)


def one_of(*options: str) -> Constraint:
    """One of some strings."""
    description = ("one of " if len(options) > 1 else "") + ", ".join(map(repr, options))
    return Constraint(description, lambda value: isinstance(value, str) and value in options, str)


def random_generator(random_state: Any) -> Generator:
    """The generator for a `random_state`. None follows `np.random.seed`, as in scikit-learn."""
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return np.random.default_rng(check_random_state(random_state).randint(2**31, size=4))
    if isinstance(random_state, Generator) or integer_from(0).allows(random_state):
        return np.random.default_rng(random_state)
    allowed = "None, a RandomState, a Generator or an integer >= 0"
    raise ParameterError("random_state", random_state, allowed)


# --- The parameter `n_clusters`: one count, counts to choose among, or "auto" ---


# "auto" always tries these, and widens no further than AUTO_LIMIT.
AUTO_COUNTS = range(2, 11)
AUTO_LIMIT = 128
# Nor does it widen to where the average cluster has fewer rows than this.
MIN_ROWS_PER_CLUSTER = 5
# Each candidate costs a fit.
MAX_CANDIDATES = 1_000


def read_candidates(n_clusters: Any, n_rows: int, auto_limit: int = AUTO_LIMIT) -> Candidates:
    """The numbers of clusters that `n_clusters` asks to try on this many rows."""
    if isinstance(n_clusters, str) and n_clusters == "auto":
        counts = [k for k in AUTO_COUNTS if k < n_rows] or [n_rows]
        widest = min(auto_limit, n_rows // MIN_ROWS_PER_CLUSTER)
        return Candidates(counts, max(counts[-1], widest))
    allowed = "an integer >= 1, 'auto', or a sequence of integers >= 2"
    counts = explicit_counts(n_clusters, 2, allowed)
    if counts[-1] > n_rows:
        raise ValueError(
            f"n_samples={n_rows} should be >= n_clusters={counts[-1]}. "
            "Ask for fewer clusters, or give more rows."
        )
    return Candidates(counts, counts[-1])


def explicit_counts(n_clusters: Any, least_listed: int, allowed: str) -> list[int]:
    """The caller's own counts, in ascending order. `allowed` words the error for other values."""
    counts, least = [n_clusters], 1
    if isinstance(n_clusters, Iterable):
        counts, least = list(islice(n_clusters, MAX_CANDIDATES + 1)), least_listed
    if not counts or not all(is_integer(k) and k >= least for k in counts):
        raise ParameterError("n_clusters", n_clusters, allowed)
    if len(counts) > MAX_CANDIDATES:
        raise ValueError(
            f"n_clusters lists more than the limit of {MAX_CANDIDATES:,} counts, and each costs a "
            "fit. Give a shorter range, or one with a step."
        )
    return sorted({int(k) for k in counts})
