"""The caller's table: how each column is read, and its encoding as floats. Start at `read`."""
