# %% [markdown]
# # In a scikit-learn pipeline
#
# Only the import changes. Here the distances to 50 centers are a classifier's features.

# %%
import matplotlib.pyplot as plt
import sklearn.cluster
from sklearn.datasets import load_digits, make_blobs
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from clustering import KMeans, plot
from clustering.metrics import cluster_scorer

X, y = load_digits(return_X_y=True)
for name, kind in ("scikit-learn", sklearn.cluster.KMeans), ("clustering", KMeans):
    pipeline = make_pipeline(kind(50, random_state=0), StandardScaler(), RidgeClassifier())
    print(f"{name}: accuracy {cross_val_score(pipeline, X, y).mean():.3f}")

# %% [markdown]
# Without labels, `cluster_scorer` lets a grid search choose the number of clusters.

# %%
X, _ = make_blobs(1500, 4, centers=6, cluster_std=0.6, random_state=1)
pipeline, counts = make_pipeline(StandardScaler(), KMeans(random_state=0)), range(2, 13)
search = GridSearchCV(pipeline, {"kmeans__n_clusters": counts}, scoring=cluster_scorer).fit(X)

_, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
left.plot(counts, search.cv_results_["mean_test_score"], marker="o")
left.set(xlabel="clusters", ylabel="cluster_scorer")
plot.clusters(search.best_estimator_, X, ax=right)
plt.show()
