"""The strategy for Gower: a tree of boxes over labels, numbers, places and gaps, searched for 16 rows at a time.

Texts and sets do not shape the tree. The rows that it leaves are screened on them in SIMD lanes.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from proxsql.compiler.addresses import Record, in_cache_lines
from proxsql.compiler.simd.gower_bounds import (
    LANES,
    PART,
    STRIP,
    TABLE_ROWS,
    box_kernel,
    lane_kernel,
    leaf_kernel,
    parts_kernel,
    table_entries,
)
from proxsql.maths.gower import ASYMMETRIC, GOWER
from proxsql.rows.base import Rows
from proxsql.rows.groups import Slots
from proxsql.rows.text import TextRows
from proxsql.search.collect import of_integers
from proxsql.search.gower.boxes import Axes, Sorted, parts_of
from proxsql.search.gower.pair_classes import PairClass, pair_classes
from proxsql.search.gower.walk import TREE, sum_up_terms, walk
from proxsql.search.one_row import OneRow, OneRowStrategy
from proxsql.search.strategy import Job, Limit, Plan, Task, tasks_by_rows
from proxsql.search.tree_walk import once_a_search, right_terms, walk_blocks

_STRIPS_IN_A_TASK = 64
_SORTED_ASIDE_FROM = 1 << 20


class _Tree(NamedTuple):
    """The right slots of one class of pairs."""

    pairs: PairClass
    places: Slots  # the slots' numbers, in the tree's order
    labels: np.ndarray  # the unequal ones
    columns: np.ndarray
    nodes: np.ndarray
    boxes: np.ndarray
    depth: int

    def as_left(self) -> tuple[Slots, np.ndarray]:
        """The places and points of a self-join's left side."""
        return self.places, self.pairs.flatten(self.columns[:, :-LANES].T.copy(), is_left=True)


class GowerTree(OneRowStrategy):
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
        self._axes, side = Axes(job.comparison), job.comparison.right
        *others, last = pair_classes(side.values, job.right, self._axes.labels)
        widest = self._plant(job, job.right, last)  # it has every slot, and sets their order
        self.right = Slots(job.right.rows[widest.places.rows], job.right.starts)
        self._trees = [
            *(self._plant(job, self.right, each) for each in others),
            widest._replace(places=_in_order(self.right)),
        ]
        self._undivided = None if others else self._trees[0]
        self._entries = {axis: table_entries(*each) for axis, each in _screened(side).items()}

    def _sort(self, job: Job, slots: Slots, pairs: PairClass, *, is_left: bool) -> Sorted:
        side = job.comparison.left if is_left else job.comparison.right
        sort = partial(Sorted.of, self._axes, side, slots, pairs, is_left, job.workers.stop)
        return job.workers.aside(sort) if len(slots.rows) >= _SORTED_ASIDE_FROM else sort()

    def _plant(self, job: Job, slots: Slots, pairs: PairClass) -> _Tree:
        found = self._sort(job, slots, pairs, is_left=False)
        columns = np.zeros((len(self._axes.scales), len(found.rows) + LANES))  # kernels read whole lanes
        columns[:, :-LANES] = found.points.T
        labels = _labels(job.comparison.right, found.rows, pairs)
        return _Tree(pairs, found.places, labels, columns, found.nodes, found.boxes(), found.depth)

    def _record(self, job: Job, tree: _Tree, has_parts: bool) -> Record:
        """All but its left fields."""
        comparison, asymmetric = job.comparison, job.comparison.measure is ASYMMETRIC
        lightest = np.sort(np.ones(comparison.width) if comparison.weights is None else comparison.weights)
        least = max(lightest[: comparison.min_compared or 1].sum(), np.finfo(float).smallest_subnormal)
        return Record(
            TREE,
            box=box_kernel(asymmetric),
            leaf=leaf_kernel(asymmetric),
            rows=parts_kernel(asymmetric) if has_parts else lane_kernel(asymmetric),
            nodes=tree.nodes,
            node_count=len(tree.nodes),
            boxes=tree.boxes,
            weights=self._axes.weights,
            right_slots=tree.places.rows,
            right_labels=tree.labels,
            label_count=len(tree.pairs.unequal),
            cover=0.5 * (1 - 1e-9) * (comparison.needs_cover and not job.either_way),
            least=least * (1 - 1e-9),
            slack=self._axes.rounding,
        )

    def _parts(self, job: Job) -> np.ndarray:
        """A `PART` for each text or set attribute, the heaviest first, since it ends the most pairs."""
        left, found = _screened(job.comparison.left), [np.empty(0, PART)]
        texts = [axis for axis, _, part in parts_of(job.comparison.right) if isinstance(part, TextRows)]
        for axis in sorted(left, key=lambda axis: -self._axes.weights[axis]):
            (left_offsets, left_items), (entries, offsets) = left[axis], self._entries[axis]
            arrays = {"left_offsets": left_offsets, "left_items": left_items, "offsets": offsets, "entries": entries}
            found.append(Record(PART, axis=axis, is_text=axis in texts, **arrays).array)
        return np.concatenate(found)

    def _strip(self, tree: _Tree, parts: np.ndarray) -> Record:
        """One thread's memory."""
        width, parts = len(self._axes.scales), parts.copy()
        tables = [in_cache_lines(LANES * (TABLE_ROWS + 1)) for _ in parts]
        parts["table"] = [table.ctypes.data for table in tables]
        return Record(
            STRIP,
            width=width,
            scales=self._axes.scales,
            values=in_cache_lines(LANES * width),
            weights=in_cache_lines(LANES * width),
            columns=tree.columns,
            stride=tree.columns.shape[1],
            varying=np.empty(width, np.int64),
            stack=np.empty(tree.depth + 1, np.int64),
            parts=parts,
            part_count=len(parts),
        ).keeping(tables)

    def one_row(self, job: Job) -> OneRow:
        tree = self._undivided = self._undivided or self._plant(job, self.right, PairClass())
        record, point = self._record(job, tree, False), job.comparison.left.values[0]
        record.update(left_points=point, left_slots=np.zeros(1, np.int64))
        return OneRow(of_integers(walk), (record, self._strip(tree, self._parts(job))), Limit(), None, point, 0.0)

    def search(self, job: Job) -> Plan:
        parts = self._parts(job)
        if job.left is job.right:
            left, sides = self.right, [tree.as_left() for tree in self._trees]
        else:
            widest = self._sort(job, job.left, self._trees[-1].pairs, is_left=True)
            left = Slots(widest.rows, job.left.starts)
            found = [self._sort(job, left, tree.pairs, is_left=True) for tree in self._trees[:-1]]
            sides = [*((each.places, each.points) for each in found), (_in_order(left), widest.points)]

        def tasks(tree: _Tree, places: Slots, points: np.ndarray) -> list[Task]:
            record = self._record(job, tree, bool(len(parts)))
            labels = _labels(job.comparison.left, left.rows[places.rows], tree.pairs)
            record.update(left_points=points, left_slots=places.rows, left_labels=labels)

            @once_a_search
            def with_terms(search: Any) -> Record:
                if search["conditions"]:
                    by_place = right_terms(search, len(self.right.rows))[tree.places.rows]
                    sum_up_terms(tree.nodes, by_place, by_node := np.zeros(len(tree.nodes), by_place.dtype))
                    record.update(terms=by_place, node_terms=by_node)
                return record

            def kernel(search: Any, blocks: np.ndarray) -> None:
                strip, groups = self._strip(tree, parts), places.starts.searchsorted(blocks[:, 0], "right") - 1
                address = with_terms(search).address
                walk_blocks(of_integers(walk), int(search["address"]), address, strip.address, blocks, groups)

            strips = _STRIPS_IN_A_TASK // (8 if len(parts) else 1)
            return tasks_by_rows(kernel, places, tree.places, LANES * strips, job.mirror_past_windows)

        first, *later = (tasks(tree, *side) for tree, side in zip(self._trees, sides, strict=True))
        return Plan(left, first, later=later)


def _in_order(slots: Slots) -> Slots:
    return Slots(np.arange(len(slots.rows)), slots.starts)


def _labels(side: Rows, rows: np.ndarray, pairs: PairClass) -> np.ndarray:
    return np.ascontiguousarray(side.values[rows[:, None], np.array(pairs.unequal, np.int64)], np.float64)


def _screened(rows: Rows) -> dict[int, tuple[np.ndarray, np.ndarray]]:
    """The offsets, and the characters or members, of each text or set attribute."""
    return {
        axis: (part.offsets, part.values if part.keys is None else part.keys)
        for axis, _, part in parts_of(rows)
        if part.offsets is not None
    }
