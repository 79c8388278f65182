"""Small tables, and reading results, for the tests of the analysis functions."""

import numpy as np
from engines import table
from scipy.spatial.distance import cdist


def column(rows, position=1):
    return [row[position] for row in sorted(rows, key=lambda row: row[0])]


def line(values, ids=None, **columns):
    return table([None if value is None else [float(value)] for value in values], ids, **columns)


def allowed_distances(left, right):
    """Manhattan distances that skip gaps; NaN where the right row lacks over half of what the left one has."""
    shared = ~np.isnan(left) * 1.0 @ ~np.isnan(right).T
    if not np.isnan(left).any() and not np.isnan(right).any():
        return cdist(left, right, "cityblock")
    sums = np.nansum(abs(left[:, None] - right), axis=2)
    covered = (shared > 0) & (2 * shared >= (~np.isnan(left)).sum(axis=1)[:, None])
    return np.where(covered, sums * left.shape[1] / np.maximum(shared, 1), np.nan)


def with_gaps(rows, share, rng):
    """The first row stays whole, so that every column has a value."""
    gaps = rng.random(rows.shape) < share
    gaps[0] = False
    return np.where(gaps, np.nan, rows)
