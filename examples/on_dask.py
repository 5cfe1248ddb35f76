# %% [markdown]
# # On Dask
#
# The same estimators take a Dask DataFrame. This runs on Dask's local threads; with a
# `distributed.Client` open, it runs on that cluster.

# %%
import tempfile

import dask.dataframe as dd
import numpy as np
import pandas as pd

from clustering import IHSK, profile

folder, rng = tempfile.TemporaryDirectory(), np.random.default_rng(0)
for i in range(6):  # As often happens, each file holds one kind of row.
    part = pd.DataFrame(rng.normal(size=(100_000, 12))).add_prefix("sensor_")
    part[["sensor_3", "sensor_8"]] += [[0, 0], [8, 0], [8, 8]][i // 2]
    part.to_parquet(f"{folder.name}/{i}.parquet")

X = dd.read_parquet(folder.name)
model = IHSK(random_state=0).fit(X)
profile(model, X)

# %% [markdown]
# Labels are lazy, and line up with the partitions of X.

# %%
print(X.assign(cluster=model.predict(X)).groupby("cluster").size().compute())
folder.cleanup()
