"""Which clusters come back on other rows. Start at `refits.py`."""
