"""Samples of rows, drawn fairly from all blocks."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import PCG64, Generator
from scipy import sparse

from clustering._core.blocks import ArrayBlocks, RowBlocks
from clustering._core.rows import Rows
from clustering._core.types import Floats


def uniforms(block: Rows, seed: int) -> Floats:
    """One uniform draw for each row, which does not depend on where blocks begin."""
    return Generator(PCG64(seed).advance(block.start)).random(len(block))


def new_seed(rng: Generator) -> int:
    """A seed for `uniforms`: tasks are pure, so their randomness comes from the caller."""
    return int(rng.integers(2**63))


def draw(
    rows: RowBlocks, rng: Generator, chances: Callable[..., Floats], *arguments: Any
) -> tuple[Any, Floats]:
    """Keep each row with the probability that `chances` gives it, at its weight over that."""
    parts, weights = zip(*rows.sweep(_draw, new_seed(rng), chances, *arguments), strict=True)
    X = sparse.vstack(parts, format="csr") if rows.is_sparse else np.concatenate(parts)
    return X, np.concatenate(weights)


def _draw(
    block: Rows, seed: int, chances: Callable[..., Floats], *arguments: Any
) -> list[tuple[Any, Floats]]:
    probability = np.minimum(chances(block, *arguments), 1)
    kept = np.flatnonzero(uniforms(block, seed) < probability)
    return [(block.subset(kept), block.weights_of(kept) / probability[kept])]


def sample(rows: RowBlocks, size: float, rng: Generator) -> tuple[Any, Floats]:
    """About `size` rows, or all that have weight if those are no more, and weights for them."""
    count, weight = rows.sweep(census)
    return draw(rows, rng, _fair_chances, size if count > size else np.inf, count, weight)


def sampled(rows: RowBlocks, size: float, rng: Generator) -> RowBlocks:
    """`sample` as blocks in memory; or all the rows, if they are hardly more."""
    if rows.n_rows <= 2 * size:
        return rows.gathered()
    return ArrayBlocks.of(*sample(rows, size, rng))


def gather(rows: RowBlocks) -> tuple[Floats, Floats]:
    """All rows that have weight, as one float64 array, and their weights."""
    parts, weights = zip(*rows.sweep(_present), strict=True)
    return np.concatenate(parts), np.concatenate(weights)


def _present(block: Rows) -> list[tuple[Floats, Floats]]:
    kept = block.weights_of().nonzero()[0]
    return [(block.read(kept), block.weights_of(kept))]


def census(block: Rows) -> Floats:
    """The number of rows with positive weight, and their total weight."""
    weights = block.weights_of()
    return np.array([np.count_nonzero(weights), weights.sum()])


def _fair_chances(block: Rows, size: float, count: float, weight: float) -> Floats:
    """Half by weight and half by row, so that neither heavy nor light rows crowd out the rest."""
    weights = block.weights_of()
    share = (weights / weight + 1 / count) / 2
    return np.where(weights > 0, size * share, 0)
