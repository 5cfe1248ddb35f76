"""Mean shift. Start at `fixed/fit.py`, the textbook's method, or `adaptive/fit.py`, the default."""
