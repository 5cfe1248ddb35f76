"""K-means, mean shift and feature-selecting clustering, as scikit-learn estimators."""

from importlib import import_module
from types import ModuleType

from clustering import metrics
from clustering._core.model import _blank as _blank  # Pickles look for it here.
from clustering._explain.comparison import Comparison, compare
from clustering._explain.drift import Drift, drift
from clustering._explain.profile import Profile, profile
from clustering._explain.report import Report, report
from clustering._explain.rules import Rules, rules
from clustering._explain.segmentation import Segmentation, merge, split
from clustering._explain.sql import to_sql
from clustering._explain.stability import Stability
from clustering._ihsk.estimator import IHSK, NoStructureWarning
from clustering._kmeans.estimator import KMeans
from clustering._mean_shift.estimator import MeanShift

__all__ = [
    "IHSK",
    "Comparison",
    "Drift",
    "KMeans",
    "MeanShift",
    "NoStructureWarning",
    "Profile",
    "Report",
    "Rules",
    "Segmentation",
    "Stability",
    "compare",
    "drift",
    "merge",
    "metrics",
    "profile",
    "report",
    "rules",
    "split",
    "to_sql",
]
__version__ = "3.0.0"


def __getattr__(name: str) -> ModuleType:
    """Import `plot` on first use, as it needs matplotlib."""
    if name == "plot":
        return import_module("clustering.plot")
    raise AttributeError(f"module 'clustering' has no attribute {name!r}")
