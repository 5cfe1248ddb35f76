"""Nearest-prototype models."""

import numpy as np

from clustering._core.blocks import ArrayBlocks
from clustering._core.model import PrototypeModel, numbered_by_size
from clustering._core.rows import DenseRows


def test_a_prototype_keeps_its_radius_when_an_empty_cluster_is_dropped():
    points, radii = np.array([[0.0], [10], [20]]), np.array([9.0, 1, 3])
    rows = ArrayBlocks.of(np.array([[10.0], [20], [22]]))
    model, centers, _ = numbered_by_size(
        rows, PrototypeModel(points, np.arange(3), radii=radii), None
    )
    assert centers.tolist() == [[21], [10]]
    assert model.label(DenseRows(np.array([[10.5], [12], [22], [24]]))).tolist() == [1, -1, 0, -1]
