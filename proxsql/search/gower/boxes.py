"""Gower's rows as points, sorted into a tree of boxes. A label is an axis, and rows with a gap get their own boxes."""

import math
from typing import NamedTuple

import numpy as np

from proxsql.compiler.jit import helper, loop
from proxsql.compiler.simd.gower_bounds import EDGE
from proxsql.maths.geographic import EARTH_RADIUS_KM
from proxsql.maths.gower import on_sphere
from proxsql.rows.base import Rows
from proxsql.rows.comparison import Comparison
from proxsql.rows.dense import DenseRows
from proxsql.rows.groups import Slots
from proxsql.rows.mixed import Part
from proxsql.search.gower.pair_classes import PairClass

LEAF_ROWS = 64  # as many as a mask has bits
_SAMPLE = 32
_SHORTEST_KM = 1e-3  # on a smaller scale, the rounding of a place's point would show
# The children are `lower` and the next node. Rows at `pivot` or above on `axis` are in the second.
NODE = np.dtype(
    [(name, np.int64) for name in ("first", "stop", "lower", "axis", "lowest_row")] + [("pivot", np.float64)]
)


def parts_of(rows: Rows) -> tuple[Part, ...]:
    return getattr(rows, "parts", ())


def _mean_length(part: Part) -> float:
    assert part.rows.offsets is not None
    return part.rows.offsets[-1] / len(part.rows)


class Axes:
    """An axis for each attribute, and two more for a place, which is a point on a sphere.

    The mean of a chord's three sides, times √3, is at most its arc. A text or set only shows whether it is missing.
    """

    def __init__(self, comparison: Comparison) -> None:
        assert comparison.coefficients is not None
        self.weights = np.ones(comparison.width) if comparison.weights is None else comparison.weights.copy()
        self.scales, self.rounding = 1 / comparison.coefficients, 0.0  # how far a bound may overshoot
        for at, _, rows in parts_of(comparison.right):
            if isinstance(rows, DenseRows):
                self.weights[at] /= 3
                self.scales[at] = math.sqrt(3) * EARTH_RADIUS_KM / max(comparison.coefficients[at], _SHORTEST_KM)
                self.rounding += 1e-15 * self.scales[at]
                self.weights, self.scales = (np.append(each, each[[at, at]]) for each in (self.weights, self.scales))
            else:
                self.scales[at] = 0.0
        is_label = (comparison.coefficients == 1) & (self.weights[: comparison.width] > 0)
        self.labels = np.setdiff1d(
            np.flatnonzero(is_label), [part.position for part in parts_of(comparison.right)]
        ).astype(int)

    def points(self, rows: Rows, chosen: np.ndarray) -> np.ndarray:
        points, more = rows.values[chosen], []
        for at, _, places in parts_of(rows):
            if isinstance(places, DenseRows):
                known, found = ~np.isnan(points[:, at]), np.full((len(points), 3), np.nan)
                coordinates = places.values[points[known, at].astype(np.int64)]
                found[known] = on_sphere(coordinates.astype(np.float64).reshape(-1, 2))
                points[:, at] = found[:, 0]
                more.append(found[:, 1:])
        return np.hstack([points, *more]) if more else points


def _by_length(part: Part, points: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    """An order within each leaf. Texts are read several at a time, for as long as the longest takes."""
    assert part.rows.offsets is not None
    lengths = np.diff(part.rows.offsets)[np.nan_to_num(points[:, part.position]).astype(np.int64)]
    leaves = np.sort(nodes["first"][nodes["lower"] == 0]).searchsorted(np.arange(len(lengths)), "right")
    return np.lexsort((lengths, leaves))


class Sorted(NamedTuple):
    """The slots of a class of pairs, in the order of a tree. Node g is the root of the class's group g."""

    places: Slots  # the slots' numbers
    rows: np.ndarray
    points: np.ndarray
    nodes: np.ndarray
    depth: int

    @staticmethod
    def of(axes: Axes, side: Rows, slots: Slots, pairs: PairClass, is_left: bool, stop: np.ndarray) -> "Sorted":
        places = pairs.grouped(side.values, slots)
        points = pairs.flatten(axes.points(side, slots.rows[places.rows]), is_left=is_left)
        nodes = np.empty(2 * len(points) + len(places.starts), NODE)
        count, depth = _sort(points, places.rows, places.starts, axes.weights, axes.scales, nodes, stop)
        nodes = nodes[:count].copy()
        if texts := [part for part in parts_of(side) if part.rows.offsets is not None and len(part.rows)]:
            order = _by_length(max(texts, key=_mean_length), points, nodes)
            places, points = places._replace(rows=places.rows[order]), points[order]
        return Sorted(places, slots.rows[places.rows], points, nodes, depth)

    def boxes(self) -> np.ndarray:
        boxes = np.empty((len(self.nodes), self.points.shape[1]), EDGE)
        _enclose(self.points, self.rows, self.nodes, boxes)
        return boxes


@helper
def _move_to_front(points: np.ndarray, rows: np.ndarray, first: int, stop: int, axis: int, pivot: float) -> int:
    """Put the rows that are below the pivot first, and say where they end. A gap is below nothing."""
    while True:
        while first < stop and points[first, axis] < pivot:
            first += 1
        while first < stop and not points[stop - 1, axis] < pivot:
            stop -= 1
        if first == stop:
            return first
        rows[first], rows[stop - 1] = rows[stop - 1], rows[first]
        for each in range(points.shape[1]):
            points[first, each], points[stop - 1, each] = points[stop - 1, each], points[first, each]


@helper
def _most_unlike_axis(points: np.ndarray, sample: np.ndarray, weights: np.ndarray, scales: np.ndarray) -> int:
    """The axis on which the sampled rows differ most; −1 if they are all alike."""
    best, most = -1, 0.0
    for axis in range(points.shape[1]):
        total = 0.0
        for at in range(1, len(sample)):
            gap = abs(points[sample[at], axis] - points[sample[at - 1], axis]) * scales[axis]
            total += min(gap, 1.0) if gap == gap else 0.0
        if total * weights[axis] > most:
            best, most = axis, total * weights[axis]
    return best


@helper
def _middle_value(points: np.ndarray, sample: np.ndarray, axis: int) -> float:
    """The sampled value that has nearest to half of them below it, and at least one."""
    best, least = np.nan, 2 * len(sample)
    for row in sample:
        below = 0
        for other in sample:
            below += points[other, axis] < points[row, axis]
        if below and abs(2 * below - len(sample)) < least:
            best, least = points[row, axis], abs(2 * below - len(sample))
            if least <= len(sample) // 8:
                break
    return best


@loop
def _sort(
    points: np.ndarray,
    rows: np.ndarray,
    starts: np.ndarray,
    weights: np.ndarray,
    scales: np.ndarray,
    nodes: np.ndarray,
    stop: np.ndarray,
) -> tuple[int, int]:
    """Split every range of more than `LEAF_ROWS`, and give the number of nodes and of levels."""
    count, depth, state = len(starts) - 1, 1, np.uint64(1)
    sample, waiting = np.empty(_SAMPLE, np.int64), [(0, 0)][:0]
    for group in range(count):
        nodes[group].first, nodes[group].stop = starts[group], starts[group + 1]
        waiting.append((group, 1))
    while waiting:
        index, level = waiting.pop()
        node, depth = nodes[index], max(depth, level)
        node.lower, node.axis, node.pivot, size = 0, 0, np.inf, node.stop - node.first
        if size <= LEAF_ROWS or stop[0]:
            continue
        for at in range(_SAMPLE):
            state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
            sample[at] = node.first + (np.int64(state >> np.uint64(33)) * size >> 31)
        axis, middle = _most_unlike_axis(points, sample, weights, scales), node.first + size // 2
        if axis >= 0:
            node.axis, middle = axis, _move_to_front(points, rows, node.first, node.stop, axis, np.inf)
            if middle == node.stop:  # no row has a gap there
                node.pivot = _middle_value(points, sample, axis)
                middle = _move_to_front(points, rows, node.first, node.stop, axis, node.pivot)
        node.lower, count = count, count + 2
        nodes[node.lower].first, nodes[node.lower].stop = node.first, middle
        nodes[node.lower + 1].first, nodes[node.lower + 1].stop = middle, node.stop
        waiting.append((node.lower + 1, level + 1))
        waiting.append((node.lower, level + 1))
    return count, depth


@loop
def _enclose(points: np.ndarray, rows: np.ndarray, nodes: np.ndarray, boxes: np.ndarray) -> None:
    for index in range(len(nodes) - 1, -1, -1):  # children come after their parents
        node = nodes[index]
        node.lowest_row = min(nodes[node.lower].lowest_row, nodes[node.lower + 1].lowest_row) if node.lower else 2**62
        for slot in range(node.first, node.first if node.lower else node.stop):
            node.lowest_row = min(node.lowest_row, rows[slot])
        for axis in range(points.shape[1]):
            low, high, cap = np.inf, -np.inf, np.inf
            for child in range(node.lower, node.lower + 2 if node.lower else 0):
                inner = boxes[child, axis]
                cap = min(cap, inner.cap)
                if inner.known:
                    low, high = min(low, inner.low), max(high, inner.high)
            for slot in range(node.first, node.first if node.lower else node.stop):
                value = points[slot, axis]
                if value == value:
                    low, high = min(low, value), max(high, value)
                else:
                    cap = 0.0
            edge = boxes[index, axis]
            edge.low, edge.high, edge.cap, edge.known = (low, high, cap, 1.0) if low <= high else (0.0, 0.0, cap, 0.0)
