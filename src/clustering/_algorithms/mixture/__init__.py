"""A mixture for a table of numbers and categories with gaps. Start at `em.py`.

It reads *positions*, (n, d): a number runs from about 0 to 1, a category is its level's code, and
a gap is NaN. Whatever has a value for each cluster and row is (k, n).
"""
