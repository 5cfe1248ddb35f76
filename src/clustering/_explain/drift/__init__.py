"""Whether a segmentation still fits: what changed between two tables, beyond chance."""
