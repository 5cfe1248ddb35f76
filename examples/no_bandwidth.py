# %% [markdown]
# # Mean shift without choosing a bandwidth
#
# `MeanShift()` climbs at every scale, and keeps the finest clusters that are real and persist.

# %%
import matplotlib.pyplot as plt
import sklearn.cluster
from sklearn.datasets import make_blobs

from clustering import MeanShift, plot

centers = [[0, 0], [4, 1], [2, 5], [14, 2], [17, 5], [9, 13], [20, 14]]
sizes, spreads = [400, 150, 200, 300, 100, 600, 60], [0.8, 0.5, 0.7, 0.8, 0.5, 1.8, 0.6]
X, _ = make_blobs(sizes, centers=centers, cluster_std=spreads, random_state=0)
ours, theirs = MeanShift().fit(X), sklearn.cluster.MeanShift(bin_seeding=True).fit(X)

_, axes = plt.subplots(1, 3, figsize=(11, 3.6), layout="constrained")
plot.clusters(theirs, X, ax=axes[0]).set_title("scikit-learn's bandwidth")
plot.clusters(ours, X, ax=axes[1]).set_title("ours")
plot.bandwidths(ours, ax=axes[2])
plt.show()
