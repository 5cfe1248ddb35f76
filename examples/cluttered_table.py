# %% [markdown]
# # The columns that matter in a cluttered table
#
# Thirteen measurements of 178 wines, hidden among 500 columns of noise.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.datasets import load_wine
from sklearn.metrics import adjusted_rand_score

from clustering import IHSK, plot, profile

wines, cultivars = load_wine(return_X_y=True, as_frame=True)
noise = pd.DataFrame(np.random.default_rng(0).normal(size=(len(wines), 500))).add_prefix("noise_")
X = wines.join(noise)

# %% [markdown]
# IHSK needs neither scaled columns nor the number of clusters.

# %%
model = IHSK(random_state=0, verbose=1).fit(X)
print(f"ARI against the cultivars: {adjusted_rand_score(cultivars, model.labels_):.2f}")
profile(model, X)

# %%
_, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
plot.clusters(model, X, ax=left)
plot.importances(model, ax=right)
plt.show()

# %% [markdown]
# What sets each cluster apart, and how close the choice of three was.

# %%
_, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
plot.profile(model, X, top=11, ax=left)
plot.scores(model, ax=right)
plt.show()
