"""K-means with limits on the sizes of the clusters. Start at fit.py."""
