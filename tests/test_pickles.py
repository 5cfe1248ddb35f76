"""Models pickled by released versions open whole, and predict the same.

`python -m tests.test_pickles` adds the fixtures for a new format. Old ones are never rewritten.
"""

import io
import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from clustering import IHSK, KMeans, MeanShift
from clustering._estimators.base import PICKLE_FORMAT
from tests.support import QUICK, planted

FOLDER = Path(__file__).with_name("pickles")
MODELS = {
    "kmeans": KMeans([2, 3, 4], random_state=0),
    "kmeans-cosine": KMeans(3, metric="cosine", random_state=0),
    "mean-shift": MeanShift(),
    "mean-shift-flat": MeanShift(bandwidth=4, cluster_all=False),
    "ihsk": IHSK([2, 3, 4], **QUICK),
    "ihsk-original": IHSK(3, method="original", **QUICK),
}
TABLE = pd.DataFrame(planted(60, 3, 4, 4, separation=5)[0]).add_prefix("c")


def described(model, rows):
    """All that a user can see of a model, as JSON can hold it."""
    X = pd.DataFrame(rows, columns=model.feature_names_in_)
    seen = {name: value for name, value in vars(model).items() if name[-1] == "_"}
    for method in "predict", "score", "transform":
        if hasattr(model, method):
            seen[method] = getattr(model, method)(X)
    seen = {name: list(v.items()) if isinstance(v, dict) else v for name, v in seen.items()}
    return {name: np.asarray(value).tolist() for name, value in seen.items()}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("number", range(1, PICKLE_FORMAT + 1))
@pytest.mark.parametrize("name", MODELS)
def test_released_pickles_open_whole_and_predict_the_same(number, name):
    path = FOLDER / f"{number}-{name}.pickle"
    model, expected = (
        pickle.loads(path.read_bytes()),
        json.loads(path.with_suffix(".json").read_text()),
    )
    found = described(model, expected.pop("rows"))
    assert expected.pop("parameters").items() <= model.get_params().items()
    assert expected.pop("feature_names_in_") == found["feature_names_in_"]
    for key, value in expected.items():
        assert_allclose(found[key], value, rtol=1e-9, err_msg=key)


@pytest.mark.parametrize("name", MODELS)
def test_a_pickle_names_only_numpy_and_the_public_class(name):
    modules = set()

    class Watcher(pickle.Unpickler):
        def find_class(self, module, name):
            modules.add("numpy" if module.startswith("numpy") else module)
            return super().find_class(module, name)

    fresh = Watcher(io.BytesIO(pickle.dumps(MODELS[name].fit(TABLE)))).load()
    assert modules == {"clustering", "numpy"}
    fixture = pickle.loads((FOLDER / f"{PICKLE_FORMAT}-{name}.pickle").read_bytes())
    assert vars(fresh).keys() == vars(fixture).keys(), "New state needs a new format."


def test_a_newer_format_is_refused(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("clustering._estimators.base.PICKLE_FORMAT", PICKLE_FORMAT + 1)
        newer = pickle.dumps(KMeans())
    with pytest.raises(ValueError, match=rf"format {PICKLE_FORMAT + 1}.*Upgrade clustering"):
        pickle.loads(newer)


if __name__ == "__main__":
    new_rows = (1.3 * TABLE[:12]).round(2).to_numpy().tolist()
    for name, model in MODELS.items():
        path = FOLDER / f"{PICKLE_FORMAT}-{name}.pickle"
        with path.open("xb") as file:
            pickle.dump(model.fit(TABLE), file, protocol=4)
        record = {"rows": new_rows, "parameters": model.get_params(), **described(model, new_rows)}
        path.with_suffix(".json").write_text(json.dumps(record) + "\n")
