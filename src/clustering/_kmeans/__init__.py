"""K-means. Start at `textbook`, or follow a fit from `estimator`."""
