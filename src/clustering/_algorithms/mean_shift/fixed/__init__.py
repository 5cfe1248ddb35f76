"""The fixed kernels: the textbook climb at one bandwidth, over every row."""
