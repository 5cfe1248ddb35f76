"""Mean shift. Start at `textbook`, or follow a fit from `estimator`."""
