"""K-means, mean shift and feature-selecting clustering, as scikit-learn estimators."""

from clustering import metrics
from clustering._estimators.ihsk import IHSK, NoStructureWarning
from clustering._estimators.kmeans import KMeans
from clustering._estimators.mean_shift import MeanShift
from clustering._profile import Profile, profile

__all__ = ["IHSK", "KMeans", "MeanShift", "NoStructureWarning", "Profile", "metrics", "profile"]
__version__ = "1.0.0"
