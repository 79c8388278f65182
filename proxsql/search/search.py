"""Exact neighbour searches of rows that are searched once."""

from collections.abc import Iterator

import numpy as np

from proxsql.rows.comparison import Comparison
from proxsql.rows.groups import Groups
from proxsql.runtime.workers import Workers
from proxsql.search.results import Nearest
from proxsql.search.searcher import Searcher


def nearest(comparison: Comparison, groups: Groups, k: int, radius: float, workers: Workers) -> Nearest:
    """See `Searcher.nearest`."""
    return Searcher(comparison.right, groups.right, kept=False).nearest(comparison, groups, k, radius, workers)


def within(
    comparison: Comparison, groups: Groups, radius: float, workers: Workers, either_way: bool = False
) -> Iterator[np.ndarray]:
    """See `Searcher.within`."""
    searcher = Searcher(comparison.right, groups.right, kept=False)
    return searcher.within(comparison, groups, radius, workers, either_way=either_way)
