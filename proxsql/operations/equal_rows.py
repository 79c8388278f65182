"""Finding copies that no distance, partition or condition tells apart."""

from typing import NamedTuple

import numpy as np

from proxsql.rows.comparison import Comparison
from proxsql.rows.groups import NO_GROUP, Groups
from proxsql.search.duplicates import find_copies


class EqualRows(NamedTuple):
    first: np.ndarray  # the lowest of each row's copies
    sizes: np.ndarray  # the number of copies, at the lowest one; 0 at the others, and for rows with no distances


def equal_rows(comparison: Comparison, groups: Groups) -> EqualRows:
    """Of the right rows."""
    rows = np.flatnonzero(comparison.right.usable & (groups.right != NO_GROUP))
    alike = groups.right[rows]
    if groups.conditions is not None:
        as_left, as_right = groups.conditions.terms
        for values in (np.hstack([as_left, as_right]) if comparison.is_self else as_right).T:
            codes = np.unique(values[rows], return_inverse=True)[1]
            alike = np.unique(alike * len(rows) + codes, return_inverse=True)[1]
    first = np.arange(len(comparison.right))
    first[rows] = find_copies(comparison, rows, alike)[1]
    return EqualRows(first, np.bincount(first[rows], minlength=len(first)))
