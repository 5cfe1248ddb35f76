"""The caller's table. No other code knows pandas, polars, Arrow or Dask frames.

`read.py` is the way in. Only checked values leave this folder.
"""
