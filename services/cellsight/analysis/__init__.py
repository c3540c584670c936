"""The map, clusters, markers and comparisons, as tasks of their own."""
