"""Freeze profiles and stability results, beside what they printed and held.

Run with a release on the path, and its pickle format: python -m tests.explain.frozen 3
A file that exists is never written again.
"""

import json
import pickle
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.cluster import DBSCAN
from sklearn.datasets import load_iris
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline

import clustering
from clustering import IHSK, KMeans, profile
from tests.explain.customers import CUSTOMERS, SEGMENTS

FOLDER = Path(__file__).parents[1] / "pickles" / "results"
IRIS, SPECIES = load_iris(return_X_y=True, as_frame=True)


def of_words():
    topics = make_pipeline(TfidfVectorizer(), KMeans(3, random_state=0))
    return profile(topics.fit(CUSTOMERS["review"]), CUSTOMERS["review"], top=2)


def of_gaps_and_times():
    hours = 8 + 5 * SEGMENTS + np.arange(len(SEGMENTS)) % 2
    moments = pd.Series(pd.to_datetime(hours, unit="h"))
    X = pd.DataFrame({"at": moments.dt.time, "pay": np.where(SEGMENTS == 2, np.nan, hours)})
    return profile(np.array(["dawn", "noon", "dusk"])[SEGMENTS], X)


def stability_of(model):
    return clustering.metrics.stability(model, IRIS, n_resamples=4, random_state=0)


# Format 1 had only these.
OF_NUMBERS = {
    "profile-numbers": lambda: profile(SPECIES, IRIS, top=3),
    "profile-noise": lambda: profile(DBSCAN().fit(IRIS), IRIS.to_numpy()),
}
RESULTS = OF_NUMBERS | {
    "profile-raw": lambda: profile(SEGMENTS, CUSTOMERS, top=6),
    "profile-ihsk": lambda: profile(IHSK(3, random_state=0).fit(CUSTOMERS), CUSTOMERS),
    "profile-words": of_words,
    "profile-times": of_gaps_and_times,
    "stability": lambda: stability_of(KMeans(4)),
    "stability-noise": lambda: stability_of(DBSCAN()),
    "stability-warnings": lambda: stability_of(KMeans(3, init="random", max_iter=1)),
}
# These came with format 3.
DELIVERED = {
    "rules": lambda: clustering.rules(SEGMENTS, CUSTOMERS[["born", "city", "plan", "session"]]),
    "drift": lambda: clustering.drift(KMeans(3, random_state=0).fit(IRIS), IRIS, 1.2 * IRIS[50:]),
    "report": lambda: clustering.report(SEGMENTS, CUSTOMERS[["born", "city", "plan"]]),
}


def facts(result):
    """The printed lines, and the cells of the frame as text."""
    frame = result.to_frame()
    cells = {name: [str(cell) for cell in frame[name]] for name in frame}
    return {"lines": str(result).splitlines(), "frame": cells}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    pickle_format = sys.argv[1]
    results = {"1": OF_NUMBERS, "2": RESULTS}.get(pickle_format, RESULTS | DELIVERED)
    for name, make in results.items():
        path = FOLDER / f"{pickle_format}-{name}.pickle"
        if not path.exists():
            result = make()
            path.write_bytes(pickle.dumps(result, protocol=4))
            path.with_suffix(".json").write_text(json.dumps(facts(result)) + "\n")
