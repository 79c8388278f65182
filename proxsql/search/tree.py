"""The strategy for few columns: a k-d tree whose leaves are panels, searched for a strip of nearby rows at a time.

The tree is implicit. A node is a range of leaves, split in the middle; leaf i is node 2i, and the range split before
leaf i is node 2i − 1.
"""

from functools import partial
from typing import Any

import numpy as np

from proxsql.compiler.addresses import Record, address_of, call_int, scratch, view
from proxsql.compiler.jit import helper, inline, loop
from proxsql.compiler.simd.tiles import PANEL, STRIP
from proxsql.runtime.workers import Workers
from proxsql.search.collect import stopped, visit
from proxsql.search.panels import bench_size, copy_row, pack_panels, pack_strip, panel_count, set_up_bench

_ROWS_IN_A_TASK = 1 << 16
_SPREAD_SAMPLE = 32
_STACK = 128  # two entries a level


def sort_spatially(points: np.ndarray, rows: np.ndarray, scales: np.ndarray, workers: Workers) -> np.ndarray:
    """Reorder `rows` in place into the tree's order, and return the axis of the split before each leaf."""
    axes, keys = np.zeros(-(-len(rows) // PANEL), np.int64), np.empty(len(rows))
    ranges = [(0, len(rows))]
    while ranges:
        middles = workers.run([partial(_split, points, rows, scales, keys, axes, *each) for each in ranges])
        halves = [((start, middle), (middle, stop)) for (start, stop), middle in zip(ranges, middles, strict=True)]
        ranges = [half for pair, middle in zip(halves, middles, strict=True) if middle for half in pair]
    return axes


class Tree:
    """Packed leaves and bounding boxes for right slots that are already in the tree's order."""

    def __init__(self, screen: Record, rows: np.ndarray, first_slot: int, axes: np.ndarray) -> None:
        width = screen.value["width"]
        self.panels, self.boxes = np.empty((len(axes), width, PANEL)), np.empty((2 * len(axes) - 1, 2, width))
        self._arguments = (self.panels, self.boxes, axes, first_slot, len(rows))
        _build(screen.value, rows, self.panels, self.boxes)

    def search(self, search: Any, first: int, stop: int, together: int) -> None:
        """Search for the left slots in a range, `together` of them at a time."""
        _search(search, first, stop, together, *self._arguments)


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
            low, high = min(low, points[rows[i], axis]), max(high, points[rows[i], axis])
        if (high - low) * scales[axis] > best:
            widest, best = axis, (high - low) * scales[axis]
    return widest


@loop
def _split(
    points: np.ndarray, rows: np.ndarray, scales: np.ndarray, keys: np.ndarray, axes: np.ndarray, start: int, stop: int
) -> int:
    """Split a large range once and return its middle, or split a small one all the way down and return 0."""
    once = stop - start > _ROWS_IN_A_TASK
    stack = [(start, stop)]
    while stack:
        start, stop = stack.pop()
        if stop - start <= STRIP:
            continue
        unit = PANEL if stop - start > PANEL else STRIP
        middle = start + (stop - start + unit - 1) // unit // 2 * unit
        axis = _widest_axis(points, rows[start:stop], scales)
        for slot in range(start, stop):
            keys[slot] = points[rows[slot], axis]
        _select(keys[start:stop], rows[start:stop], middle - start)
        if unit == PANEL:
            axes[middle // PANEL] = axis
        if once:
            return middle
        stack.append((middle, stop))
        stack.append((start, middle))
    return 0


@inline
def _node(first: int, stop: int) -> int:
    return 2 * first if stop - first == 1 else (first + stop) // 2 * 2 - 1


@loop
def _build(screen: Any, rows: np.ndarray, panels: np.ndarray, boxes: np.ndarray) -> None:
    pack_panels(screen, rows, address_of(panels))
    ranges = [(0, len(panels))]
    for first, stop in ranges:  # grows as it is read, parents before children
        if stop - first > 1:
            ranges.append((first, (first + stop) // 2))
            ranges.append(((first + stop) // 2, stop))
    for index in range(len(ranges) - 1, -1, -1):
        first, stop = ranges[index]
        node, middle = _node(first, stop), (first + stop) // 2
        for axis in range(screen.width):
            if stop - first == 1:
                low, high = np.inf, -np.inf
                for value in panels[first, axis]:
                    low, high = min(low, value), max(high, value)
            else:
                lower, upper = _node(first, middle), _node(middle, stop)
                low = min(boxes[lower, 0, axis], boxes[upper, 0, axis])
                high = max(boxes[lower, 1, axis], boxes[upper, 1, axis])
            boxes[node, 0, axis], boxes[node, 1, axis] = low, high


@loop
def _search(
    search: Any,
    first_row: int,
    stop_row: int,
    together: int,
    panels: np.ndarray,
    boxes: np.ndarray,
    axes: np.ndarray,
    first_column: int,
    columns: int,
) -> None:
    screen, width = search.screen, search.screen.width
    memory = np.empty(bench_size(screen) + STRIP * width)
    bench, transposed = set_up_bench(address_of(memory)), address_of(memory) + 8 * bench_size(screen)
    stack = view(scratch(_STACK), np.int64, _STACK)
    all_panels, all_boxes = address_of(panels), address_of(boxes)
    for strip in range(first_row, stop_row, together):
        if stopped(search):
            break
        rows = view(search.left_rows + 8 * strip, np.int64, min(together, stop_row - strip))
        pack_strip(screen, rows, bench)
        for lane in range(STRIP):
            copy_row(screen, screen.left, rows[min(lane, len(rows) - 1)], transposed + 8 * lane, STRIP)
        lanes, limits = (1 << len(rows)) - 1, search.limits + 8 * strip
        stack[0], stack[1], depth = 0, panel_count(columns), 2
        while depth:
            depth -= 2
            first, stop = stack[depth], stack[depth + 1]
            if search.mirror and first_column + stop * PANEL <= strip:
                continue
            low = all_boxes + 16 * width * _node(first, stop)
            if not lanes & call_int(screen.box, transposed, low, low + 8 * width, width, limits, screen.w, screen.p):
                continue
            if stop - first == 1:
                leaf, size = all_panels + 8 * first * width * PANEL, min(PANEL, columns - first * PANEL)
                visit(search, bench, leaf, strip, len(rows), first_column + first * PANEL, size)
                continue
            middle = (first + stop) // 2
            axis = axes[middle]
            position = view(transposed, np.float64, STRIP * width)[axis * STRIP + len(rows) // 2]
            upper_is_nearer = position >= boxes[_node(middle, stop), 0, axis]
            for upper in (not upper_is_nearer, upper_is_nearer):  # the nearer half goes on top
                stack[depth], stack[depth + 1] = (middle, stop) if upper else (first, middle)
                depth += 2
    memory[0] = 0.0  # keeps the memory alive until here
