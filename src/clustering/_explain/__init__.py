"""What is told of a clustering: a folder for each public job, and beside them what they share.

Every job starts at `reading.py`, which turns a model and X into `Groups`, and ends in a `Result`.
"""
