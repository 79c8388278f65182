"""The nearest of the rows that remain, while rows are taken away: trees whose boxes shrink around what is left.

A measure that no boxes bound gets ones that rule out nothing, so its trees only skip the rows that are gone.
"""

from typing import Any, NamedTuple

import numpy as np

from proxsql.compiler.addresses import Record, call_float, call_int, layout, view
from proxsql.compiler.jit import helper, loop
from proxsql.compiler.simd.boxes import PROBE, Valuing
from proxsql.compiler.simd.tiles import limit_kernel
from proxsql.maths.gower import ASYMMETRIC, GOWER
from proxsql.maths.registry import lookup
from proxsql.rows.base import RIGHT_COVERS
from proxsql.rows.comparison import Comparison, covers, distance_of_usable
from proxsql.rows.conditions import meets
from proxsql.rows.groups import Groups, Slots
from proxsql.runtime.workers import Workers
from proxsql.search.box_tree import NONE, BoxTree, mark, next_leaf, own_probe, point_at, start_walk
from proxsql.search.collect import item
from proxsql.search.gower.boxes import Axes
from proxsql.search.points import norm_exponent
from proxsql.search.spatial import Runs
from proxsql.search.strategy import Limit
from proxsql.search.tiling import Points

_MOST_AXES = 64
_WORK_IN_A_DISTANCE = 4  # a unit takes about 4 ns

# A tree for each group of each table. Items are numbered through the left table's, then the right one's.
_FOREST = layout(
    "probe lefts scorer conditions stop "
    "limit "  # the function that takes a distance to a bound on the tree's values, or 0
    "items cells rivals",  # by slot; by item: its cell, and the other table's tree for its group
    "radius slack cover",
)


class _Space(NamedTuple):
    """The items' points, and how their values bound distances."""

    points: np.ndarray
    valuing: Valuing
    weights: np.ndarray | None = None
    limit: Limit = Limit()


def _is_norm(comparison: Comparison) -> bool:
    in_range = 1e-100 < comparison.magnitudes[0] <= comparison.magnitudes[1] < 1e100
    return in_range and Points.exist(comparison) and (not comparison.gaps or Points.skip_gaps(comparison))


def has_few_axes(comparison: Comparison) -> bool:
    """Whether a tree alone is about as quick as lists of neighbours."""
    return _is_norm(comparison) and comparison.width <= 4


def _by_gower(comparison: Comparison, rows: list[np.ndarray]) -> _Space:
    axes = Axes(comparison)
    points = np.concatenate([axes.points(comparison.left, rows[0]), axes.points(comparison.right, rows[1])])
    points = (points - np.nan_to_num(np.fmin.reduce(points))) * axes.scales
    slack = axes.rounding + 1e-12 + 2.0**-48 * np.fmax.reduce(points, axis=None, initial=0)
    limit = Limit(limit_kernel(lookup("manhattan"), 1), 1.0, slack)
    return _Space(points, Valuing(1, True, comparison.gaps, capped=True), axes.weights / axes.weights.sum(), limit)


def _by_norm(comparison: Comparison, rows: list[np.ndarray], workers: Workers) -> _Space:
    tiling = Points(comparison, workers).tiling(comparison, workers, comparison.gaps)
    points = np.concatenate([tiling.left.values[rows[0]], tiling.right.values[rows[1]]], dtype=np.float64)
    weights, limit = tiling.constants["weights"], tiling.limit
    if norm_exponent(comparison) != 2 or comparison.gaps:
        return _Space(points, Valuing(limit.exponent, weights is not None, comparison.gaps), weights, limit)
    points -= points[0]
    if weights is not None:
        points *= np.sqrt(weights)
    limit = limit._replace(slack=limit.slack + 2.0**-48 * points.shape[1] ** 2 * abs(points).max())
    shift = points[: len(rows[0])].mean(axis=0) - points[len(rows[0]) :].mean(axis=0)
    if shift.any():  # boxes are tight across the gap between the tables only if it lies along an axis
        mirror = shift / abs(shift).max()
        mirror[0] += np.copysign(np.linalg.norm(mirror), mirror[0])
        points -= np.outer(np.einsum("ij,j->i", points, mirror), 2 * mirror / (mirror @ mirror))
    return _Space(np.ascontiguousarray(points[:, :_MOST_AXES]), Valuing(2), None, limit)


def _scales(space: _Space, lefts: int) -> np.ndarray:
    """How much a step along each axis changes the value of a typical pair."""
    own, other = (side[np.linspace(0, len(side) - 1, 256).astype(int)] for side in np.split(space.points, [lefts]))
    gaps, weights = np.nan_to_num(abs(own - other)).mean(axis=0), 1.0 if space.weights is None else space.weights
    return weights * (gaps if space.valuing.p > 1 else np.ones(len(gaps)))


def plant(comparison: Comparison, groups: Groups, rows: list[np.ndarray], radius: float, workers: Workers) -> Record:
    """Over these left and right rows. The caller keeps `comparison` and `groups` alive."""
    count, lefts = groups.count, len(rows[0])
    trees = np.concatenate([groups.left[rows[0]], groups.right[rows[1]] + count])
    if comparison.measure in (GOWER, ASYMMETRIC) and comparison.magnitudes[1] < 1e100:
        space = _by_gower(comparison, rows)
    elif _is_norm(comparison):
        space = _by_norm(comparison, rows, workers)
    else:
        space = _Space(np.zeros((len(trees), 1)), Valuing(2))
    runs = Runs.of(space.points, Slots.of(trees, 2 * count), space.valuing.skipping)
    tree, cells = BoxTree(space.points, runs.sorted(space.points, workers, _scales(space, lefts))), np.empty_like(trees)
    cells[tree.rows] = tree.cells()
    probe = own_probe(tree.probe(space.valuing, space.weights, weights=space.weights))
    return Record(
        _FOREST,
        probe=probe.address,
        lefts=lefts,
        scorer=comparison.scorer.address,
        conditions=groups.conditions and groups.conditions.record.address,
        stop=workers.stop,
        limit=space.limit.kernel,
        items=tree.rows,
        cells=cells,
        rivals=(trees + count) % (2 * count),
        radius=float(radius),
        slack=float(space.limit.slack),
        cover=(0.5 - 1e-9) * comparison.needs_cover,
    ).keeping(probe)


@helper
def mark_item(forest: Any, own: int, remains: bool) -> None:
    mark(view(forest.probe, PROBE, 1)[0], item(forest.cells, np.int64, own), remains)


@loop
def mark_all(forest: Any, remains: np.ndarray) -> None:
    """For the first items."""
    for own in range(len(remains)):
        mark_item(forest, own, remains[own])


@helper
def _bound(forest: Any, probe: Any, dist: float) -> float:
    return call_float(forest.limit, dist, probe.exponent, forest.slack) if forest.limit else np.inf


@helper
def nearest_remaining(forest: Any, rows: Any, own: int, best: int, best_dist: float) -> tuple[int, float, int]:
    """Improve on `best`, which may be NONE; a tie goes to the lower of `rows`. Also give the work done."""
    probe, is_left, best_dist = view(forest.probe, PROBE, 1)[0], own < forest.lefts, min(best_dist, forest.radius)
    probe.point, probe.visits, work = point_at(probe, item(forest.cells, np.int64, own)), 0, 1
    probe.own_cover, probe.their_cover = forest.cover * is_left, forest.cover * (not is_left)
    start_walk(probe, item(forest.rivals, np.int64, own), _bound(forest, probe, best_dist))
    while next_leaf(probe):
        while probe.hits:
            lane = call_int(probe.nearest_lane, probe.values, probe.hits, probe.bound)
            if lane == NONE:
                break
            probe.hits &= ~(1 << lane)
            other, work = item(forest.items, np.int64, probe.first + lane), work + _WORK_IN_A_DISTANCE
            i, j = (rows[own], rows[other]) if is_left else (rows[other], rows[own])
            if not meets(forest.conditions, i, j):
                continue
            dist = distance_of_usable(forest.scorer, i, j)
            is_better = dist < best_dist or (dist == best_dist and (best == NONE or rows[other] < rows[best]))
            if is_better and covers(forest.scorer, i, j) & RIGHT_COVERS:
                best, best_dist, probe.bound = other, dist, _bound(forest, probe, dist)
    return best, best_dist, work + probe.visits * (probe.width + 8) // 4
