"""The strategy for norms on few columns: k-d trees, searched for a strip of nearby rows at a time.

Rows that lack the same columns get a tree of their own, so that gaps leave its boxes tight.
"""

import threading
from functools import partial
from typing import Any

import numpy as np

from proxsql.compiler.addresses import Record, call_int
from proxsql.compiler.jit import loop
from proxsql.compiler.simd.tiles import STRIP, box_kernel
from proxsql.rows.base import Rows
from proxsql.rows.groups import Slots
from proxsql.search.blocks import block_tasks, search_blocks
from proxsql.search.collect import of_integers
from proxsql.search.kd_trees import KdTrees, walk
from proxsql.search.one_row import OneRow, OneRowStrategy
from proxsql.search.panels import with_buffers
from proxsql.search.spatial import sort_spatially
from proxsql.search.strategy import Job, Plan, tasks_by_rows
from proxsql.search.tile_hits import for_searching
from proxsql.search.tiling import Points, Tiling, has_few_gaps

_WIDEST = 16
_FROM_LEFT_ROWS = 512
_OWN_TREE_FROM_ROWS = 16  # rarer patterns of gaps share one
_ROWS_IN_A_TASK = 2048


def _enough_rows(job: Job) -> int:
    return max(1024, 2 ** (job.comparison.width + 6))  # each further column halves what a tree can rule out


class Tree(OneRowStrategy):
    name = "tree"

    @classmethod
    def applies(cls, job: Job) -> bool:
        return job.comparison.width <= _WIDEST and Points.exist(job.comparison)

    @classmethod
    def pays(cls, job: Job) -> bool:
        if len(job.right.rows) < _enough_rows(job):
            return False
        large = (job.right.sizes >= _enough_rows(job)) & (job.left.sizes >= (1 if job.kept else _FROM_LEFT_ROWS))
        return bool(large.any()) and (Points.skip_gaps(job.comparison) or has_few_gaps(job.comparison))

    def __init__(self, job: Job) -> None:
        self._points = job.once(Points, lambda: Points(job.comparison, job.workers))
        points, weights = self._points.right.values, None if self._points.map else job.comparison.weights
        exponent = job.comparison.measure.norm.p or job.comparison.p  # type: ignore[union-attr]
        self._scales = np.ones(points.shape[1]) if weights is None else weights ** (1 / exponent) * (weights > 0)
        self._from_rows = max(min(_enough_rows(job), int(job.right.sizes.max())) // 4, 1)
        self._planted = job.right.sizes >= self._from_rows
        rows, ranges = self._by_gaps(job.comparison.right, job.right)
        if job.hint is not None and _only_reorders(job.hint, rows, ranges, len(points)):
            rows = np.array(job.hint, np.int64)
        else:
            sort_spatially(points, rows, self._scales, job.workers, ranges)
        self.right = Slots(rows, job.right.starts)
        packing = Tiling(0, self._points.right, self._points.right).workspace()
        self._trees = KdTrees(packing, rows, ranges, ranges[:, 0].searchsorted(job.right.starts))

    def hint(self) -> np.ndarray:
        return self.right.rows

    def _by_gaps(self, side: Rows, slots: Slots) -> tuple[np.ndarray, np.ndarray]:
        """The rows by group and then by pattern of gaps, and the range of each such run in the planted groups."""
        rows, edges = slots.rows.copy(), slots.starts
        if side.gaps:
            patterns = np.isnan(side.values)[rows] @ (1 << np.arange(side.width)) | slots.groups << (_WIDEST + 1)
            _, which, counts = np.unique(patterns, return_inverse=True, return_counts=True)
            patterns[counts[which] < _OWN_TREE_FROM_ROWS] |= (2 << _WIDEST) - 1
            order = np.argsort(patterns, kind="stable")
            rows, edges = rows[order], np.flatnonzero(np.diff(patterns[order], prepend=-1, append=-1))
        ranges = np.column_stack([edges[:-1], edges[1:]])
        ranges = ranges[ranges[:, 0] < ranges[:, 1]]
        return rows, ranges[self._planted[slots.starts.searchsorted(ranges[:, 0], "right") - 1]]

    def _walker(self, job: Job) -> tuple[Tiling, Record, Record]:
        """The tiling, the workspace and the trees with which `walk` searches for the job's left rows."""
        comparison, skipping = job.comparison, Points.skip_gaps(job.comparison)
        tiling, trees = self._points.tiling(comparison, job.workers, skipping), self._trees.record.copy()
        trees.update(
            box_kernel=box_kernel(tiling.limit.exponent, tiling.constants["weights"] is not None, skipping),
            least_share=0.5 - 1e-9 if comparison.needs_cover and not job.either_way else 0.0,
            # Rows far apart share no leaves, so sparse queries go in smaller strips.
            together=min(max(2 * STRIP * len(job.left.rows) // len(job.right.rows), 1), STRIP),
        )
        return tiling, for_searching(tiling.workspace(), job), trees

    def one_row(self, job: Job) -> OneRow:
        tiling, workspace, trees = self._walker(job)
        records, longest = (with_buffers(workspace), trees), self._points.right.longest
        return OneRow(
            of_integers(walk), records, tiling.limit, self._points.map, tiling.left.values[0], longest, self._from_rows
        )

    def search(self, job: Job) -> Plan:
        tiling, workspace, trees = self._walker(job)
        left = self.right
        if job.left is not job.right:
            rows, ranges = self._by_gaps(job.comparison.left, job.left)
            sort_spatially(tiling.left.values, rows, self._scales, job.workers, ranges)
            left = Slots(rows, job.left.starts)
        mirror, bounding = job.mirror and job.k is None and not job.has_windows, threading.Lock()

        def run(search: Any, blocks: np.ndarray) -> None:
            with bounding:
                if search["right_spans"]["lows"] and not trees.value["span_lows"]:
                    lows, highs = search["right_spans"].item()
                    trees.update(span_lows=self._trees.extremes(lows, 1), span_highs=self._trees.extremes(highs, -1))
            own, groups = with_buffers(workspace), left.starts.searchsorted(blocks[:, 0], "right") - 1
            _walk_blocks(of_integers(walk), int(search["address"]), own.address, trees.address, blocks, groups)

        step = min(_ROWS_IN_A_TASK, max(-(-len(left.rows) // (job.workers.threads * STRIP)) * STRIP, 256))
        tasks = tasks_by_rows(run, left, self.right, step, mirror)
        if not self._planted.all():
            tasks += block_tasks(job, partial(search_blocks, workspace), tiled=True, groups=~self._planted)
        return Plan(left, tasks, tiling.limit)


def _only_reorders(hint: np.ndarray, rows: np.ndarray, ranges: np.ndarray, count: int) -> bool:
    """Whether the hint is the same rows, moved only within the ranges."""
    if hint.shape != rows.shape or hint.dtype.kind not in "iu" or hint.min() < 0 or hint.max() >= count:
        return False
    labels = np.arange(len(rows))  # outside the ranges, each slot is a label of its own
    for start, stop in ranges.tolist():
        labels[start:stop] = start
    expected, found = np.full((2, count), -1)
    expected[rows], found[hint] = labels, labels
    return np.array_equal(expected, found)


@loop
def _walk_blocks(kernel: int, search: int, workspace: int, trees: int, blocks: np.ndarray, groups: np.ndarray) -> None:
    for at in range(len(blocks)):
        call_int(kernel, search, workspace, trees, blocks[at, 0], blocks[at, 1], groups[at])
