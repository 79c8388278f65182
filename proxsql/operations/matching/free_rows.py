"""The nearest of the rows that remain, while rows are taken away: k-d trees whose boxes shrink around what is left.

A measure that is no norm gets boxes that rule out nothing, so its trees only skip the rows that are gone.
"""

from typing import Any, NamedTuple

import numpy as np

from proxsql.compiler.addresses import call_float
from proxsql.compiler.jit import helper, loop
from proxsql.compiler.simd.tiles import PANEL, STRIP
from proxsql.rows.base import RIGHT_COVERS
from proxsql.rows.comparison import Comparison, covers, distance_of_usable
from proxsql.rows.conditions import meets
from proxsql.rows.groups import Groups, Slots
from proxsql.runtime.workers import Workers
from proxsql.search.points import norm_exponent
from proxsql.search.spatial import STACK, sort_spatially
from proxsql.search.tiling import Points

NONE = -1
_MOST_AXES = 16
_NODE = np.dtype([(name, np.int64) for name in ("first", "stop", "child", "parent")])


class Forest(NamedTuple):
    """A tree for each group of each table. Items are numbered through the left table's, then the right one's."""

    lefts: int
    scorer: int
    conditions: int
    radius: float
    limit: int  # the function that takes a distance to a sum of powers, or 0
    power: float
    slack: float
    stop: np.ndarray
    nodes: np.ndarray
    boxes: np.ndarray  # each node's lowest and highest coordinates
    items: np.ndarray  # by place, as are the next two
    points: np.ndarray
    remains: np.ndarray
    place: np.ndarray  # by item, as are the next two
    leaf: np.ndarray
    rivals: np.ndarray  # the root of the other table's tree
    stack: np.ndarray
    bounds: np.ndarray


def _has_points(comparison: Comparison) -> bool:
    in_range = 1e-100 < comparison.magnitudes[0] <= comparison.magnitudes[1] < 1e100
    return in_range and not comparison.gaps and Points.exist(comparison) and norm_exponent(comparison) in (1, 2)


def has_few_axes(comparison: Comparison) -> bool:
    """Whether a tree alone is about as quick as lists of neighbours."""
    return _has_points(comparison) and comparison.width <= 4


def _coordinates(
    comparison: Comparison, rows: list[np.ndarray], workers: Workers
) -> tuple[np.ndarray, int, float, float]:
    """The points, and the `limit`, `power` and `slack` by which they bound distances."""
    if not _has_points(comparison):
        return np.zeros((sum(map(len, rows)), 1)), 0, 1.0, 0.0
    tiling = Points(comparison, workers).tiling(comparison, workers)
    limit, power, slack = tiling.limit
    points = np.concatenate([tiling.left.values[rows[0]], tiling.right.values[rows[1]]], dtype=np.float64)
    points -= points[0]
    if (weights := tiling.constants["weights"]) is not None:
        points *= weights ** (1 / power)
    slack += 2.0**-48 * points.shape[1] ** 2 * abs(points).max()
    shift = points[: len(rows[0])].mean(axis=0) - points[len(rows[0]) :].mean(axis=0)
    if power == 2 and shift.any():  # boxes are tight across the gap between the tables only if it lies along an axis
        mirror = shift / abs(shift).max()
        mirror[0] += np.copysign(np.linalg.norm(mirror), mirror[0])
        points -= np.outer(points @ mirror, 2 * mirror / (mirror @ mirror))
    axes = points.shape[1] if points.shape[1] <= _MOST_AXES else 1
    return np.ascontiguousarray(points[:, :axes]), limit, float(power), float(slack)


def plant(comparison: Comparison, groups: Groups, rows: list[np.ndarray], radius: float, workers: Workers) -> Forest:
    """Over these left and right rows. The caller keeps `comparison` and `groups` alive."""
    count = groups.count
    trees = np.concatenate([groups.left[rows[0]], groups.right[rows[1]] + count])
    slots = Slots.of(trees, 2 * count)
    points, limit, power, slack = _coordinates(comparison, rows, workers)
    ranges = np.column_stack([slots.starts[:-1], slots.starts[1:]])
    sort_spatially(points, slots.rows, np.ones(points.shape[1]), workers, ranges)
    nodes = np.empty(2 * (len(trees) // STRIP + len(ranges)), _NODE)
    roots = nodes[: len(ranges)]
    roots["first"], roots["stop"], roots["parent"] = slots.starts[:-1], slots.starts[1:], NONE
    forest = Forest(
        lefts=len(rows[0]),
        scorer=comparison.scorer.address,
        conditions=0 if groups.conditions is None else groups.conditions.record.address,
        radius=float(radius),
        limit=limit,
        power=power,
        slack=slack,
        stop=workers.stop,
        nodes=nodes,
        boxes=np.empty((len(nodes), 2, points.shape[1])),
        items=slots.rows,
        points=points[slots.rows],
        remains=np.ones(len(trees), bool),
        place=np.empty(len(trees), np.int64),
        leaf=np.empty(len(trees), np.int64),
        rivals=(trees + count) % (2 * count),
        stack=np.empty(STACK, np.int64),
        bounds=np.empty(STACK),
    )
    _grow(forest, len(roots))
    return forest


@helper
def _fit_box(forest: Forest, at: int) -> bool:
    """Fit a node's box to its children's, or to its remaining rows, and say whether it changed."""
    node, boxes, changed = forest.nodes[at], forest.boxes, False
    for axis in range(boxes.shape[2]):
        low, high = np.inf, -np.inf
        if node.child:
            low = min(boxes[node.child, 0, axis], boxes[node.child + 1, 0, axis])
            high = max(boxes[node.child, 1, axis], boxes[node.child + 1, 1, axis])
        else:
            for place in range(node.first, node.stop):
                low = min(low, forest.points[place, axis] if forest.remains[place] else np.inf)
                high = max(high, forest.points[place, axis] if forest.remains[place] else -np.inf)
        changed |= (low != boxes[at, 0, axis]) | (high != boxes[at, 1, axis])
        boxes[at, 0, axis], boxes[at, 1, axis] = low, high
    return changed


@loop
def _grow(forest: Forest, count: int) -> None:
    nodes, at = forest.nodes, 0
    while at < count:
        node = nodes[at]
        node.child = count if node.stop - node.first > 2 * STRIP else 0
        if node.child:
            unit = PANEL if node.stop - node.first > PANEL else STRIP  # as they were sorted
            cut = node.first + (node.stop - node.first + unit - 1) // unit // 2 * unit
            nodes[count].first, nodes[count].stop, nodes[count].parent = node.first, cut, at
            nodes[count + 1].first, nodes[count + 1].stop, nodes[count + 1].parent = cut, node.stop, at
            count += 2
        else:
            for place in range(node.first, node.stop):
                forest.place[forest.items[place]], forest.leaf[forest.items[place]] = place, at
        at += 1
    for at in range(count - 1, -1, -1):
        _fit_box(forest, at)


@helper
def mark(forest: Forest, item: int, remains: bool) -> None:
    if forest.remains[forest.place[item]] != remains:
        forest.remains[forest.place[item]] = remains
        at = forest.leaf[item]
        while at != NONE and _fit_box(forest, at):
            at = forest.nodes[at].parent


@loop
def mark_all(forest: Forest, remains: np.ndarray) -> None:
    """For the first items."""
    for item in range(len(remains)):
        mark(forest, item, remains[item])


@helper
def _to_box(forest: Forest, place: int, at: int) -> float:
    """NaN for an empty one."""
    boxes, total = forest.boxes, 0.0
    for axis in range(boxes.shape[2]):
        value = forest.points[place, axis]
        gap = max(boxes[at, 0, axis] - value, value - boxes[at, 1, axis], 0.0)
        total += gap * gap if forest.power == 2 else gap
    return total if boxes[at, 0, 0] < np.inf else np.nan


@helper
def _limit(forest: Forest, dist: float) -> float:
    return call_float(forest.limit, dist, forest.power, forest.slack) if forest.limit else np.inf


@helper
def nearest_remaining(forest: Forest, rows: Any, own: int, best: int, best_dist: float) -> tuple[int, float, int]:
    """Improve on `best`, which may be NONE; a tie goes to the lower of `rows`. Also give the work done."""
    points, stack, bounds, origin = forest.points, forest.stack, forest.bounds, forest.place[own]
    best_dist = min(best_dist, forest.radius)
    limit, work = _limit(forest, best_dist), 0
    stack[0], bounds[0], depth = forest.rivals[own], 0.0, 1
    while depth:
        depth -= 1
        if not bounds[depth] <= limit:
            continue
        node = forest.nodes[stack[depth]]
        if node.child:
            a, b = _to_box(forest, origin, node.child), _to_box(forest, origin, node.child + 1)
            second = a <= b
            stack[depth], stack[depth + 1] = node.child + second, node.child + 1 - second
            bounds[depth], bounds[depth + 1] = (b, a) if second else (a, b)
            depth += 2
            continue
        work += node.stop - node.first
        for place in range(node.first, node.stop):
            total = 0.0
            for axis in range(points.shape[1]):
                gap = abs(points[place, axis] - points[origin, axis])
                total += gap * gap if forest.power == 2 else gap
            if not (forest.remains[place] & (total <= limit)):
                continue
            item = forest.items[place]
            i, j = (rows[own], rows[item]) if own < forest.lefts else (rows[item], rows[own])
            if not meets(forest.conditions, i, j):
                continue
            dist = distance_of_usable(forest.scorer, i, j)
            is_better = dist < best_dist or (dist == best_dist and (best == NONE or rows[item] < rows[best]))
            if is_better and covers(forest.scorer, i, j) & RIGHT_COVERS:
                best, best_dist, limit = item, dist, _limit(forest, dist)
    return best, best_dist, work + 1
