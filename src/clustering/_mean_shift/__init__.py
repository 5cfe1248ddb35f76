"""Mean shift. Start at `textbook`, or follow a fit from `estimator`.

With a fixed kernel, a fit runs `fixed`, which sums the `kernels` over the rows. With the adaptive
kernel it runs `adaptive`, whose stages are `summary`, `knn_density` and `mode_merging`. Both use
`partition` to group nearby points, and `haversine` for places on Earth.
"""
