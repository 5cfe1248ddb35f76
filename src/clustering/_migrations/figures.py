"""Older formats of a Stability. Release 1.1 pickled it without a format number."""

from __future__ import annotations

import sys
from typing import Any

from clustering._core.model import PACKAGE
from clustering._migrations.profile import cluster_names_in_2

# Those pickles look for the class in a module that is gone. The package exports the class, so it
# answers to that module's name.
sys.modules["clustering._explain.verdicts"] = sys.modules[PACKAGE]


def stability_2_to_3(state: dict[str, Any]) -> dict[str, Any]:
    """Format 2 did not store the clusters' names."""
    return dict(state, cluster_names=cluster_names_in_2(state["clusters"]))
