"""Sorting points into the order of an implicit k-d tree.

Its leaves are panels. A node is a range of leaves, split in the middle; leaf i is node 2i, and the range split before
leaf i is node 2i − 1. Within a leaf, each strip's rows lie together too.
"""

from functools import partial

import numpy as np

from proxsql.compiler.addresses import scratch
from proxsql.compiler.jit import helper, inline, loop
from proxsql.compiler.simd.tiles import PANEL, STRIP
from proxsql.runtime.workers import Workers
from proxsql.search.collect import item, put

STACK = 128  # two entries a level
_ROWS_IN_A_TASK = 1 << 16
_SPREAD_SAMPLE = 32


def sort_spatially(
    points: np.ndarray, rows: np.ndarray, scales: np.ndarray, workers: Workers, ranges: np.ndarray | None = None
) -> None:
    """Reorder `rows` in place, as one tree or as one for each (start, stop) in `ranges`."""
    ranges, keys = np.array([[0, len(rows)]]) if ranges is None else ranges, np.empty(len(rows))
    most = _ROWS_IN_A_TASK if len(rows) > 4 * _ROWS_IN_A_TASK else _ROWS_IN_A_TASK // 4
    while len(ranges):
        sizes, middles = ranges[:, 1] - ranges[:, 0], np.zeros(len(ranges), np.int64)
        cuts = np.flatnonzero(np.diff(sizes.cumsum() // most)) + 1
        parts = zip(np.split(ranges, cuts), np.split(middles, cuts), strict=True)
        workers.run([partial(_split, points, rows, scales, keys, *part, most) for part in parts])
        (starts, stops), middles = ranges[middles > 0].T, middles[middles > 0]
        ranges = np.column_stack([starts, middles, middles, stops]).reshape(-1, 2)


@inline
def node_of(first: int, stop: int) -> int:
    return 2 * first if stop - first == 1 else (first + stop) // 2 * 2 - 1


@helper
def _partition(keys: np.ndarray, rows: np.ndarray, pivot: float, or_equal: bool) -> int:
    """Move the keys below the pivot to the front, without branching on them."""
    below = 0
    for i in range(len(keys)):
        key, row = keys[i], rows[i]
        keys[i], rows[i] = keys[below], rows[below]
        keys[below], rows[below] = key, row
        below += (key < pivot) | (or_equal & (key == pivot))
    return below


@helper
def _select(keys: np.ndarray, rows: np.ndarray, count: int) -> None:
    """Move the `count` smallest keys to the front."""
    start, stop, state = 0, len(keys), np.uint64(len(keys))
    while start < count < stop:
        state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        size = stop - start
        a, b = keys[start + np.int64(state >> np.uint64(33)) % size], keys[start + size // 2]
        pivot = max(min(a, b), min(max(a, b), keys[start]))
        below = start + _partition(keys[start:stop], rows[start:stop], pivot, False)
        if below == start:  # the pivot is the smallest: take all its equals, so that ties cannot stall the search
            start = max(start + _partition(keys[start:stop], rows[start:stop], pivot, True), start + 1)
        elif below < count:
            start = below
        else:
            stop = below


@helper
def _widest_axis(points: np.ndarray, rows: np.ndarray, scales: np.ndarray) -> int:
    widest, best = 0, -1.0
    for axis in range(points.shape[1]):
        low, high = np.inf, -np.inf
        for i in range(0, len(rows), 1 + len(rows) // _SPREAD_SAMPLE):
            value = points[rows[i], axis]
            low, high = value if value < low else low, value if value > high else high
        if (high - low) * scales[axis] > best:
            widest, best = axis, (high - low) * scales[axis]
    return widest


@loop
def _split(
    points: np.ndarray,
    rows: np.ndarray,
    scales: np.ndarray,
    keys: np.ndarray,
    ranges: np.ndarray,
    middles: np.ndarray,
    most: int,
) -> None:
    """Split each range all the way down or, if it has more than `most` rows, once and note its middle."""
    stack = scratch(STACK)
    for at in range(len(ranges)):
        start, stop, depth = ranges[at, 0], ranges[at, 1], 0
        while stop - start > STRIP or depth:
            if stop - start <= STRIP:
                depth -= 1
                start, stop = stop, item(stack, np.int64, depth)
                continue
            unit = PANEL if stop - start > PANEL else STRIP
            middle = start + (stop - start + unit - 1) // unit // 2 * unit
            axis = _widest_axis(points, rows[start:stop], scales)
            for slot in range(start, stop):
                key = points[rows[slot], axis]
                keys[slot] = key if key == key else np.inf
            _select(keys[start:stop], rows[start:stop], middle - start)
            if stop - start > most:
                middles[at] = middle
                break
            put(stack, np.int64, depth, stop)
            stop, depth = middle, depth + 1
