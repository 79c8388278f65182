"""The strategy for norms on few columns: a k-d tree for each large group, and tiles for the others."""

from functools import partial
from typing import Any

import numpy as np

from proxsql.compiler.addresses import Record
from proxsql.compiler.simd.boxes import SIDE, SLOT_MASK, SPAN_HIGH, SPAN_LOW, Valuing, shortlist_kernel
from proxsql.search.blocks import block_tasks, search_blocks
from proxsql.search.box_tree import NONE, BoxTree, own_probe
from proxsql.search.collect import of_integers
from proxsql.search.one_row import OneRow, OneRowStrategy
from proxsql.search.panels import pack_kernel
from proxsql.search.spatial import Runs
from proxsql.search.strategy import Job, Plan, tasks_by_rows
from proxsql.search.tile_hits import for_searching
from proxsql.search.tiling import Points, Tiling, has_few_gaps
from proxsql.search.tree_walk import WALK, WIDEST, once_a_search, right_terms, walk_blocks, walk_rows

_FROM_ROWS, _FROM_LEFT_ROWS = 640, 512
_ROWS_IN_A_TASK = 2048
_ROUNDING = 1e-10  # between directions; far above what rounding does, and far below what a cosine can show


def _enough_rows(job: Job) -> int:
    """Each further column halves what a tree can rule out. On few rows, tiles lose more to their fixed costs."""
    width = job.comparison.width
    return max(_FROM_ROWS, min(2 ** (2 * width - 3), 2 ** (width + 7 - job.kept)))


class Tree(OneRowStrategy):
    name = "tree"

    @classmethod
    def applies(cls, job: Job) -> bool:
        return job.comparison.width <= WIDEST and len(job.right.rows) <= SLOT_MASK and Points.exist(job.comparison)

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
        self._scales = None if weights is None else weights ** (1 / exponent) * (weights > 0)
        self._from_rows = max(min(_enough_rows(job), int(job.right.sizes.max())) // 4, 1)
        self._planted = job.right.sizes >= self._from_rows
        runs = Runs.of(job.comparison.right.values, job.right, job.comparison.right.gaps, self._planted)
        if job.hint is not None and _only_reorders(job.hint, runs.slots.rows, runs.ranges, len(points)):
            runs.slots.rows[:] = job.hint
        elif self._points.map and self._points.map.is_unit:
            # Multiples of one row tie. In the order of their rows, the winners are met first.
            runs.sorted(points + np.linspace(0, _ROUNDING, len(points))[:, None], job.workers)
        else:
            runs.sorted(points, job.workers, self._scales)
        self.right, self._tree = runs.slots, BoxTree(points, runs)
        self._lowest_rows = self._tree.lowest(self.right.rows)

    def hint(self) -> np.ndarray:
        return self.right.rows

    def _records(self, job: Job) -> tuple[Tiling, Record, Record]:
        """The tiling, and the probe and the walk with which `walk_rows` searches for the job's left rows."""
        comparison, skipping = job.comparison, Points.skip_gaps(job.comparison)
        tiling = self._points.tiling(comparison, job.workers, skipping)
        weights, left = tiling.constants["weights"], tiling.left.values
        cover = (0.5 - 1e-9) * (comparison.needs_cover and not job.either_way)
        probe = self._tree.probe(
            Valuing(tiling.limit.exponent, weights is not None, skipping),
            shares=weights,
            weights=weights,
            unordered=job.k is None,
            own_cover=cover,
            their_cover=cover * (comparison.is_self and job.k is None),
        )
        walk = Record(
            WALK, left=left, pack=pack_kernel(left.dtype), shortlist=shortlist_kernel(), ranks=self._lowest_rows
        )
        return tiling, probe, walk

    def _sieves(self, search: Any) -> dict[int, np.ndarray]:
        if not search["conditions"]:
            return {}
        terms = right_terms(search, len(self.right.rows))
        keys = {SIDE: self._tree.common(terms["side"].copy())} if terms["side"].max() != NONE else {}
        if search["right_spans"]["lows"]:
            keys |= {SPAN_LOW: self._tree.lowest(terms["low"].copy()), SPAN_HIGH: self._tree.lowest(~terms["high"])}
        return keys

    def one_row(self, job: Job) -> OneRow:
        tiling, probe, walk = self._records(job)
        records, points = (own_probe(probe), walk), self._points
        point, longest = tiling.left.values[0], points.right.longest
        return OneRow(of_integers(walk_rows), records, tiling.limit, points.map, point, longest, self._from_rows)

    def search(self, job: Job) -> Plan:
        (tiling, probe, walk), left = self._records(job), self.right
        if job.left is not job.right:
            runs = Runs.of(job.comparison.left.values, job.left, job.comparison.left.gaps, self._planted)
            left = runs.sorted(tiling.left.values, job.workers, self._scales).slots  # nearby rows read the same leaves
        mirror, sieves = job.mirror_past_windows, once_a_search(self._sieves)
        if mirror:
            walk.update(ranks=self._tree.lowest(~np.arange(len(left.rows))))

        def run(search: Any, blocks: np.ndarray) -> None:
            own, groups = own_probe(probe, sieves(search)), left.starts.searchsorted(blocks[:, 0], "right") - 1
            walk_blocks(of_integers(walk_rows), int(search["address"]), own.address, walk.address, blocks, groups)

        worth_a_thread = max(_ROWS_IN_A_TASK**2 // len(self.right.rows), 256)
        a_thread = -(-len(left.rows) // job.workers.threads)
        even_share = a_thread // (a_thread // _ROWS_IN_A_TASK + 1) + 1
        step = max(even_share, min(worth_a_thread, _ROWS_IN_A_TASK))
        tasks = tasks_by_rows(run, left, self.right, step, mirror)
        if not self._planted.all():
            tiles = partial(search_blocks, for_searching(tiling.workspace(), job))
            tasks += block_tasks(job, tiles, tiled=True, groups=~self._planted)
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
