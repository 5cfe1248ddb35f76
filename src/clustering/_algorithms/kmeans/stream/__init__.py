"""K-means on rows that arrive in batches, in bounded memory. Start at fit.py."""
