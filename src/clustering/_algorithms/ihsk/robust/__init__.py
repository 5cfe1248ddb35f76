"""The default method: a harmony search among mixtures. Start at `fit.py`."""
