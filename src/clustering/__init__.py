"""K-means, mean shift and feature-selecting clustering, as scikit-learn estimators."""

from clustering._estimators.ihsk import IHSK, NoStructureWarning
from clustering._estimators.kmeans import KMeans
from clustering._estimators.mean_shift import MeanShift

__all__ = ["IHSK", "KMeans", "MeanShift", "NoStructureWarning"]
__version__ = "1.0.0"
