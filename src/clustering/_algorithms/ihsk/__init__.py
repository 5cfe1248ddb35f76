"""IHSK: harmony search over centroids and columns (Cobos, León and Mendoza, 2010)."""
