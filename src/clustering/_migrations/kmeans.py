"""From formats 2 and 3, for a KMeans."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np


def kmeans_2_to_3(plain: dict[str, Any]) -> None:
    """Convert the plain state in place."""
    stream = plain.get("_stream")
    if stream is not None:
        # Micro-clusters had no counts of rows. To be safe, the lightest is taken for one row.
        weights = stream["weights"]
        plain["_stream"] = stream | {"counts": weights / weights.min(initial=np.inf)}
    elif plain.get("_sizes") is None and "labels_" in plain:  # Format 1 had no sizes.
        sizes = np.bincount(plain["labels_"], minlength=len(plain["cluster_centers_"]))
        plain["_sizes"] = sizes.astype(np.float64)


RENAMED_IN_4 = {
    "KMeans": {"_limited_rows": "_constrained_rows"},
    "stream": {"spread": "rms_error", "usual_spread": "rms_baseline"},
}
RESHAPED_IN_4: dict[str, Callable[[dict[str, Any]], dict[str, Any]]] = {}
