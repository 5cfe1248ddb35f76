"""One scale for the strangeness of rows, however many of their columns are known."""

import numpy as np

from clustering._core.types import Floats


def standard_score(deviance: Floats, mean: Floats, variance: Floats) -> Floats:
    """A deviance in standard deviations above the usual; NaN where none is expected.

    A deviance, such as a squared distance, is about χ² with this mean and variance. Its cube root
    is then about Gaussian (Wilson and Hilferty, 1931).
    """
    mean = np.where(variance > 0, mean, np.nan)
    root = np.cbrt(np.maximum(deviance, 0) / mean)
    root_variance = variance / (9 * mean**2)
    return (root - (1 - root_variance)) / np.sqrt(root_variance)
