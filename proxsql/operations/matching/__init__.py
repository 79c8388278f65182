"""Greedy matching: `rounds` runs it, by following `chains` through lists of neighbours or trees of `free_rows`."""
