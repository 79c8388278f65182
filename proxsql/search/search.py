"""Exact neighbour searches. A strategy is chosen from the measure and the data's shape, and only proposes pairs."""

import math
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from proxsql.compiler.addresses import Record
from proxsql.compiler.simd.selection import promising_kernel, tighten_kernel
from proxsql.compiler.simd.tiles import PANEL, STRIP, box_kernel
from proxsql.rows.comparison import Comparison, Form
from proxsql.rows.groups import Groups, Slots
from proxsql.runtime.memory import require_memory
from proxsql.runtime.workers import Workers
from proxsql.search import collect
from proxsql.search.blocks import search_blocks
from proxsql.search.collect import ENTRY, NO_ROW, PAIR, SEARCH
from proxsql.search.duplicates import find_copies
from proxsql.search.inverted import Index, has_index
from proxsql.search.panels import CHUNK
from proxsql.search.screens import Screen, join_screen, norm_power, points_screen
from proxsql.search.tree import Tree, sort_spatially

_SCREEN_FROM_PAIRS = 4096
_SCREEN_FROM_ROWS = 8  # with fewer rows on one side, preparing a screen costs more than it saves
_TREE_FROM_ROWS = 512
_BLOCK = 2048
_FIRST_CAPACITY = 1 << 16
_BYTES_A_NEIGHBOUR = 64  # in the heaps, the result and its ids


class Nearest(NamedTuple):
    """Neighbours by left row, then rank. A row with none has one entry, with NaN and `NO_NEIGHBOUR`."""

    left: np.ndarray
    right: np.ndarray
    dist: np.ndarray
    rank: np.ndarray
    starts: np.ndarray  # where each left row's entries start, and the total


class _Task(NamedTuple):
    run: Callable[[Any], None]
    mirror: bool
    writes: tuple[int, ...] = ()  # first slots of the blocks of heaps that other tasks also write to


class _Search:
    """One search: the order of its rows, its screen and its tasks."""

    def __init__(self, comparison: Comparison, groups: Groups, k: int | None, radius: float, workers: Workers) -> None:
        self.comparison, self.workers, self.k = comparison, workers, k
        groups = groups.only(comparison.left.usable, comparison.right.usable)
        self.self_join = comparison.is_self
        shared, count = groups.left is groups.right, groups.count
        self.right = Slots.of(groups.right, count)
        if not shared:
            groups = groups.only(np.append(self.right.sizes, 0)[groups.left] > 0, comparison.right.usable)
        self.left = self.right if shared else Slots.of(groups.left, count)
        if k is not None and min(self.left.sizes.max(initial=0), self.right.sizes.max(initial=0)) > CHUNK:
            self._drop_spare_copies(k)
        self.mirror = self.left is self.right and comparison.measure.symmetric

        areas = self.left.sizes * self.right.sizes
        narrow = min(len(self.left.rows), len(self.right.rows)) < _SCREEN_FROM_ROWS
        self.index, self.trees = None, {}
        if areas.sum() < _SCREEN_FROM_PAIRS or narrow:
            self.screen = Screen()
        elif has_index(comparison):
            self.index = Index(comparison, self.left.rows, self.right.rows, self.right.groups)
            self.screen = Screen([], None, self.index.screen_fields)
        elif len(with_trees := self._tree_groups()):
            self.screen = points_screen(comparison, workers)
            self.screen.fields["box"] = box_kernel(self.screen.fields["p"], self.screen.fields["w"] is not None)
            self.trees = {group: self._plant(group) for group in with_trees.tolist()}
        else:
            self.screen = join_screen(comparison, workers)
            self._order_for_blocks()
        self.record = self._record(radius)
        self.tasks = [task for group in self.trees for task in self._tree_tasks(group)] + self._block_tasks()

    def _tree_groups(self) -> np.ndarray:
        if self.comparison.form != Form.DENSE or norm_power(self.comparison) is None or self.comparison.width > 16:
            return np.empty(0, np.int64)
        enough = max(2048, 2 ** (self.comparison.width + 6))  # each further column halves what a tree can traits out
        return np.flatnonzero((self.right.sizes >= enough) & (self.left.sizes >= _TREE_FROM_ROWS))

    def _drop_spare_copies(self, k: int) -> None:
        """Leave out copies of a row that lose every tie, when comparing with them all would cost too much."""
        groups = self.right.groups
        copies, _ = find_copies(self.comparison, self.right.rows, groups)
        needed = copies < k + self.self_join
        loses_mirror = self.left is self.right and not len(self._tree_groups()) and not has_index(self.comparison)
        if needed.all() or (loses_mirror and 100 * copies.sum() < (self.right.sizes.astype(float) ** 2).sum()):
            return
        self.right = Slots(self.right.rows[needed], np.searchsorted(groups[needed], np.arange(len(self.right.starts))))

    def _plant(self, group: int) -> Tree:
        weights, p = self.screen.fields["w"], self.screen.fields["p"]
        scales = np.ones(self.screen.rows[0].shape[1]) if weights is None else weights ** (1 / p) * (weights > 0)
        if self.left is not self.right:
            sort_spatially(self.screen.rows[0], self.left.in_group(group), scales, self.workers)
        axes = sort_spatially(self.screen.rows[-1], self.right.in_group(group), scales, self.workers)
        return Tree(self.screen.record(), self.right.in_group(group), int(self.right.starts[group]), axes)

    def _order_for_blocks(self) -> None:
        """Sorted data would offer ever nearer rows, each to be confirmed; shuffled, few of them are."""
        if not self.screen.rows or (self.k is None and not self.screen.fields.get("count_bound")):
            return
        if self.right.sizes.max() <= CHUNK and not self.screen.fields.get("count_bound"):
            return
        random = np.random.default_rng(0)
        sides = {id(self.right): (self.right, -1)}
        if self.screen.fields.get("count_bound"):
            sides.setdefault(id(self.left), (self.left, 0))
        for slots, side in sides.values():
            order = random.permutation(len(slots.rows))
            if self.screen.fields.get("count_bound") and self.screen.sizes:
                order = order[np.argsort(self.screen.sizes[side][slots.rows[order]], kind="stable")]
            if len(slots.starts) > 2:
                order = order[np.argsort(slots.groups[order], kind="stable")]
            slots.rows[:] = slots.rows[order]

    def _record(self, radius: float) -> Record:
        def padded(values: np.ndarray) -> np.ndarray:
            return np.concatenate([values, np.zeros(PANEL)])  # tiles read whole panels

        if self.index:
            sizes = [self.index.left_sizes, self.index.right_sizes]
        elif self.screen.sizes:
            sizes = [self.screen.sizes[0][self.left.rows], self.screen.sizes[-1][self.right.rows]]
        else:
            sizes = [np.zeros(len(self.left.rows)), np.zeros(len(self.right.rows))]
        record = Record(
            SEARCH,
            scorer=self.comparison.scorer.address,
            screen=self.screen.record(),
            left_rows=self.left.rows,
            right_rows=self.right.rows,
            left_sizes=padded(sizes[0]),
            right_sizes=padded(sizes[1]),
            self_join=self.self_join,
            stop=self.workers.stop,
            radius=radius,
            tolerance=self._tolerance(),
        )
        limits = np.full(len(self.left.rows) + PANEL, -np.inf)
        limits[: len(self.left.rows)] = collect.first_limit(record.value)
        record.update(limits=limits)
        if self.k is not None:
            starts = np.zeros(len(self.left.rows) + 1, np.int64)
            np.cumsum(np.repeat(np.minimum(self.right.sizes, self.k), self.left.sizes), out=starts[1:])
            require_memory(starts[-1] * _BYTES_A_NEIGHBOUR, f"a result of {starts[-1]:,} rows", "lower k")
            heaps = np.empty(starts[-1], ENTRY)
            heaps["dist"], heaps["row"] = np.inf, NO_ROW
            record.update(starts=starts, heaps=heaps, promising=promising_kernel(), tighten=tighten_kernel())
        return record

    def _tolerance(self) -> float:
        """How far a tile's distance may be from the true one, beyond a relative error."""
        measure, largest = self.comparison.measure, self.comparison.magnitudes[1]
        # A signed sum can cancel, so its error is relative to its terms. Overlap bounds allow for that already.
        if measure.low < 0 and not (self.index or self.screen.sizes):
            return 1e-12 * (1 + largest * largest * self.comparison.total_weight * self.comparison.width)
        return 1e-12 if measure.high < math.inf or not measure.built_in else 1e-300

    def _tree_tasks(self, group: int) -> Iterator[_Task]:
        first, stop = self.left.starts[group : group + 2].tolist()
        # Rows far apart share no leaves, so sparse queries go in smaller strips.
        together = int(np.clip(2 * STRIP * self.left.sizes[group] // self.right.sizes[group], 1, STRIP))
        for start in range(first, stop, _BLOCK):
            run = partial(self.trees[group].search, first=start, stop=min(start + _BLOCK, stop), together=together)
            yield _Task(run, self.mirror and self.k is None)

    def _block_tasks(self) -> list[_Task]:
        mirror = self.mirror and not (self.index and self.k is not None)
        kernel = self.index.search if self.index else search_blocks
        left, right = self.left.starts, self.right.starts
        whole = np.column_stack([left[:-1], left[1:], right[:-1], right[1:]])
        areas = self.left.sizes * self.right.sizes
        areas[list(self.trees)] = 0
        task_area = CHUNK**2 * (4 if self.screen.rows else 1)
        small = (areas > 0) & (areas <= task_area)
        cuts = np.flatnonzero(np.diff(np.cumsum(areas[small] + CHUNK) // task_area)) + 1
        # A row's first block fills its heap. Seen whole, and not mirrored, it can be taken best first.
        first_mirrors = mirror and (self.k is None or not self.screen.rows)
        tasks = [_Task(_on(kernel, blocks), first_mirrors) for blocks in np.split(whole[small], cuts) if len(blocks)]
        for block in whole[areas > task_area].tolist():
            for piece, writes in self._pieces(*block, mirror=mirror):
                tasks.append(
                    _Task(_on(kernel, np.array([piece])), first_mirrors if piece[0] == piece[2] else mirror, writes)
                )
        return tasks

    def _pieces(
        self, first: int, stop: int, right_first: int, right_stop: int, *, mirror: bool
    ) -> Iterator[tuple[tuple[int, ...], tuple[int, ...]]]:
        """Cut a group's block into tasks, ordered so that neighbouring ones write to different heaps."""
        count = -(-(stop - first) // (_BLOCK if self.screen.rows else CHUNK))
        multiple = self.workers.threads * (2 if mirror else 1)
        size = -(-(stop - first) // (-(-count // multiple) * multiple * STRIP)) * STRIP
        edges = [(start, min(start + size, stop)) for start in range(first, stop, size)]
        if self.index:
            yield from (((*edge, right_first, right_stop), ()) for edge in edges)
        elif mirror:
            # Pairs of blocks grow as the square of the rows, so large tables take wider ones.
            merged = max(len(edges) // 256, 1)
            edges = [(edges[i][0], edges[min(i + merged, len(edges)) - 1][1]) for i in range(0, len(edges), merged)]
            for gap in range(len(edges)):
                for i in sorted(range(len(edges) - gap), key=lambda i: i // max(gap, 1) % 2):
                    yield (*edges[i], *edges[i + gap]), tuple(sorted({edges[i][0], edges[i + gap][0]}))
        else:
            step = max(8 * _BLOCK, (right_stop - right_first) // 64)
            for column in range(right_first, right_stop, step):
                yield from (((*edge, column, min(column + step, right_stop)), edge[:1]) for edge in edges)

    def own_record(self, task: _Task) -> np.ndarray:
        record = self.record.array.copy()
        record["mirror"] = task.mirror
        return record


def _on(kernel: Callable[[Any, np.ndarray], None], blocks: np.ndarray) -> Callable[[Any], None]:
    return lambda search: kernel(search, blocks)


def nearest(comparison: Comparison, groups: Groups, k: int, radius: float, workers: Workers) -> Nearest:
    """Each left row's k nearest right rows within the radius; ties go to the lower row."""
    search = _Search(comparison, groups, k, radius, workers)
    locks: dict[int, threading.Lock] = defaultdict(threading.Lock)

    def run(task: _Task, needed: list[threading.Lock]) -> None:
        with ExitStack() as held:
            for lock in needed:
                held.enter_context(lock)
            task.run(search.own_record(task)[0])

    workers.run([partial(run, task, [locks[block] for block in task.writes]) for task in search.tasks])

    record, rows = search.record.value, search.left.rows
    slots, counts = np.zeros((2, len(comparison.left)), np.int64)
    workers.by_rows(len(rows), k, lambda part: collect.count_nearest(record, part.start, part.stop, slots, counts))
    starts = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(np.maximum(counts, 1), out=starts[1:])
    out = np.empty((4, starts[-1]), np.int64)
    workers.by_rows(
        len(counts), k, lambda part: collect.gather_nearest(record, part.start, part.stop, slots, counts, starts, out)
    )
    return Nearest(out[0], out[1], out[2].view(np.float64), out[3], starts)


def within(comparison: Comparison, groups: Groups, radius: float, workers: Workers) -> Iterator[np.ndarray]:
    """Batches of the pairs within the radius, in no set order. A self-join gives each pair once, lower row first."""
    search = _Search(comparison, groups, None, radius, workers)
    capacity = _FIRST_CAPACITY

    def run(task: _Task) -> np.ndarray:
        nonlocal capacity
        while True:
            pairs, record = np.empty(capacity, PAIR), search.own_record(task)
            record["pairs"], record["capacity"] = pairs.ctypes.data, len(pairs)
            task.run(record[0])
            found = int(record["found"][0])
            if found <= len(pairs):
                return pairs[:found].copy()
            require_memory(2 * found * PAIR.itemsize, f"a batch of {found:,} pairs", "lower the radius")
            capacity = max(capacity, found + found // 2)

    return workers.stream([partial(run, task) for task in search.tasks], 4 * workers.threads)
