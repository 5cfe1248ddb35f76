"""K-means: seeding, Lloyd's iteration and the default start."""
