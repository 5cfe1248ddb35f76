"""K-means, mean shift and feature-selecting clustering, as scikit-learn estimators."""

from clustering._estimators.kmeans import KMeans

__all__ = ["KMeans"]
__version__ = "1.0.0"
