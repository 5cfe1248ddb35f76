# %% [markdown]
# # From a raw CSV to a report, and to SQL that runs
#
# Run this from the project's root folder. It needs the extras `report` and `sql`.

# %%
import sqlite3
from pathlib import Path

import pandas as pd

from clustering import IHSK, report, to_sql

Path("build").mkdir(exist_ok=True)

# %%
table = pd.read_csv("examples/penguins.csv")
model = IHSK(3, random_state=0).fit(table.drop(columns="species"))
print(report(model, table, title="Palmer penguins").save("build/penguins.html"))
query = to_sql(model, "penguins", "sqlite")
print(query.splitlines()[0])

# %% [markdown]
# The database labels the raw table, with no Python in between.

# %%
database = sqlite3.connect(":memory:")
table.to_sql("penguins", database, index=False)
print(pd.read_sql(query, database).cluster_name.value_counts())
database.close()
