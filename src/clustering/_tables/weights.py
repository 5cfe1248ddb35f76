"""The rows' weights: their checks, and the unit that extreme ones call for."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from clustering._core.rows import Rows
from clustering._core.types import Floats

# Weights within 2**±PLAIN_WEIGHT_EXPONENT are used as they are.
PLAIN_WEIGHT_EXPONENT = 64


def weights_for(sample_weight: Any, n_rows: int) -> Floats | None:
    """One float for each row, from weights in memory."""
    if sample_weight is None:
        return None
    if isinstance(sample_weight, Real):
        return np.full(n_rows, float(sample_weight))
    weights = np.ma.filled(np.ma.asarray(sample_weight, dtype=np.float64), np.nan)
    if weights.shape != (n_rows,):
        raise ValueError(
            f"sample_weight has shape {weights.shape}, but X has {n_rows} rows. "
            "Give one weight for each row of X."
        )
    return np.ascontiguousarray(weights)


def survey_weights(weights: Any) -> tuple[int, float]:
    """The number of some weights that are not allowed, and the heaviest."""
    weights = np.ma.filled(np.ma.asarray(weights, dtype=np.float64), np.nan)
    is_allowed = np.isfinite(weights) & (weights >= 0)
    return int(np.count_nonzero(~is_allowed)), float(weights.max(initial=0))


def weight_unit(surveys: Sequence[tuple[int, float]]) -> float:
    """The unit to compute with weights in. Refuses bad ones."""
    n_bad = sum(count for count, _ in surveys)
    if n_bad:
        raise ValueError(
            f"sample_weight has {n_bad} negative, NaN or infinite values. "
            "Weights must be finite and >= 0; a weight of 0 leaves a row out."
        )
    heaviest = max(weight for _, weight in surveys)
    if not heaviest:
        raise ValueError("Every sample_weight is zero. Give some row a positive weight.")
    exponent = int(np.frexp(heaviest)[1]) - 1
    return 2.0**exponent if abs(exponent) > PLAIN_WEIGHT_EXPONENT else 1.0


def leaving_out(block: Rows, rows: Sequence[int]) -> Rows:
    """The block, with a weight of 0 for these rows of the table."""
    is_left_out = np.isin(block.start + np.arange(len(block)), rows)
    return replace(block, weights=np.where(is_left_out, 0.0, block.weights_of()))
