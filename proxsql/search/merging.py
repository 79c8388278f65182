"""Neighbours as tables of k columns, and two searches' neighbours as one answer."""

import numpy as np

from proxsql.compiler.jit import loop
from proxsql.search.collect import NO_NEIGHBOUR
from proxsql.search.results import Nearest


def from_table(right: np.ndarray, dist: np.ndarray) -> Nearest:
    """From a line for each left row, nearest first and filled up with `NO_NEIGHBOUR` and NaN."""
    count, k = right.shape
    listed = right != NO_NEIGHBOUR
    left, rank = np.repeat(np.arange(count), k), np.tile(np.arange(1, k + 1), count)
    if listed.all():
        return Nearest(left, right.ravel(), dist.ravel(), rank, np.arange(count + 1) * k)
    rank[~listed.ravel()] = NO_NEIGHBOUR
    listed[:, 0] = True
    starts = np.append(0, np.cumsum(listed.sum(axis=1)))
    return Nearest(left[listed.ravel()], right[listed], dist[listed], rank[listed.ravel()], starts)


def as_table(found: Nearest, rows: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The lines of neighbours and of distances that `from_table` takes, for these left rows."""
    places = found.starts[rows, None] + np.arange(k)
    listed = places < found.starts[rows + 1, None]
    places = np.where(listed, places, 0)
    return np.where(listed, found.right[places], NO_NEIGHBOUR), np.where(listed, found.dist[places], np.nan)


def merged(first: Nearest, second: Nearest, k: int) -> Nearest:
    """The k nearest of both, which searched different right rows for the same left ones."""
    out, starts = np.empty((4, len(first.left) + len(second.left)), np.int64), np.zeros_like(first.starts)
    _merge(first.starts, first.right, first.dist, second.starts, second.right, second.dist, k, out, starts)
    left, right, dist, rank = out[:, : starts[-1]]
    return Nearest(left, right, dist.view(np.float64), rank, starts)


@loop
def _merge(
    a_starts: np.ndarray,
    a_right: np.ndarray,
    a_dist: np.ndarray,
    b_starts: np.ndarray,
    b_right: np.ndarray,
    b_dist: np.ndarray,
    k: int,
    out: np.ndarray,
    starts: np.ndarray,
) -> None:
    left, right, dist, rank = out[0], out[1], out[2].view(np.float64), out[3]
    for row in range(len(starts) - 1):
        a, a_stop, b, b_stop, at = a_starts[row], a_starts[row + 1], b_starts[row], b_starts[row + 1], starts[row]
        a += a_right[a] == NO_NEIGHBOUR
        b += b_right[b] == NO_NEIGHBOUR
        left[at], right[at], dist[at], rank[at] = row, NO_NEIGHBOUR, np.nan, NO_NEIGHBOUR
        count = min(k, a_stop - a + b_stop - b)
        for place in range(count):
            if b == b_stop or (a < a_stop and (a_dist[a], a_right[a]) < (b_dist[b], b_right[b])):
                right[at + place], dist[at + place] = a_right[a], a_dist[a]
                a += 1
            else:
                right[at + place], dist[at + place] = b_right[b], b_dist[b]
                b += 1
            left[at + place], rank[at + place] = row, place + 1
        starts[row + 1] = at + max(count, 1)
