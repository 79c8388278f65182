"""The nearest of the rows that remain, while rows are taken away: trees whose boxes shrink around what is left.

A measure that no boxes bound gets ones that rule out nothing, so its trees only skip the rows that are gone.
"""

from typing import Any, NamedTuple

import numpy as np

from proxsql.compiler.addresses import Record, call_float, call_int, layout, view
from proxsql.compiler.jit import helper, loop
from proxsql.compiler.simd.boxes import PROBE, Valuing
from proxsql.compiler.simd.tiles import limit_kernel
from proxsql.maths.gower import ABSENT, ASYMMETRIC, GOWER
from proxsql.maths.registry import lookup
from proxsql.rows.base import RIGHT_COVERS
from proxsql.rows.comparison import Comparison, covers, distance_of_usable
from proxsql.rows.conditions import meets
from proxsql.rows.groups import Groups, Slots
from proxsql.runtime.workers import Workers
from proxsql.search.box_tree import NONE, WORTH_A_TREE, BoxTree, mark, next_leaf, own_probe, point_at, start_walk
from proxsql.search.collect import item
from proxsql.search.gower.boxes import Axes
from proxsql.search.spatial import Runs
from proxsql.search.strategy import Limit
from proxsql.search.tiling import Points

_MOST_AXES, _ONLY_TREES_UP_TO = 64, 8
_LARGEST = 1e100
_SAMPLE = 1024
_APART = 0.95  # of the pairs differ in one direction along an axis on which the tables lie apart
_WORK_IN_A_DISTANCE = 4  # a unit takes about 4 ns

# A tree for each group of each table. Items are numbered through the left table's, then the right one's.
_FOREST = layout(
    "probe lefts scorer conditions stop "
    "limit "  # the function that takes a distance to a bound on the tree's values, or 0
    "items cells rivals",  # by slot; by item: its cell, and the other table's tree for its group
    "radius slack cover",
)


class _Placed(NamedTuple):
    """The items' points, and how their values bound distances."""

    points: np.ndarray
    valuing: Valuing
    weights: np.ndarray | None = None
    limit: Limit = Limit()


def _is_norm(comparison: Comparison) -> bool:
    in_range = 1 / _LARGEST < comparison.magnitudes[0] <= comparison.magnitudes[1] < _LARGEST
    return in_range and Points.exist(comparison) and (not comparison.gaps or Points.skip_gaps(comparison))


def _plants_all(groups: Groups, items: int) -> bool:
    """If not, the tiny groups are left to the lists."""
    return items >= WORTH_A_TREE * groups.count


def trees_suffice(comparison: Comparison, groups: Groups, items: int) -> bool:
    """Whether a tree alone is about as quick as lists of neighbours."""
    is_plain = groups.conditions is None and _plants_all(groups, items)
    return is_plain and _is_norm(comparison) and comparison.width <= _ONLY_TREES_UP_TO


def _by_gower(comparison: Comparison, rows: list[np.ndarray]) -> _Placed | None:
    axes = Axes(comparison)
    points = np.concatenate([axes.points(comparison.left, rows[0]), axes.points(comparison.right, rows[1])])
    is_absent = points == ABSENT
    points[is_absent] = np.nan
    if max(np.fmax.reduce(abs(points), axis=None, initial=0), axes.scales.max()) > _LARGEST:
        return None
    points = np.where(is_absent, -1.0, (points - np.nan_to_num(np.fmin.reduce(points))) * axes.scales)
    limit = Limit(limit_kernel(lookup("manhattan"), 1), 1.0, axes.rounding + 1e-12)
    placed = _Placed(points, Valuing(1, True, comparison.gaps, capped=True), axes.weights / axes.weights.sum(), limit)
    return _with_slack(placed)


def _by_norm(comparison: Comparison, rows: list[np.ndarray], workers: Workers) -> _Placed:
    tiling = Points(comparison, workers).tiling(comparison, workers, comparison.gaps)
    points = np.concatenate([tiling.left.values[rows[0]], tiling.right.values[rows[1]]], dtype=np.float64)
    weights, limit = tiling.constants["weights"], tiling.limit
    if limit.exponent not in (1, 2) or comparison.gaps:
        return _Placed(points, Valuing(limit.exponent, weights is not None, comparison.gaps), weights, limit)
    points -= points[0]
    if weights is not None:
        points *= weights ** (1 / limit.exponent)
    return _with_slack(_Placed(points, Valuing(limit.exponent), None, limit))


def _with_slack(placed: _Placed) -> _Placed:
    """For the rounding of points that are shifted, scaled or mixed."""
    rounding = 2.0**-48 * placed.points.shape[1] ** 2 * np.fmax.reduce(abs(placed.points), axis=None, initial=0)
    return placed._replace(limit=placed.limit._replace(slack=placed.limit.slack + rounding))


def _facing(placed: _Placed, lefts: int) -> _Placed:
    """With the gap between the tables along the first axis, since only then are boxes tight across it."""
    points, valuing = placed.points, placed.valuing
    if valuing.skipping or valuing.p not in (1, 2):
        return placed
    own, other = _samples(points, lefts)
    shift = own.mean(axis=0) - other.mean(axis=0)
    if valuing.p == 2 and shift.any():
        mirror = shift / abs(shift).max()
        mirror[0] += np.copysign(np.linalg.norm(mirror), mirror[0])
        points = points - np.outer(np.einsum("ij,j->i", points, mirror), 2 * mirror / (mirror @ mirror))
    elif valuing.p == 1:  # differences of one sign add up to the difference of their sums
        is_apart = ((own - other) * shift > 0).mean(axis=0) >= _APART
        if valuing.capped:
            is_apart &= np.ptp(points, axis=0) <= 1 + 1e-12
        weights = np.ones(len(shift)) if placed.weights is None else placed.weights
        if (total := weights[is_apart].sum()) > 0:
            factors = np.sign(shift) * weights * is_apart / (total if valuing.weighted else 1)
            points = np.column_stack([np.einsum("ij,j->i", points, factors), points[:, ~is_apart]])
            placed = placed._replace(weights=np.append(total, weights[~is_apart]) if valuing.weighted else None)
    return placed._replace(points=np.ascontiguousarray(points[:, :_MOST_AXES]))


def _samples(points: np.ndarray, lefts: int) -> list[np.ndarray]:
    """Of each table."""
    return [side[np.random.default_rng(0).integers(len(side), size=_SAMPLE)] for side in np.split(points, [lefts])]


def _scales(placed: _Placed, lefts: int) -> np.ndarray:
    """How much a step along each axis changes the value of a typical pair."""
    gaps = np.nan_to_num(abs(np.subtract(*_samples(placed.points, lefts)))).mean(axis=0)
    weights = np.ones(len(gaps)) if placed.weights is None else placed.weights[: len(gaps)]
    return weights * gaps if placed.valuing.p > 1 else weights


def plant(comparison: Comparison, groups: Groups, rows: list[np.ndarray], radius: float, workers: Workers) -> Record:
    """Over these left and right rows."""
    count, lefts = groups.count, len(rows[0])
    trees = np.concatenate([groups.left[rows[0]], groups.right[rows[1]] + count])
    placed = _by_norm(comparison, rows, workers) if _is_norm(comparison) else None
    if comparison.measure in (GOWER, ASYMMETRIC):
        placed = _by_gower(comparison, rows)
    placed = _facing(placed, lefts) if placed else _Placed(np.zeros((len(trees), 1)), Valuing(2))
    planted = np.tile(np.bincount(trees % count, minlength=count) >= WORTH_A_TREE, 2) | _plants_all(groups, len(trees))
    runs = Runs.of(placed.points, Slots.of(trees, 2 * count), placed.valuing.skipping, planted)
    tree = BoxTree(placed.points, runs.sorted(placed.points, workers, _scales(placed, lefts)))
    cells = np.empty_like(trees)
    cells[tree.rows] = tree.cells()
    probe = own_probe(tree.probe(placed.valuing, placed.weights, weights=placed.weights))
    return Record(
        _FOREST,
        probe=probe,
        lefts=lefts,
        scorer=comparison.scorer,
        conditions=groups.conditions and groups.conditions.record,
        stop=workers.stop,
        limit=placed.limit.kernel,
        items=tree.rows,
        cells=cells,
        rivals=(trees + count) % (2 * count),
        radius=float(radius),
        slack=float(placed.limit.slack),
        cover=(0.5 - 1e-9) * comparison.needs_cover,
    )


@helper
def is_planted(forest: Any, own: int) -> bool:
    return item(forest.cells, np.int64, own) != NONE


@helper
def mark_item(forest: Any, own: int, remains: bool) -> None:
    if is_planted(forest, own):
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
