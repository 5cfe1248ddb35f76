"""What every algorithm builds on: blocks of rows, distances, summaries and threads."""
