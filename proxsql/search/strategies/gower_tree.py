"""The strategy for Gower: a tree of boxes over labels, numbers, places and gaps, searched for 16 rows at a time.

Texts and sets do not shape the tree. The rows that it leaves are screened on them in SIMD lanes.
"""

from functools import partial
from typing import Any

import numpy as np

from proxsql.compiler.addresses import Record, address_of, call_int, layout, lowest_bit, scratch, view
from proxsql.compiler.jit import helper, inline, loop
from proxsql.compiler.simd.gower_bounds import (
    EDGE,
    LANES,
    PART,
    STRIP,
    TABLE_ROWS,
    WORD,
    box_kernel,
    lane_kernel,
    leaf_kernel,
    parts_kernel,
)
from proxsql.maths.gower import ASYMMETRIC, GOWER
from proxsql.rows.base import Rows
from proxsql.rows.dense import DenseRows
from proxsql.rows.groups import Slots
from proxsql.rows.text import TextRows
from proxsql.search.collect import UNKNOWN, confirm, item, limit_of, stopped
from proxsql.search.gower_boxes import LEAF_ROWS, NODE, Axes, Sorted, parts_of
from proxsql.search.strategy import Job, Plan, Strategy, tasks_by_rows

_PAIRS_IN_A_TASK = 1 << 25
_SORTED_ASIDE_FROM = 1 << 20
_EDGE_BYTES, _BOUNDS = EDGE.itemsize, LEAF_ROWS * LANES
# `cover` is the share of a row's known weight that another must have, and `least` the weight that any pair needs.
_TREE = layout("box leaf rows nodes node_count boxes left_points weights depth", "cover least slack")


class GowerTree(Strategy):
    name = "gower_tree"

    @classmethod
    def applies(cls, job: Job) -> bool:
        return job.comparison.measure in (GOWER, ASYMMETRIC)

    @classmethod
    def pays(cls, job: Job) -> bool:
        comparison, rows = job.comparison, job.right.sizes.max()
        queries = rows if job.kept else job.left.sizes.max()
        if parts_of(comparison.right):
            return rows * queries >= 1 << 16 and queries >= 4
        # Each attribute nearly triples the rows that a tree needs. Labels differ by far more than numbers do, so
        # they are split first, and the two sorts hardly add up.
        labels = np.count_nonzero(comparison.coefficients == 1)
        fewer, more = sorted((labels, comparison.width - labels))
        return queries >= 512 and np.log2(rows) >= max(12, 1.55 * more + 0.45 * fewer)

    def __init__(self, job: Job) -> None:
        self._axes = Axes(job.comparison)
        self._sorted = self._sort(job, job.comparison.right, job.right)
        self.right, self._boxes = self._sorted.slots, self._sorted.boxes()
        self._columns = np.zeros((len(self._axes.scales), len(self.right.rows) + LANES))  # kernels read whole lanes
        self._columns[:, :-LANES] = self._sorted.points.T

    def _sort(self, job: Job, rows: Rows, slots: Slots) -> Sorted:
        sort = partial(Sorted.of, self._axes, rows, slots, job.workers.stop)
        return job.workers.aside(sort) if len(slots.rows) >= _SORTED_ASIDE_FROM else sort()

    def search(self, job: Job) -> Plan:
        comparison, axes, right = job.comparison, self._axes, self._sorted
        left = right if job.left is job.right else self._sort(job, comparison.left, job.left)
        parts, asymmetric = _screened_parts(job), comparison.measure is ASYMMETRIC
        lightest = np.sort(np.ones(comparison.width) if comparison.weights is None else comparison.weights)
        least = max(lightest[: comparison.min_compared or 1].sum(), np.finfo(float).smallest_subnormal)
        tree = Record(
            _TREE,
            box=box_kernel(asymmetric),
            leaf=leaf_kernel(asymmetric),
            rows=parts_kernel(asymmetric) if len(parts) else lane_kernel(asymmetric),
            nodes=right.nodes,
            node_count=len(right.nodes),
            boxes=self._boxes,
            left_points=left.points,
            weights=axes.weights,
            depth=right.depth,
            cover=0.5 * (1 - 1e-9) * (comparison.needs_cover and not job.either_way),
            least=least * (1 - 1e-9),
            slack=axes.rounding,
        )

        def kernel(search: Any, blocks: np.ndarray) -> None:
            values, weights = np.empty((2, len(axes.scales), LANES))
            own, tables = parts.copy(), np.zeros((len(parts), TABLE_ROWS, LANES), np.int64)
            own["table"] = [table.ctypes.data for table in tables]
            strip = Record(
                STRIP,
                width=len(values),
                scales=axes.scales,
                values=values,
                weights=weights,
                columns=self._columns,
                stride=self._columns.shape[1],
                varying=np.empty(len(values), np.int64),
                parts=own,
                part_count=len(own),
            )
            roots = right.slots.starts.searchsorted(blocks[:, 2], "right") - 1
            _search(search, blocks, roots, tree.value, strip.value, strip.address)

        strips = np.clip(_PAIRS_IN_A_TASK // (LANES * right.slots.sizes.max() * (1 + len(parts))), 8, 64)
        mirror = job.mirror and job.k is None
        return Plan(left.slots, tasks_by_rows(kernel, left.slots, self.right, LANES * int(strips), mirror))


def _screened_parts(job: Job) -> np.ndarray:
    """A `PART` for each text or set attribute, the heaviest first, since it ends the most pairs."""
    comparison, found = job.comparison, []
    for (axis, _, left), (_, _, right) in zip(parts_of(comparison.left), parts_of(comparison.right), strict=True):
        if not isinstance(right, DenseRows):
            is_text = isinstance(right, TextRows)
            left_items, items = (side.values if is_text else side.keys for side in (left, right))
            fields = {"left_offsets": left.offsets, "left_items": left_items, "offsets": right.offsets, "items": items}
            found.append(Record(PART, axis=axis, is_text=is_text, **fields).array)
    parts = np.concatenate([np.empty(0, PART), *found])
    return parts if comparison.weights is None else parts[np.argsort(-comparison.weights[parts["axis"]], kind="stable")]


@helper
def _mark_items(tree: Any, strip: Any, first: int, count: int, present: int) -> None:
    """Put the strip's texts and sets in the parts' tables, or take them out again."""
    for part in view(strip.parts, PART, strip.part_count):
        table = view(part.table, np.int64, TABLE_ROWS * LANES)
        for lane in range(count):
            number, start, length = item(tree.left_points, np.float64, (first + lane) * strip.width + part.axis), 0, 0
            if number == number:
                start = item(part.left_offsets, np.int64, int(number))
                length = item(part.left_offsets, np.int64, int(number) + 1) - start
            part.lengths[lane] = length
            for at in range(min(length, WORD) if part.is_text else length):
                cell = (item(part.left_items, np.int32, start + at) & TABLE_ROWS - 1) * LANES + lane
                table[cell] = (table[cell] | 1 << at * part.is_text) * present


@inline
def _read_limit(search: Any, tree: Any, strip: Any, first: int, lane: int) -> None:
    strip.limits[lane] = min(limit_of(search, first + lane), 1 + 1e-9) + tree.slack


@helper
def _load(search: Any, tree: Any, strip: Any, first: int, count: int) -> None:
    values, weights = (
        view(strip.values, np.float64, strip.width * LANES),
        view(strip.weights, np.float64, strip.width * LANES),
    )
    for lane in range(LANES):
        known = 0.0
        for axis in range(strip.width):
            value = item(tree.left_points, np.float64, (first + lane) * strip.width + axis) if lane < count else np.nan
            weight = item(tree.weights, np.float64, axis) if value == value else 0.0
            values[axis * LANES + lane], weights[axis * LANES + lane] = value if value == value else 0.0, weight
            known += weight
        strip.needs[lane] = max(tree.cover * known, tree.least)
        if lane < count:
            _read_limit(search, tree, strip, first, lane)


@inline
def _could_win_a_tie(search: Any, first: int, lanes: int, row: int) -> bool:
    """False if each of these lanes has all its neighbours at 0, in rows below this one."""
    while lanes and item(search.ceilings, np.int64, first + lowest_bit(lanes)) <= row:
        lanes &= lanes - 1
    return lanes != 0


@helper
def _confirm_best_first(search: Any, a: int, leaf: Any, near: int, bounds: int, step: int, slack: float) -> None:
    """The nearest slots tighten the limit, which spares most of the others a true distance."""
    near &= -1 if leaf.stop - leaf.first == LEAF_ROWS else (1 << leaf.stop - leaf.first) - 1
    while near:
        best, rest, limit = lowest_bit(near), near if search.k else 0, limit_of(search, a) + slack
        least = np.inf
        while rest:
            at, rest = lowest_bit(rest), rest & rest - 1
            bound = item(bounds, np.float64, at * step)
            near &= ~((bound > limit) << at)
            best, least = (at, bound) if bound < least else (best, least)
        if near >> best & 1 and (not search.mirror or leaf.first + best > a):
            confirm(search, a, leaf.first + best, UNKNOWN)
        near &= ~(1 << best)


@loop
def _search(search: Any, blocks: np.ndarray, roots: np.ndarray, tree: Any, strip: Any, address: int) -> None:
    nodes, values = view(tree.nodes, NODE, tree.node_count), view(strip.values, np.float64, strip.width * LANES)
    stack, found = np.empty(tree.depth + 1, np.int64), np.empty(LANES, np.int64)
    bounds = scratch(_BOUNDS)
    for block in range(len(blocks)):
        for first in range(blocks[block, 0], blocks[block, 1], LANES):
            count = min(LANES, blocks[block, 1] - first)
            _load(search, tree, strip, first, count)
            _mark_items(tree, strip, first, count, 1)
            stack[0], depth = roots[block], 1
            while depth and not stopped(search):
                depth -= 1
                node = nodes[stack[depth]]
                if search.mirror and node.stop <= first:
                    continue
                box = tree.boxes + stack[depth] * strip.width * _EDGE_BYTES
                lanes = call_int(tree.box, address, box)
                if not lanes or (search.k and not _could_win_a_tie(search, first, lanes, node.lowest_row)):
                    continue
                if node.lower:
                    upper_is_nearer = values[node.axis * LANES + lowest_bit(lanes)] >= node.pivot
                    stack[depth], stack[depth + 1] = node.lower + 1 - upper_is_nearer, node.lower + upper_is_nearer
                    depth += 2
                    continue
                call_int(tree.leaf, address, box)
                if strip.part_count:
                    call_int(tree.rows, address, node.first, node.stop, bounds, address_of(found))
                while lanes:
                    lane, lanes = lowest_bit(lanes), lanes & lanes - 1
                    if strip.part_count:
                        near, own, step = found[lane], bounds + 8 * lane, LANES
                    else:
                        near, own, step = call_int(tree.rows, address, lane, node.first, node.stop, bounds), bounds, 1
                    if near:
                        _confirm_best_first(search, first + lane, node, near, own, step, tree.slack)
                        _read_limit(search, tree, strip, first, lane)
            _mark_items(tree, strip, first, count, 0)
