"""Mean shift. Start at `fit.py`."""
