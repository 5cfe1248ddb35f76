"""A bandwidth for a fixed kernel: that at which it best finds the adaptive kernel's clusters."""

import numpy as np
from numpy.random import Generator

from clustering._algorithms.mean_shift.adaptive.fit import Levels
from clustering._algorithms.mean_shift.adaptive.landmarks import along_borders
from clustering._algorithms.mean_shift.fixed.fit import find_modes
from clustering._algorithms.mean_shift.fixed.seeds import Seeding
from clustering._algorithms.mean_shift.kernels import kernel_named, matching_width
from clustering._algorithms.mean_shift.settings import Settings
from clustering._core.blocks import ArrayBlocks, RowBlocks
from clustering._core.dense_rows import DenseRows
from clustering._core.sampling import sample
from clustering._core.types import Floats, Ints

# The multiples of a first guess that are tried, from 0.7 to 1.7.
FACTORS = 2 ** (np.arange(-2, 4) / 4)
# A trial climbs over so many rows, from so many of them.
N_ROWS, N_SEEDS = 2_000, 400
# Of trials that agree about as well, the widest is taken: it leaves the fewest stray rows alone.
AS_WELL = 0.005


def best_factor(
    rows: RowBlocks, levels: Levels, name: str, n_rings: int, settings: Settings, rng: Generator
) -> float:
    """The multiple of the chosen level's bandwidth at which the named kernel best finds it."""
    space, graph, count = settings.space, levels.graph, levels.merged.n_clusters
    points, weights = sample(rows, N_ROWS, rng)
    block, blocks = DenseRows(points), ArrayBlocks.of(points, weights)
    wanted = along_borders(graph, levels.merged.clusters(count), levels.summary.view).label(block)
    seeding = Seeding(block.read(slice(0, None, 1 + len(points) // N_SEEDS)))

    factors = matching_width(name, graph.n_dimensions) * FACTORS
    scores = np.empty(len(factors))
    for trial, bandwidth in enumerate(factors * space.distance(levels.bandwidths[count])):
        kernel = space.on_chords(kernel_named(name, bandwidth, n_rings))
        modes = find_modes(blocks, kernel, seeding, settings)
        scores[trial] = _agreement(wanted, block.nearest(modes.centers), weights)
    return float(factors[scores >= scores.max() - AS_WELL].max())


def _agreement(one: Ints, other: Ints, weights: Floats) -> float:
    """The pairs of rows that both labelings put together, over the mean that each of them does."""

    def pairs(labels: Ints) -> float:
        return float(np.sum(np.bincount(labels, weights) ** 2))

    return 2 * pairs(one * (other.max() + 1) + other) / (pairs(one) + pairs(other))
