"""The method as published. Start at `fit.py`."""
