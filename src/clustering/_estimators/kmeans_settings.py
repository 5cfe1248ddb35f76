"""From the parameters of KMeans to the settings of a fit, refusing what cannot work."""

from functools import partial
from typing import Any, Protocol

import numpy as np
from numpy.random import Generator
from scipy import sparse
from sklearn.utils import check_array

from clustering._algorithms.kmeans import seeding
from clustering._algorithms.kmeans.assignment import Space
from clustering._algorithms.kmeans.fit import Settings, Start, from_seeder, seeding_rows
from clustering._algorithms.kmeans.start import overseed_then_merge, sample_size
from clustering._core.blocks import RowBlocks
from clustering._core.dense_rows import DenseRows
from clustering._core.types import ALL, Floats
from clustering._core.units import normalized
from clustering._estimators import parameters
from clustering._estimators.counts import AUTO_LIMIT

INITS = ("auto", "k-means++", "random", "tournament")
# The centers are dense, and a fit holds about ten tables of their size.
MAX_CENTER_ENTRIES = 2**28
# Seeding makes one pass for each center. This many rows × centers is a matter of hours.
MAX_SEEDING_WORK = 10**11
# k-means++ holds two tables of trials × rows, and gains nothing from this many trials.
MAX_TRIALS = 1_000
MAX_TRIAL_ENTRIES = 2**28


class Parameters(Protocol):
    """The parameters of KMeans, as the caller gave them."""

    init: Any
    n_init: int | str
    n_local_trials: int | None
    tournament_size: float
    metric: str
    max_iter: int
    tol: float
    copy_x: bool
    algorithm: str


def is_spherical(model: Parameters) -> bool:
    return parameters.choice("metric", model.metric, ("euclidean", "cosine")) == "cosine"


def read_settings(
    model: Parameters,
    X: Any,
    dtype: np.dtype[Any],
    unit: float,
    default_start: Start = overseed_then_merge,
) -> Settings:
    """The checked settings for a fit on X, whose rows will be divided by `unit`."""
    parameters.flag("copy_x", model.copy_x)
    parameters.choice("algorithm", model.algorithm, ("lloyd", "elkan"))
    init = model.init
    is_array = np.ndim(init) > 0 or sparse.issparse(init)
    if isinstance(model.n_init, str) and model.n_init == "auto":
        n_init = 10 if callable(init) or (not is_array and init == "random") else 1
    else:
        n_init = parameters.integer("n_init", model.n_init, 1, "'auto' or ")
    seeders = _seeders(model)
    if is_array:
        start: Start = partial(_given_start, init, unit)
    elif callable(init):
        container = sparse.csr_matrix if isinstance(X, sparse.spmatrix) else sparse.csr_array
        start = partial(_called_start, init, container, dtype, unit)
    else:
        name = parameters.choice("init", init, INITS, "an array, a callable or ")
        start = default_start if name == "auto" else from_seeder(seeders[name])
    return Settings(
        start,
        n_init=1 if is_array else n_init,
        max_iter=parameters.integer("max_iter", model.max_iter, 1),
        tol=parameters.number("tol", model.tol, 0, np.inf, "[)"),
        spherical=is_spherical(model),
        keep_order=is_array,
        dtype=dtype,
    )


def widest_auto(rows: RowBlocks) -> int:
    """The most clusters that "auto" may widen to."""
    return min(AUTO_LIMIT, MAX_CENTER_ENTRIES // rows.n_columns)


def refuse_too_much(model: Parameters, rows: RowBlocks, k: int) -> None:
    """Refuse a fit that could not finish, or not fit in memory."""
    if k * rows.n_columns > MAX_CENTER_ENTRIES:
        raise ValueError(
            f"{k:,} centers of {rows.n_columns:,} columns are past the limit of "
            f"{MAX_CENTER_ENTRIES:,} entries. Ask for fewer clusters, or reduce the columns "
            "with sklearn.decomposition.TruncatedSVD."
        )
    if not isinstance(model.init, str) or model.init == "random":
        return
    most_seen = sample_size(k) if model.init == "auto" else max(rows.max_gathered, sample_size(k))
    n = int(min(rows.n_rows, most_seen))
    if k * n > MAX_SEEDING_WORK:
        raise ValueError(
            f"Seeding {k:,} centers among {n:,} rows with init={model.init!r} is past the "
            f"limit of {MAX_SEEDING_WORK:.0e} pairs. Use init='random' with n_init=1."
        )
    if model.init == "k-means++" and (model.n_local_trials or 0) * n > MAX_TRIAL_ENTRIES:
        raise ValueError(
            f"n_local_trials={model.n_local_trials:,} on {n:,} rows is past the limit of "
            f"{MAX_TRIAL_ENTRIES:,} trials × rows. Ask for fewer trials, or use init='auto'."
        )


def _seeders(model: Parameters) -> dict[str, seeding.Seeder]:
    trials, size = model.n_local_trials, model.tournament_size
    if trials is not None:
        trials = parameters.integer("n_local_trials", trials, 1, "None or ")
        if trials > MAX_TRIALS and isinstance(model.init, str) and model.init == "k-means++":
            allowed = f"None or an integer from 1 to {MAX_TRIALS:,}"
            raise parameters.ParameterError("n_local_trials", trials, allowed)
    if parameters.is_integer(size):
        size = parameters.integer("tournament_size", size, 1, "a share in (0, 1] or ")
    else:
        size = parameters.number("tournament_size", size, 0, 1, "(]")
    return {
        "random": seeding.forgy,
        "k-means++": partial(seeding.roulette, n_trials=trials),
        "tournament": partial(seeding.tournament, size=size),
    }


def _called_start(
    init: Any,
    container: type,
    dtype: np.dtype[Any],
    unit: float,
    rows: RowBlocks,
    space: Space,
    k: int,
    rng: Generator,
) -> Floats:
    """The centers that the caller's function returns, given rows of the caller's own type."""
    parts = seeding_rows(rows, k, rng).sweep(lambda block: [block.subset(ALL)])
    X = container(sparse.vstack(parts)) if rows.is_sparse else np.concatenate(parts)
    X = (X * unit).astype(dtype, copy=False)
    centers = init(X, k, random_state=np.random.RandomState(rng.integers(2**32)))
    return _given_start(centers, unit, rows, space, k, rng)


def _given_start(
    init: Any, unit: float, rows: RowBlocks, space: Space, k: int, rng: Generator
) -> Floats:
    """The caller's centers, checked."""
    centers = init.toarray() if sparse.issparse(init) else init
    is_plain = type(centers) is np.ndarray and centers.dtype == np.float64 and centers.ndim == 2
    if not (is_plain and np.isfinite(centers).all()):  # The check costs a tenth of a small fit.
        centers = check_array(centers, dtype=np.float64, input_name="init")
    centers = np.ascontiguousarray(centers)
    shape = f"The shape of the initial centers {centers.shape} does not match the number of"
    if len(centers) != k:
        raise ValueError(f"{shape} clusters {k}. Give one row for each cluster.")
    if centers.shape[1] != rows.n_columns:
        raise ValueError(f"{shape} features of the data {rows.n_columns}. Give the columns of X.")
    if not space.spherical:
        return centers / unit
    empty = np.flatnonzero(~centers.any(axis=1))
    if len(empty):
        raise ValueError(
            f"init has rows that are all zero, such as row {empty[0]}, and these have no direction "
            "for metric='cosine'. Give other centers, or use metric='euclidean'."
        )
    return normalized(DenseRows(centers)).read()
