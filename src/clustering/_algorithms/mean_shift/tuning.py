"""A bandwidth for a fixed kernel: that at which it best finds the adaptive kernel's clusters."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from clustering._algorithms.mean_shift.fixed import find_modes
from clustering._algorithms.mean_shift.kernels import Kernel
from clustering._algorithms.mean_shift.seeds import Seeding
from clustering._algorithms.mean_shift.spaces import Space
from clustering._core.blocks import ArrayBlocks, RowBlocks
from clustering._core.dense_rows import DenseRows
from clustering._core.labeling import Landmarks
from clustering._core.sampling import sample
from clustering._core.types import Floats, Ints, Tick

# The multiples of a first guess that are tried, from 0.7 to 1.7.
FACTORS = 2 ** (np.arange(-2, 4) / 4)
# A trial climbs over so many rows, from so many of them, for so many steps.
N_ROWS, N_SEEDS, N_STEPS = 2_000, 400, 100
# Of trials that agree about as well, the widest is taken: it leaves the fewest stray rows alone.
AS_WELL = 0.005


def best_factor(
    rows: RowBlocks,
    target: Landmarks,
    kernel_at: Callable[[float], Kernel],
    space: Space,
    rng: Generator,
    tick: Tick,
) -> float:
    """The factor at which `kernel_at` gives clusters most like those of `target`."""
    points, weights = sample(rows, N_ROWS, rng)
    block, blocks = DenseRows(points), ArrayBlocks.of(points, weights)
    seeding = Seeding(block.read(slice(0, None, 1 + len(points) // N_SEEDS)))
    wanted = target.label(block)

    scores = np.empty(len(FACTORS))
    for trial, factor in enumerate(FACTORS):
        modes = find_modes(blocks, kernel_at(factor), space, seeding, N_STEPS, tick)
        scores[trial] = _agreement(wanted, block.nearest(modes.centers), weights)
    return float(FACTORS[scores >= scores.max() - AS_WELL].max())


def _agreement(one: Ints, other: Ints, weights: Floats) -> float:
    """The pairs of rows that both labelings put together, over the mean that each of them does."""

    def pairs(labels: Ints) -> float:
        return float(np.sum(np.bincount(labels, weights) ** 2))

    return 2 * pairs(one * (other.max() + 1) + other) / (pairs(one) + pairs(other))
