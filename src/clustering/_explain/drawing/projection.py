"""Two directions along which clusters lie apart."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from clustering._core.types import Floats, Ints
from clustering._core.views import principal_axes

# The plane is turned among this many principal axes, with this many rows for each at least, so
# that it cannot fit itself to chance.
MAX_AXES, ROWS_PER_AXIS = 20, 20
# The search sees about this many rows, for this many steps, and takes on this many clusters.
SEARCHED_ROWS, MAX_STEPS, MAX_CLUSTERS = 2_000, 60, 60


def projections(points: Floats, centers: Floats, codes: Ints) -> list[Floats]:
    """Candidates, each (columns, 2): the principal plane, and that plane turned to part clusters.

    There is none if the points lie on a line.
    """
    n_axes = np.clip(len(points) // ROWS_PER_AXIS, 2, MAX_AXES)
    axes = principal_axes(points, np.ones(len(points)), n_axes)
    if axes.shape[1] < 2:
        return []
    # Two clusters differ in one direction only, and turning would flatten the plane onto it.
    if axes.shape[1] == 2 or not 2 < len(centers) <= MAX_CLUSTERS:
        return [axes[:, :2]]
    some = slice(None, None, 1 + len(points) // SEARCHED_ROWS)
    turn = _least_confusing(points[some] @ axes, centers @ axes, codes[some])
    return [axes[:, :2], axes @ turn]


def confusion(plane: Floats, points: Floats, centers: Floats, codes: Ints) -> tuple[float, Floats]:
    """The mean of −log p(own cluster) and its gradient, with p ∝ exp(−distance² in the plane)."""
    rows = np.arange(len(points))
    differences = (points @ plane)[:, None] - centers @ plane
    log_p = log_softmax(-np.square(differences).sum(axis=2), axis=1)

    errors = -np.exp(log_p)
    errors[rows, codes] += 1
    by_difference = 2 * errors[:, :, None] * differences
    gradient = points.T @ by_difference.sum(axis=1) - centers.T @ by_difference.sum(axis=0)
    return float(-log_p[rows, codes].mean()), gradient / len(points)


def _least_confusing(points: Floats, centers: Floats, codes: Ints) -> Floats:
    """Descend from the plane of the first two columns."""
    start = np.eye(points.shape[1], 2) / points[:, 0].std()

    def objective(flat: Floats) -> tuple[float, Floats]:
        value, gradient = confusion(flat.reshape(start.shape), points, centers, codes)
        return value, gradient.ravel()

    options = {"maxiter": MAX_STEPS}
    found = minimize(objective, start.ravel(), jac=True, method="L-BFGS-B", options=options)
    return found.x.reshape(start.shape)
