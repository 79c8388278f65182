"""Naming groups of rows: by their root in a forest, or by number."""

import numpy as np

from proxsql.operations.operation import NULL


def roots(parents: np.ndarray) -> np.ndarray:
    """The root above each node of a forest, in which a root is its own parent."""
    while ((grandparents := parents[parents]) != parents).any():
        parents = grandparents
    return parents


def numbered(clusters: np.ndarray) -> np.ndarray:
    """The same clusters numbered from 1 in order of their lowest row, which is their lowest id."""
    placed = clusters != NULL
    _, first_rows, which = np.unique(clusters[placed], return_index=True, return_inverse=True)
    numbers = np.full(len(clusters), NULL)
    numbers[placed] = np.argsort(np.argsort(first_rows))[which] + 1
    return numbers
