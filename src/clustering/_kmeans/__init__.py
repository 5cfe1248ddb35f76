"""K-means.

Read `textbook` first, for the method in plain NumPy. A real fit goes from `estimator` to `fit`,
which takes its first centers from `init` and iterates in `lloyd`. The other modules are jobs built
on those: `choose_k`, size limits (`constrained` and `transport`), and `streaming`.
"""
