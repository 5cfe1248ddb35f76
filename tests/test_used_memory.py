"""No result depends on what freed memory held, as a sum over an empty axis may."""

import pickle

import numpy as np
import pandas as pd
import pytest

from clustering import IHSK
from tests.support import assert_same_partition


def litter(byte):
    """Leave this byte in the small blocks that NumPy keeps for its next empty arrays."""
    arrays = [np.full(16, byte, np.uint8) for _ in range(64)]
    for array in arrays:
        array.resize(0, refcheck=False)
    kept_earlier = [np.empty(0) for _ in range(16)]
    del array, arrays, kept_earlier


@pytest.fixture
def nan_in_freed_memory():
    yield lambda: litter(0xFF)
    litter(0)


@pytest.mark.parametrize("n_rows", [120, 200, 400])
def test_a_model_of_categories_alone_fits_and_predicts(n_rows, nan_in_freed_memory):
    groups = np.arange(n_rows) % 2
    is_astray = np.arange(n_rows)[:, None] % 29 == np.arange(4)
    X = pd.DataFrame(np.where(is_astray ^ (groups[:, None] == 1), "tea", "coffee"))
    nan_in_freed_memory()
    model = IHSK(2, random_state=0).fit(X)
    assert_same_partition(model.labels_, groups)

    reloaded = pickle.loads(pickle.dumps(model))
    nan_in_freed_memory()
    assert_same_partition(reloaded.predict(X), groups)
