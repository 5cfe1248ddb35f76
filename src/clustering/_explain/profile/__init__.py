"""What sets each cluster apart. Start at `result.py`."""
