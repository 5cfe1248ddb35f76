"""A column's range: gross errors cannot move it, and its ends are no row's values."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from clustering import IHSK
from clustering._core.summaries import BoundingBox
from clustering._ihsk.sample import robust_range, widened_ends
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


def range_of(*columns, weights=None):
    values = np.column_stack(columns)
    weights = np.ones(len(values)) if weights is None else weights / weights.mean()
    return robust_range(values, weights, np.ones(len(columns), bool))


@pytest.mark.parametrize("sign", [1, -1])
def test_a_few_percent_of_far_values_leave_the_range_as_it_was(sign):
    clean, is_far = np.random.default_rng(0).normal(50, 5, 1000), np.arange(1000) < 40
    for far in 100 * clean, clean + 5000:
        box = range_of(sign * np.where(is_far, far, clean))
        assert_allclose([*box.low, *box.high], np.sort(sign * clean[40:])[[0, -1]])


def test_far_values_are_in_the_range_if_another_column_or_their_weight_bears_them_out():
    clean, is_far = np.random.default_rng(0).normal(50, 5, (2, 1000)), np.arange(1000) < 40
    first, second = np.where(is_far, 100 * clean, clean)
    assert range_of(first, second).high[0] == first.max()
    assert range_of(first, weights=1 + 9.0 * is_far).high[0] == first.max()


def test_the_amounts_of_a_rare_purchase_are_in_the_range():
    rng = np.random.default_rng(0)
    amounts = rng.lognormal(3, 0.5, 2000) * (rng.random(2000) < 0.052)
    assert range_of(amounts).high[0] == amounts.max()
