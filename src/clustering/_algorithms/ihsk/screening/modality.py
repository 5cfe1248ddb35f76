"""Whether a column shows clusters all by itself. Points are (n, d), with no ties in a column."""

from math import comb

import numpy as np
from scipy import stats

from clustering._core.types import Bools, Floats

# A column is cut into this many runs of equally many values, to look for valleys at each scale.
RUN_COUNTS = (5, 7, 10, 15, 30, 60)
# Gaussians 3σ apart have a kurtosis of 2.04 or less, and a triangle has 2.4.
FLAT_KURTOSIS = 2.25


def flatness(points: Floats) -> Floats:
    """skewness² − kurtosis: −3 for a Gaussian, −1.8 for a uniform column, −1 for two spikes."""
    centered = points - points.mean(axis=0)
    squares = centered * centered
    variance = np.maximum(squares.mean(axis=0), 1e-30)
    third, fourth = (np.einsum("nd,nd->d", squares, a) / len(points) for a in (centered, squares))
    return third**2 / variance**3 - fourth / variance**2


def multimodal(points: Floats, level: float) -> Bools:
    """The columns that are more than one hump. A single hump passes with a chance under `level`."""
    ordered = np.sort(points, axis=0)
    return _has_valley(ordered, level / 2) | _has_shoulders(ordered, level / 2)


def _has_valley(ordered: Floats, level: float) -> Bools:
    """Whether some run of values is much wider than a run to its left and a run to its right.

    The hardest single hump to tell apart is the uniform, whose widths have a gamma distribution.
    """
    found = np.zeros(ordered.shape[1], bool)
    for length in {max((len(ordered) - 1) // count, 1) for count in RUN_COUNTS}:
        widths = np.diff(ordered[(len(ordered) - 1) % length // 2 :: length], axis=0)
        if len(widths) >= 3:
            left = np.minimum.accumulate(widths[:-2], axis=0)
            right = np.minimum.accumulate(widths[:1:-1], axis=0)[::-1]
            trials = len(RUN_COUNTS) * comb(len(widths), 3)
            ratio = stats.f.isf(level / trials, 2 * length, 4 * length)
            found |= (widths[1:-1] > ratio * np.maximum(left, right)).any(axis=0)
    return found


def _has_shoulders(ordered: Floats, level: float) -> Bools:
    """Whether a column is too flat for a Gaussian, yet has the tails that a uniform one lacks.

    So look humps that overlap, whose valleys only thousands of rows would prove.
    """
    n, d = ordered.shape
    if n < 20:
        return np.zeros(d, bool)
    margin = (ordered[-1] - ordered[0]) / 10
    outer = ((ordered < ordered[0] + margin) | (ordered > ordered[-1] - margin)).sum(axis=0)
    found = (outer - 2 < stats.binom.ppf(level, n - 2, 0.2)) & (flatness(ordered) > -FLAT_KURTOSIS)
    if found.any():
        found[found] = stats.kurtosistest(ordered[:, found], alternative="less").pvalue < level
    return found
