"""From whatever the caller passed to checked blocks of rows."""

from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import get_tags
from sklearn.utils.validation import check_array, validate_data

from clustering._core.blocks import ArrayBlocks, RowBlocks
from clustering._core.distances import tiles
from clustering._core.rows import Rows
from clustering._core.statistics import Box, rough_box
from clustering._core.types import Floats
from clustering._core.units import SAFE_EXPONENT, unit_for

# An error lists no more columns than this.
MAX_LISTED = 8


@dataclass(frozen=True)
class Table:
    """The caller's X, of the right shape and types. Its values are checked by `checked`."""

    rows: RowBlocks
    dtype: np.dtype[Any]
    # The columns' names, if they have any.
    names: list[Any] | None
    # Who is asking, for error messages.
    user: str

    def checked(self) -> "Survey":
        """Refuse values that are not finite, and bad weights."""
        survey = self.rows.sweep(_survey)
        if not np.isfinite(survey.magnitude):
            raise _not_finite(self.rows.sweep(_count_not_finite), self.names, self.user)
        if survey.n_bad_weights:
            raise ValueError(
                f"sample_weight has {survey.n_bad_weights} negative, NaN or infinite values. "
                "Weights must be finite and >= 0; a weight of 0 leaves a row out."
            )
        if not survey.heaviest:
            raise ValueError("Every sample_weight is zero. Give some row a positive weight.")
        return survey

    def finite_rows(self) -> RowBlocks:
        """The rows, checked now if they are in memory, and otherwise when they are computed."""
        if self.rows.in_memory:
            if not np.isfinite(self.rows.sweep(_magnitude)).all():
                self.checked()
            return self.rows
        return self.rows.map(_refuse_not_finite, self.names, self.user)


@dataclass(frozen=True)
class Survey:
    """What one pass shows of the size of the values and weights."""

    box: Box
    magnitude: float
    heaviest: float
    n_bad_weights: int

    def __add__(self, other: "Survey") -> "Survey":
        return Survey(
            self.box + other.box,
            np.maximum(self.magnitude, other.magnitude),
            max(self.heaviest, other.heaviest),
            self.n_bad_weights + other.n_bad_weights,
        )

    @property
    def unit(self) -> float:
        """The unit to compute distances in."""
        unit = unit_for(self.box, self.magnitude)
        if 0 < self.box.radius / unit < 2.0**-SAFE_EXPONENT:
            raise ValueError(
                f"X has a value of size {self.magnitude:.3g}, while most rows differ by about "
                f"{self.box.radius:.3g}, and float64 cannot hold the squares of both. If it marks "
                "missing data, drop or impute those rows."
            )
        return unit

    @property
    def weight_unit(self) -> float:
        """The unit to compute with weights in."""
        exponent = int(np.frexp(self.heaviest)[1]) - 1
        return 2.0**exponent if abs(exponent) > 64 else 1.0


def in_units(rows: RowBlocks, unit: float, weight_unit: float = 1.0) -> RowBlocks:
    """The rows and their weights, divided by powers of two."""
    if unit != 1:
        rows = rows.map(lambda block: block.divided(unit))
    if weight_unit != 1:
        rows = rows.map(lambda block: block.reweighted(block.weights_of() / weight_unit))
    return rows


def is_lazy(X: object) -> bool:
    """Whether X is a Dask collection."""
    return hasattr(X, "__dask_graph__")


def column_names(X: Any) -> list[Any] | None:
    """The columns of a frame or an Arrow table."""
    if hasattr(type(X), "column_names"):
        return list(X.column_names)
    return list(X.columns) if hasattr(X, "columns") and getattr(X, "ndim", 2) == 2 else None


def read_table(
    X: Any, sample_weight: Any = None, *, user: str, allow_sparse: bool = False, lazy: bool = False
) -> Table:
    """Check the shape and types of X and the weights. With `lazy`, nothing on Dask is computed."""
    names = column_names(X)
    _refuse_other_than_numbers(X, names, user)
    if is_lazy(X):
        return _read_lazy(X, sample_weight, names, user, lazy)
    if sparse.issparse(X) and not allow_sparse:
        raise TypeError(
            f"{user} does not take sparse input. Pass X.toarray(), reduce X with "
            "sklearn.decomposition.TruncatedSVD, or use KMeans."
        )
    if np.ma.isMaskedArray(X):
        X = np.ma.filled(X.astype(np.result_type(X.dtype, np.float32)), np.nan)
    if "object" in map(str, getattr(X, "dtypes", ()) if names else ()):
        X = X.mask(X.isna())  # NumPy cannot convert pd.NA.
    X = check_array(
        X,
        accept_sparse=allow_sparse and "csr",
        dtype=[np.float64, np.float32],
        ensure_all_finite=False,
        estimator=user,
    )
    if sparse.issparse(X) and not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    weights = _read_weights(sample_weight, X.shape[0])
    return Table(ArrayBlocks.of(X, weights), X.dtype, names, user)


def read_for(
    estimator: BaseEstimator, X: Any, sample_weight: Any = None, *, reset: bool, lazy: bool = False
) -> Table:
    """`read_table`, and record the columns on the estimator or compare them with its record."""
    user, allow_sparse = type(estimator).__name__, get_tags(estimator).input_tags.sparse
    has_names = column_names(X) is not None
    if has_names:  # Wrong names explain more than whatever else is wrong.
        header = X.dtypes.to_frame().T if is_lazy(X) else X
        validate_data(estimator, header, reset=reset, skip_check_array=True)
    table = read_table(X, sample_weight, user=user, allow_sparse=allow_sparse, lazy=lazy)
    if not has_names:
        header = np.empty((0, table.rows.n_columns))
        validate_data(estimator, header, reset=reset, skip_check_array=True)
    return table


def _read_lazy(X: Any, sample_weight: Any, names: list[Any] | None, user: str, lazy: bool) -> Table:
    from clustering._core.dask_blocks import DaskBlocks

    if X.ndim != 2 or not X.shape[1] > 0:
        raise ValueError(
            f"X must have 2 dimensions and a known number of columns, but has {X.ndim}. "
            "Reshape your data with X.reshape(-1, 1) or X.to_frame() if it is one column, or "
            "call X.compute_chunk_sizes()."
        )
    dtypes = {X.dtype} if names is None else set(X.dtypes)
    dtype = np.dtype(np.float32 if dtypes == {np.dtype(np.float32)} else np.float64)
    if is_lazy(sample_weight) and sample_weight.ndim != 1:
        raise ValueError("sample_weight must have 1 dimension: one weight for each row.")
    is_ready = is_lazy(sample_weight) or isinstance(sample_weight, Real)
    weights = sample_weight if is_ready else _read_weights(sample_weight, None)
    rows = DaskBlocks.of(X, dtype, weights, lazy=lazy)
    if not lazy and not rows.n_rows:
        raise ValueError(f"X has no rows, but {user} needs at least 1.")
    return Table(rows, dtype, names, user)


def _read_weights(sample_weight: Any, n_rows: int | None) -> Floats | None:
    if sample_weight is None:
        return None
    if isinstance(sample_weight, Real) and n_rows:
        sample_weight = np.full(n_rows, sample_weight)
    weights = np.ma.filled(np.ma.asarray(sample_weight, dtype=np.float64), np.nan)
    if weights.ndim != 1 or len(weights) != (n_rows or len(weights)):
        raise ValueError(
            f"sample_weight has shape {weights.shape}. Give one weight for each row of X."
        )
    return np.ascontiguousarray(weights)


def _refuse_other_than_numbers(X: Any, names: list[Any] | None, user: str) -> None:
    cure = f"Drop or encode them, as with sklearn.preprocessing.OneHotEncoder, before {user}."
    if names is not None and hasattr(X, "dtypes"):
        bad = [
            f"{name!r} ({dtype})"
            for name, dtype in zip(names, X.dtypes, strict=True)
            if not _is_numeric(dtype) and not _holds_numbers(X, name, dtype)
        ]
        if bad:
            raise ValueError(f"X has columns that are not numbers: {_listed(bad)}. {cure}")
    elif getattr(getattr(X, "dtype", None), "kind", "f") in ("Mm" if not is_lazy(X) else "MmOc"):
        raise ValueError(f"X holds {X.dtype} values, which are not real numbers. {cure}")
    elif getattr(getattr(X, "dtype", None), "kind", "f") in "SUT":
        raise ValueError(f"X holds text, not numbers. {cure}")


def _is_numeric(dtype: Any) -> bool:
    if hasattr(dtype, "kind"):  # NumPy and pandas
        return dtype.kind in "biuf" or str(dtype).startswith("decimal")
    return dtype.is_numeric() or str(dtype) == "Boolean"  # polars


def _holds_numbers(X: Any, name: Any, dtype: Any) -> bool:
    """Whether a pandas column of Python objects has nothing but numbers and gaps."""
    if str(dtype) != "object" or is_lazy(X):
        return False
    return all(isinstance(value, Real | Decimal | np.bool_) for value in X[name].dropna())


def _survey(block: Rows) -> Survey:
    weights = np.ones(1) if block.weights is None else block.weights
    n_bad = np.count_nonzero(~(np.isfinite(weights) & (weights >= 0)))
    return Survey(rough_box(block), block.magnitude(), float(weights.max()), int(n_bad))


def _magnitude(block: Rows) -> list[float]:
    return [block.magnitude()]


def _refuse_not_finite(block: Rows, names: list[Any] | None, user: str) -> Rows:
    if not np.isfinite(block.magnitude()):
        raise _not_finite(_count_not_finite(block), names, user)
    return block


def _count_not_finite(block: Rows) -> Floats:
    """The (2, columns) counts of NaN and of infinity."""
    X, counts = block.X, np.zeros((2, block.n_columns))
    for count, test in zip(counts, (np.isnan, np.isinf), strict=True):
        if sparse.issparse(X):
            count += np.bincount(X.indices[test(X.data)], minlength=len(count))
        else:
            count += sum(test(X[tile]).sum(axis=0) for tile in tiles(*X.shape))
    return counts


def _not_finite(counts: Floats, names: list[Any] | None, user: str) -> ValueError:
    faults = []
    for kind, count in zip(("NaN", "infinity"), counts.astype(int), strict=True):
        columns = [
            f"{repr(names[j]) if names else f'column {j}'} ({_counted(count[j], 'row')})"
            for j in np.flatnonzero(count)
        ]
        if columns:
            faults.append(f"{kind} in {_counted(len(columns), 'column')}: {_listed(columns)}")
    cure = f"pass X through sklearn.impute.SimpleImputer before {user}"
    if counts[1].any():
        cure = "replace the values with finite ones"
    missing = " Missing and masked entries count as NaN." if counts[0].any() else ""
    return ValueError(f"X has {'; and '.join(faults)}.{missing} Drop those rows, or {cure}.")


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _listed(items: list[str]) -> str:
    rest = f" and {len(items) - MAX_LISTED} more" if len(items) > MAX_LISTED else ""
    return ", ".join(items[:MAX_LISTED]) + rest
