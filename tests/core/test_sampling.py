import numpy as np
import pytest
from numpy.testing import assert_array_equal

from clustering._core.blocks import ArrayBlocks, sample_rows
from tests.support import small_blocks

POSITIONS = np.arange(20_000.0)[:, None]


def test_a_sample_does_not_depend_on_the_blocks():
    whole, _ = sample_rows(ArrayBlocks.of(POSITIONS), 500, np.random.default_rng(0))
    with small_blocks():
        cut, _ = sample_rows(ArrayBlocks.of(POSITIONS), 500, np.random.default_rng(0))
    assert_array_equal(cut, whole)


def test_a_sample_stands_for_the_weight_in_every_part_of_a_sorted_table():
    weights = np.repeat([0.0, 1, 5, 50], 5000)
    rows, kept = sample_rows(ArrayBlocks.of(POSITIONS, weights), 4000, np.random.default_rng(0))
    assert len(rows) == pytest.approx(4000, rel=0.05)
    found = np.bincount(rows[:, 0].astype(int) // 5000, kept)
    assert found == pytest.approx([0, 5000, 25_000, 250_000], rel=0.1)
