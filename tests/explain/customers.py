"""A raw table with every kind of column, and its three segments."""

import numpy as np
import pandas as pd

rng = np.random.default_rng(0)
SEGMENTS = rng.permutation(np.repeat([0, 1, 2], [120, 80, 40]))
N = len(SEGMENTS)
TOPICS = ["wine grape", "car wheel", "goal match"]

CUSTOMERS = pd.DataFrame(
    {
        "id": [f"C{i}" for i in range(N)],
        "born": np.where(
            rng.random(N) < 0.1, np.nan, 1950 + 20 * SEGMENTS + rng.integers(15, size=N)
        ),
        "city": np.array(["Oslo", "Lima", "Pune", None])[
            np.where(rng.random(N) < 0.8, SEGMENTS, 3)
        ],
        "plan": pd.Categorical.from_codes(
            np.minimum(SEGMENTS + (rng.random(N) < 0.3), 2),
            ["free", "silver", "gold"],
            ordered=True,
        ),
        "member": rng.random(N) < 0.1 + 0.4 * SEGMENTS,
        "joined": pd.to_datetime(18_000 + 700 * SEGMENTS + rng.integers(400, size=N), unit="D"),
        "session": pd.to_timedelta(rng.integers(180, 600, N) * (1 + SEGMENTS), "s"),
        "review": [f"{TOPICS[segment]} w{i % 61} w{i % 59}" for i, segment in enumerate(SEGMENTS)],
    }
)
