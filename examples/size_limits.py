# %% [markdown]
# # Territories of equal workload
#
# Customers live in towns of very different size, and each needs some hours of visits. Plain k-means
# gives one salesperson several times the work of another. Limits on the weight even that out.

# %%
import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_blobs

from clustering import KMeans

towns = [[0, 0], [7, 1], [3, 7], [10, 8], [-4, 6]]
customers, _ = make_blobs(
    [1500, 600, 400, 300, 200], centers=towns, cluster_std=1.6, random_state=0
)
hours = np.random.default_rng(0).integers(1, 6, len(customers))

models = {
    "without limits": KMeans(6, random_state=0),
    "1,450 to 1,550 hours each": KMeans(6, size_min=1450, size_max=1550, random_state=0),
}
_, axes = plt.subplots(1, 2, figsize=(10, 4.2), layout="constrained")
for ax, (title, model) in zip(axes, models.items(), strict=True):
    labels = model.fit_predict(customers, sample_weight=hours)
    ax.scatter(*customers.T, c=labels, s=5, cmap="tab10", vmin=0, vmax=9)
    for center, total in zip(model.cluster_centers_, np.bincount(labels, hours), strict=True):
        ax.text(*center, f"{total:,.0f}", ha="center", va="center", bbox={"color": "white"})
    ax.set(title=title, xticks=[], yticks=[], aspect="equal")
plt.show()
