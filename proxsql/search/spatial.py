"""Sorting points into the order of a k-d tree, which halves each range of leaves. A leaf is a panel's worth of rows."""

from functools import partial
from typing import NamedTuple

import numpy as np

from proxsql.compiler.addresses import scratch, view
from proxsql.compiler.jit import helper, loop
from proxsql.compiler.simd.tiles import PANEL
from proxsql.rows.groups import Slots
from proxsql.runtime.workers import Workers
from proxsql.search.collect import item, put

_STACK = 64
_ROWS_IN_A_TASK = 1 << 16
_SPREAD_SAMPLE, _PIVOT_SAMPLE = 32, 16
_PATTERN_AXES = 16
_OWN_RUN_FROM_ROWS = 16  # rarer patterns of gaps share one


class Runs(NamedTuple):
    """Slots by group and then by pattern of gaps, so that gaps leave the boxes of each such run tight."""

    slots: Slots
    ranges: np.ndarray  # each run's first slot and end

    @staticmethod
    def of(points: np.ndarray, slots: Slots, has_gaps: bool, groups: np.ndarray | None = None) -> "Runs":
        """Only the groups in the mask get runs."""
        rows, edges = slots.rows.copy(), slots.starts
        if has_gaps:
            gaps = np.isnan(points[:, :_PATTERN_AXES])
            patterns = (gaps @ (1 << np.arange(gaps.shape[1])))[rows] | slots.groups << (_PATTERN_AXES + 1)
            _, which, counts = np.unique(patterns, return_inverse=True, return_counts=True)
            patterns[counts[which] < _OWN_RUN_FROM_ROWS] |= (2 << _PATTERN_AXES) - 1
            order = np.argsort(patterns, kind="stable")
            rows, edges = rows[order], np.flatnonzero(np.diff(patterns[order], prepend=-1, append=-1))
        ranges = np.column_stack([edges[:-1], edges[1:]])
        ranges = ranges[ranges[:, 0] < ranges[:, 1]]
        if groups is not None:
            ranges = ranges[groups[slots.starts.searchsorted(ranges[:, 0], "right") - 1]]
        return Runs(Slots(rows, slots.starts), ranges)

    def sorted(self, points: np.ndarray, workers: Workers, scales: np.ndarray | None = None) -> "Runs":
        """Reorder each run's rows in place. `scales` say how much a difference counts on each axis."""
        rows, ranges, scales = self.slots.rows, self.ranges, np.ones(points.shape[1]) if scales is None else scales
        keys, most = np.empty(len(rows)), _ROWS_IN_A_TASK if len(rows) > 4 * _ROWS_IN_A_TASK else _ROWS_IN_A_TASK // 4
        while len(ranges):
            sizes, middles = ranges[:, 1] - ranges[:, 0], np.zeros(len(ranges), np.int64)
            cuts = np.flatnonzero(np.diff(sizes.cumsum() // most)) + 1
            parts = zip(np.split(ranges, cuts), np.split(middles, cuts), strict=True)
            workers.run([partial(_split, points, rows, scales, keys, *part, most) for part in parts])
            (starts, stops), middles = ranges[middles > 0].T, middles[middles > 0]
            ranges = np.column_stack([starts, middles, middles, stops]).reshape(-1, 2)
        return self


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
def _pivot(keys: np.ndarray, count: int, seed: np.int64) -> float:
    """A key with about `count` below it. It errs towards the middle, which leaves the smaller part to search."""
    if len(keys) < 4 * _PIVOT_SAMPLE:
        a, b = keys[seed % len(keys)], keys[len(keys) // 2]
        return max(min(a, b), min(max(a, b), keys[0]))
    sample, step = view(scratch(_PIVOT_SAMPLE), np.float64, _PIVOT_SAMPLE), len(keys) // _PIVOT_SAMPLE
    for at in range(_PIVOT_SAMPLE):
        sample[at] = keys[at * step + seed % step]
    rank, pivot = 1 + count * (_PIVOT_SAMPLE - 2) // len(keys), -np.inf
    for at in range(_PIVOT_SAMPLE):
        below = 0
        for other in range(_PIVOT_SAMPLE):
            below += sample[other] < sample[at]
        pivot = max(pivot, sample[at] if below <= rank else -np.inf)
    return pivot


@helper
def _select(keys: np.ndarray, rows: np.ndarray, count: int) -> None:
    """Move the `count` smallest keys to the front."""
    start, stop, state = 0, len(keys), np.uint64(len(keys))
    while start < count < stop:
        state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        pivot = _pivot(keys[start:stop], count - start, np.int64(state >> np.uint64(33)))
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
    stack = scratch(_STACK)
    for at in range(len(ranges)):
        start, stop, depth = ranges[at, 0], ranges[at, 1], 0
        while stop - start > PANEL or depth:
            if stop - start <= PANEL:
                depth -= 1
                start, stop = stop, item(stack, np.int64, depth)
                continue
            middle = start + (stop - start + PANEL - 1) // PANEL // 2 * PANEL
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
