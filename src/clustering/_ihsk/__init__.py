"""IHSK. Start at `textbook`, or follow a fit from `estimator`."""
