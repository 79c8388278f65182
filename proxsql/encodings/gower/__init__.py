"""Gower's distance for rows of mixed types: the spec, its fit, and the encoding that the kernels read."""
