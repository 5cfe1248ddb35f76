"""K-means, mean shift and feature-selecting clustering, as scikit-learn estimators."""

from importlib import import_module
from types import ModuleType

from clustering import metrics
from clustering._core.public import _blank as _blank  # Pickles look for it here.
from clustering._estimators.ihsk import IHSK
from clustering._estimators.ihsk_checks import NoStructureWarning
from clustering._estimators.kmeans import KMeans
from clustering._estimators.mean_shift import MeanShift
from clustering._explain.drift.fit import drift
from clustering._explain.drift.result import Drift
from clustering._explain.profile.result import Profile, profile
from clustering._explain.report.result import Report, report
from clustering._explain.rules.fit import rules
from clustering._explain.rules.result import Rules
from clustering._explain.stability.result import Stability

__all__ = [
    "IHSK",
    "Drift",
    "KMeans",
    "MeanShift",
    "NoStructureWarning",
    "Profile",
    "Report",
    "Rules",
    "Stability",
    "drift",
    "metrics",
    "profile",
    "report",
    "rules",
]
__version__ = "2.0.0"


def __getattr__(name: str) -> ModuleType:
    """Import `plot` on first use, as it needs matplotlib."""
    if name == "plot":
        return import_module("clustering.plot")
    raise AttributeError(f"module 'clustering' has no attribute {name!r}")
