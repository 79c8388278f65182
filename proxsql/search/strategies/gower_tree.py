"""The strategy for Gower: a tree of boxes over labels, numbers, places and gaps, searched for 16 rows at a time.

Texts and sets do not shape the tree. The rows that it leaves are screened on them in SIMD lanes.
"""

from functools import partial
from typing import Any

import numpy as np

from proxsql.compiler.addresses import Record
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
from proxsql.search.box_tree import in_cache_lines
from proxsql.search.collect import of_integers
from proxsql.search.gower.boxes import Axes, Sorted, parts_of
from proxsql.search.gower.walk import TREE, walk
from proxsql.search.one_row import OneRow, OneRowStrategy
from proxsql.search.strategy import Job, Limit, Plan, tasks_by_rows
from proxsql.search.tree_walk import walk_blocks

_STRIPS_IN_A_TASK = 64
_SORTED_ASIDE_FROM = 1 << 20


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
        self._axes = Axes(job.comparison)
        found = self._sort(job, job.comparison.right, job.right)
        self.right, self._nodes, self._depth, self._boxes = found.slots, found.nodes, found.depth, found.boxes()
        self._columns = np.zeros((len(self._axes.scales), len(self.right.rows) + LANES))  # kernels read whole lanes
        self._columns[:, :-LANES] = found.points.T
        self._entries = {axis: table_entries(*each) for axis, each in _screened(job.comparison.right).items()}

    def _sort(self, job: Job, rows: Rows, slots: Slots) -> Sorted:
        sort = partial(Sorted.of, self._axes, rows, slots, job.workers.stop)
        return job.workers.aside(sort) if len(slots.rows) >= _SORTED_ASIDE_FROM else sort()

    def _tree(self, job: Job, left_points: np.ndarray, has_parts: bool) -> Record:
        comparison, asymmetric = job.comparison, job.comparison.measure is ASYMMETRIC
        lightest = np.sort(np.ones(comparison.width) if comparison.weights is None else comparison.weights)
        least = max(lightest[: comparison.min_compared or 1].sum(), np.finfo(float).smallest_subnormal)
        return Record(
            TREE,
            box=box_kernel(asymmetric),
            leaf=leaf_kernel(asymmetric),
            rows=parts_kernel(asymmetric) if has_parts else lane_kernel(asymmetric),
            nodes=self._nodes,
            node_count=len(self._nodes),
            boxes=self._boxes,
            left_points=left_points,
            weights=self._axes.weights,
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

    def _strip(self, parts: np.ndarray) -> Record:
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
            columns=self._columns,
            stride=self._columns.shape[1],
            varying=np.empty(width, np.int64),
            stack=np.empty(self._depth + 1, np.int64),
            parts=parts,
            part_count=len(parts),
        ).keeping(tables)

    def one_row(self, job: Job) -> OneRow:
        point = job.comparison.left.values[0]
        records = self._tree(job, point, False), self._strip(self._parts(job))
        return OneRow(of_integers(walk), records, Limit(), None, point, 0.0)

    def search(self, job: Job) -> Plan:
        if job.left is job.right:
            left, points = self.right, np.ascontiguousarray(self._columns[:, :-LANES].T)
        else:
            left, points, *_ = self._sort(job, job.comparison.left, job.left)
        parts = self._parts(job)
        tree = self._tree(job, points, bool(len(parts)))

        def kernel(search: Any, blocks: np.ndarray) -> None:
            strip, groups = self._strip(parts), left.starts.searchsorted(blocks[:, 0], "right") - 1
            walk_blocks(of_integers(walk), int(search["address"]), tree.address, strip.address, blocks, groups)

        strips = _STRIPS_IN_A_TASK // (8 if len(parts) else 1)
        return Plan(left, tasks_by_rows(kernel, left, self.right, LANES * strips, job.mirror and job.k is None))


def _screened(rows: Rows) -> dict[int, tuple[np.ndarray, np.ndarray]]:
    """The offsets, and the characters or members, of each text or set attribute."""
    return {
        axis: (part.offsets, part.values if part.keys is None else part.keys)
        for axis, _, part in parts_of(rows)
        if part.offsets is not None
    }
