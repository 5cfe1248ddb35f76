"""The valley test: do the rows along a line thin out between two places where they are denser?

The line comes as a histogram, (..., bins), with any leading axes. `counts` is the weight of the
rows in each bin, and `variances` is the sum of their squared weights, so for plain rows the two are
equal. A Gaussian window, whose σ is `width` bins, smooths the counts into *heights*.

Every bin is tried as the floor of a valley, and the caller picks the bins that it cares about. A
slope falls from one side only, so a floor is judged by the lesser of its two falls.
"""

import numpy as np

from clustering._core.types import Floats

# Keeps an empty stretch, which has neither height nor error, from dividing by zero.
TINY = 1e-12
# A window ends at this many widths, or a large cluster would fill the gap beside a small one.
REACH = 3


def valley_evidence(counts: Floats, variances: Floats, width: float, ripple: float = 0) -> Floats:
    """By how many standard errors each bin lies under a peak on both sides.

    Enough rows make any dip significant. So it counts only beyond a share `ripple` of the peak.
    """
    peaks, floors, errors = _compare_heights(counts, variances, width)
    return _lesser_side(((1 - ripple) * peaks - floors) / errors)


def valley_depth(counts: Floats, variances: Floats, width: float) -> Floats:
    """By what share each bin lies under a peak on both sides, less one standard error.

    It is near 1 in an empty gap between many rows, and from −1 to 0 where there is no valley.
    """
    peaks, floors, errors = _compare_heights(counts, variances, width)
    higher = np.maximum(peaks, floors) + TINY
    return _lesser_side(np.maximum((peaks - floors - errors) / higher, -1))


def _compare_heights(
    counts: Floats, variances: Floats, width: float
) -> tuple[Floats, Floats, Floats]:
    """Two heights and the standard error of their difference. They broadcast to (floor, peak)."""
    bins = np.arange(counts.shape[-1])
    offsets = (bins[:, None] - bins) / width
    windows = np.exp(-0.5 * offsets**2) * (np.abs(offsets) <= REACH)
    heights = counts @ windows
    covariances = (windows * variances[..., None, :]) @ windows
    own = np.diagonal(covariances, axis1=-2, axis2=-1)
    of_difference = own[..., :, None] + own[..., None, :] - 2 * covariances
    return heights[..., None, :], heights[..., :, None], np.sqrt(np.maximum(of_difference, TINY))


def _lesser_side(falls: Floats) -> Floats:
    """Of the greatest fall from each side to each floor, the lesser. −1 if a side has no bin."""
    is_before = np.tri(falls.shape[-1], k=-1, dtype=bool)
    from_before = falls.max(axis=-1, where=is_before, initial=-1)
    from_after = falls.max(axis=-1, where=is_before.T, initial=-1)
    return np.minimum(from_before, from_after)
