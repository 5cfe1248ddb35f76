"""The ends of a column's range, which a model holds, are no row's values."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from clustering import IHSK
from clustering._core.summaries import BoundingBox
from clustering._ihsk.sample import widened_ends
from tests.support import QUICK


def floats_in(value):
    """Every float in a model's pickled state."""
    if isinstance(value, dict | tuple | list):
        items = value.values() if isinstance(value, dict) else value
        return np.concatenate([[], *map(floats_in, items)])
    return np.ravel(value) if np.asarray(value).dtype.kind == "f" else []


@pytest.mark.parametrize("n", [40, 400, 7000])
@pytest.mark.parametrize("how", [{}, {"metric": "euclidean"}, {"method": "original"}], ids=str)
@pytest.mark.filterwarnings("ignore::clustering.NoStructureWarning")
def test_no_stored_number_and_no_sum_of_two_is_a_rows_value(n, how):
    rng = np.random.default_rng(n)
    rich = np.arange(n) % 2
    columns = {
        "salary": rng.normal(4e6 + 5e6 * rich, 5e5),
        "savings": rng.lognormal(16 + 3 * rich, 0.6) * (rng.random(n) < 0.7),
        "phone": rng.uniform(2e9, 9e9, n),
    }
    X = pd.DataFrame(columns).round()
    model = IHSK(2, **QUICK | how).fit(X)
    stored, secrets = np.unique(floats_in(model.__getstate__())), np.setdiff1d(X, 0)
    assert not any(secret.tobytes() in pickle.dumps(model) for secret in secrets[:: 1 + n // 400])
    derived = np.array([np.add.outer(stored, factor * stored) for factor in (0, 1, -1, 0.5, -0.5)])
    assert not np.isin(derived, secrets).any()
    ends = np.setdiff1d([X.min(), X.max()], 0)
    assert np.nanmin(np.abs(derived[..., None] - ends)) > 10


def test_a_shared_end_stays_and_the_other_moves_alike_in_any_unit():
    values = np.r_[np.zeros(30), 1:72, np.nan][:, None]
    ends = widened_ends(BoundingBox.around_observed(values), values)
    assert_allclose(ends, [[0], [71.1]])
    mirrored = widened_ends(BoundingBox.around_observed(5 - 3 * values), 5 - 3 * values)
    assert_allclose(mirrored[::-1], 5 - 3 * ends)
