"""Models pickled by released versions open whole, and predict the same."""

import io
import json
import pickle

import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

from clustering import KMeans, __version__
from clustering._migrations import PICKLE_FORMAT
from tests.frozen import CASES, FOLDER, METHODS, TABLE, described
from tests.support import assert_same_partition

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.pickle")), ids=lambda path: path.stem)
def test_released_pickles_open_whole_and_predict_the_same(path):
    opened = pickle.loads(path.read_bytes())
    saved_again = pickle.loads(pickle.dumps(opened))
    for model in opened, saved_again:
        expected = json.loads(path.with_suffix(".json").read_text())
        found = described(
            model, expected.pop("rows"), [name for name in METHODS if name in expected]
        )
        assert expected.pop("parameters").items() <= clone(model).get_params().items()
        assert expected.pop("feature_names_in_", None) == found.get("feature_names_in_")
        for key, value in expected.items():
            assert_allclose(found[key], value, rtol=1e-9, err_msg=key)


@pytest.mark.parametrize("name", CASES)
def test_a_pickle_names_only_numpy_and_the_public_class(name):
    modules = set()

    class Watcher(pickle.Unpickler):
        def find_class(self, module, name):
            modules.add("numpy" if module.startswith("numpy") else module)
            return super().find_class(module, name)

    Watcher(io.BytesIO(pickle.dumps(CASES[name].fitted()))).load()
    assert modules == {"clustering", "numpy"}


def test_every_case_is_frozen_in_the_last_released_format():
    """The current format stays open to change until the version is no longer one in development."""
    released = PICKLE_FORMAT - 1 if "dev" in __version__ else PICKLE_FORMAT
    assert [name for name in CASES if not (FOLDER / f"{released}-{name}.pickle").exists()] == []


def test_a_stream_goes_on_from_every_released_kmeans():
    for path in sorted(FOLDER.glob("*-kmeans.pickle")) + sorted(FOLDER.glob("*-stream.pickle")):
        model = pickle.loads(path.read_bytes())
        before = model.predict(TABLE)
        assert_same_partition(model.partial_fit(TABLE).predict(TABLE), before)


def test_a_newer_format_is_refused(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("clustering._migrations.PICKLE_FORMAT", PICKLE_FORMAT + 1)
        newer = pickle.dumps(KMeans())
    with pytest.raises(ValueError, match=rf"format {PICKLE_FORMAT + 1}.*Upgrade clustering"):
        pickle.loads(newer)
