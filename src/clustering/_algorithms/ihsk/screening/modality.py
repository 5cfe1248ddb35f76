"""Whether values along one line have more than one peak. Lines are (m, n), with NaN for a gap."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage, special

from clustering._core.types import Floats

# A line is cut into this many bins. It is a prime, so that round values do not lie on the edges.
N_BINS = 61
# Counts are compared between windows of this many bins, to find valleys of any width.
WINDOWS = (1, 3, 5, 7, 11, 15, 19)
# The bins leave out one in this many distinct values at each end, and one more.
VALUES_PER_OUTLIER = 400
# The many overlapping windows find false valleys in a uniform line, the hardest case, as often as
# this many separate tries would. That is from simulation.
TRIES = 2_500
# A scale of fewer steps than this, such as months or marks from 0 to 10, is too coarse to judge.
MIN_STEPS = 12
# Two peaks of two values each, and an outlier at each end.
MIN_VALUES = 6


def valley_chance(lines: Floats) -> Floats:
    """For each line, the chance that a single peak would show so deep a valley.

    A valley is a window with fewer rows than an equally wide window on each side. Those two are
    judged by their `_sure_heights`, so heaps of zeros or of round numbers are not peaks.
    """
    histograms = np.reshape([_histogram(line) for line in lines], (-1, 3, N_BINS))
    bins = _Bins(*histograms.swapaxes(0, 1))
    depths = np.max([_valley_depth(bins, width) for width in WINDOWS], axis=0)
    return np.minimum(TRIES * special.ndtr(-depths), 1)


def flatness(points: Floats) -> Floats:
    """skewness² − kurtosis of each column of (n, d) points.

    It is −3 for a Gaussian, −1.8 for a uniform column, and −1 for two spikes.
    """
    is_known = ~np.isnan(points)
    n_known = np.maximum(is_known.sum(axis=0), 1)
    centered = np.where(is_known, points - np.nansum(points, axis=0) / n_known, 0)
    squares = centered * centered
    variance = np.maximum(squares.sum(axis=0) / n_known, 1e-100)
    skewness = np.einsum("nd,nd->d", squares, centered) / n_known / variance**1.5
    kurtosis = np.einsum("nd,nd->d", squares, squares) / n_known / variance**2
    return skewness**2 - kurtosis


class _Bins(NamedTuple):
    """Histograms, each (m, `N_BINS`)."""

    counts: Floats
    # The count of the bin's most common value.
    tops: Floats
    # The variance of the bin's count, going by how its values' counts differ from their neighbors'.
    roughness: Floats


def _valley_depth(bins: _Bins, width: int) -> Floats:
    """How many standard errors the deepest window of this width lies under its two peaks."""
    heights = _sure_heights(bins, width)
    highest_so_far = np.maximum.accumulate(heights, axis=1)
    highest_to_come = np.maximum.accumulate(heights[:, ::-1], axis=1)[:, ::-1]
    lower_peak = np.minimum(highest_so_far[:, : -2 * width], highest_to_come[:, 2 * width :])
    valley = _window_sums(bins.counts, width)[:, width:-width]
    # Anscombe's root of a count has a variance of 1/4. The mean of two peaks has half of that.
    drop = np.sqrt(lower_peak + 3 / 8) - np.sqrt(valley + 3 / 8)
    return drop.max(axis=1) / np.sqrt(1 / 4 + 1 / 8)


def _sure_heights(bins: _Bins, width: int) -> Floats:
    """Each window's count, less what it may owe to heaps.

    A window may span one more round number than another, so its most common value is left out.
    So are two standard deviations of any roughness beyond chance.
    """
    counts = _window_sums(bins.counts, width)
    margin = width // 2
    tops = ndimage.maximum_filter1d(bins.tops, width, axis=1)[:, margin : N_BINS - margin]
    excess_roughness = np.maximum(_window_sums(bins.roughness, width) - counts, 0)
    return np.maximum(counts - tops - 2 * np.sqrt(excess_roughness), 0)


def _window_sums(counts: Floats, width: int) -> Floats:
    running = np.pad(counts.cumsum(axis=1), ((0, 0), (1, 0)))
    return running[:, width:] - running[:, :-width]


def _histogram(line: Floats) -> Floats:
    """One line's three rows of `_Bins`. They are 0 if the line is too coarse to judge."""
    histogram = np.zeros((3, N_BINS))
    values, repeats = np.unique(line[~np.isnan(line)], return_counts=True)
    if len(values) < MIN_VALUES or np.ptp(values) < (MIN_STEPS - 0.5) * np.diff(values).min():
        return histogram

    n_outliers = 1 + len(values) // VALUES_PER_OUTLIER
    values, repeats = values[n_outliers:-n_outliers], repeats[n_outliers:-n_outliers]
    roughness = np.zeros(len(repeats))
    roughness[1:-1] = np.diff(repeats, n=2) ** 2 / 6  # a − 2b + c has 6 times a count's variance.

    edges = values[0] + np.ptp(values) * np.arange(N_BINS) / N_BINS
    starts = np.searchsorted(values, edges)
    is_filled = np.diff(starts, append=len(values)) > 0
    starts = starts[is_filled]
    histogram[:, is_filled] = (
        np.add.reduceat(repeats, starts),
        np.maximum.reduceat(repeats, starts),
        np.add.reduceat(roughness, starts),
    )
    return histogram
