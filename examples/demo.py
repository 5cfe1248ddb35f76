"""All three estimators on real data that ships with scikit-learn. Run it with `make demo`."""

import time

import numpy as np
from sklearn.datasets import load_wine
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import scale

from clustering import IHSK, KMeans, MeanShift

wine = load_wine()
measured = scale(wine.data)
cluttered = np.hstack([measured, np.random.default_rng(0).normal(size=(len(measured), 500))])
names = np.array([*wine.feature_names, *(f"noise_{j}" for j in range(500))])

for title, X in ("13 measurements", measured), ("the same among 500 noise columns", cluttered):
    print(f"\n178 wines of 3 cultivars: {title}")
    print(f"  {'':10}{'agreement (ARI)':>16}{'time':>9}  cluster sizes")
    for model in KMeans(3, random_state=0), MeanShift(), IHSK(3, random_state=0):
        start = time.perf_counter()
        labels = model.fit_predict(X)
        seconds, agreement = time.perf_counter() - start, adjusted_rand_score(wine.target, labels)
        print(
            f"  {type(model).__name__:10}{agreement:16.2f}{seconds:7.2f} s  {np.bincount(labels)}"
        )
    print("  IHSK chose:", ", ".join(names[model.get_support(indices=True)]))
