"""Benchmarks. Run one with `python -m benchmarks.NAME [--data FOLDER] [--write] [TABLE ...]`."""
