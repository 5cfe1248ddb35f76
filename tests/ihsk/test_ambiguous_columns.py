"""What IHSK does with a multimodal column that depends on no other."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score, homogeneity_score

from clustering import IHSK


@pytest.fixture
def parcels():
    """Two kinds of parcel, which go to either of two districts."""
    rng = np.random.default_rng(0)
    kind, district = rng.integers(2, size=(2, 400))
    table = pd.DataFrame({"length": rng.normal(7 * kind), "mass": rng.normal(7 * kind)})
    table["postcode"] = 20_000 + 50_000 * district + rng.integers(80, size=400)
    return table, kind, district


def test_postal_codes_do_not_multiply_the_clusters_and_are_named(parcels):
    table, kind, _ = parcels
    with pytest.warns(UserWarning, match="'postcode'. The clusters ignore"):
        model = IHSK(random_state=0).fit(table)
    assert adjusted_rand_score(kind, model.labels_) > 0.98


def test_a_weight_settles_the_ambiguity_either_way(parcels):
    table, kind, district = parcels
    without = IHSK(2, feature_weights={"postcode": 0}, random_state=0).fit(table)
    within = IHSK(4, feature_weights={"postcode": 1}, random_state=0).fit(table)
    assert adjusted_rand_score(kind, without.labels_) > 0.98
    assert adjusted_rand_score(2 * kind + district, within.labels_) > 0.98


def test_a_grid_of_clusters_is_found_and_its_columns_are_named(parcels):
    table, kind, district = parcels
    table = table[["length"]].assign(width=np.random.default_rng(1).normal(8 * district))
    with pytest.warns(UserWarning, match="'length', 'width'. The clusters follow"):
        model = IHSK(random_state=0).fit(table)
    assert adjusted_rand_score(2 * kind + district, model.labels_) > 0.98


@pytest.mark.parametrize(("k", "counts"), [(3, False), (4, False), (6, True), ("auto", True)])
def test_a_column_with_far_modes_counts_only_if_k_leaves_room_for_it(k, counts):
    rng, y = np.random.default_rng(0), np.arange(600) % 3
    table = pd.DataFrame(rng.normal(np.array([[0, 0, 0], [6, 6, 0], [0, 6, 6]])[y])).add_prefix("x")
    rich = rng.integers(2, size=600)
    with pytest.warns(UserWarning, match="'spend'. The clusters"):
        model = IHSK(k, random_state=0).fit(table.assign(spend=rng.normal(100 + 400 * rich, 20)))
    assert homogeneity_score(2 * y + rich if counts else y, model.labels_) > 0.98
