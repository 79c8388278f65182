"""What the strategies that look at every pair share: cutting the work into blocks, and tiling each of them."""

from abc import abstractmethod
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from proxsql.compiler.addresses import Record, call_int
from proxsql.compiler.jit import loop
from proxsql.compiler.simd.tiles import STRIP
from proxsql.rows.groups import Slots
from proxsql.search.collect import item, stopped
from proxsql.search.panels import CHUNK, pack_panels, panel_start, take_strip, with_buffers
from proxsql.search.strategy import BlockKernel, Job, Plan, Strategy, Task, task_on, tasks_by_rows
from proxsql.search.tile_hits import for_searching, visit
from proxsql.search.tiling import TileRows, Tiling
from proxsql.search.waiting import WaitingLists

_BLOCK = 2048
_ROW_WORK = 256  # finding the neighbours of a row costs as much as so many pairs, however few it has
_SIDE = 256  # of a task's block, where pairs are compared one by one
# In steps of a tile, for one pair each. Mirroring a small search saves less than its many tasks cost.
_UNMIRRORED_STEPS, _BRIEF_STEPS = 1 << 26, 1 << 28
_TILES_FROM_PAIRS = 4096
_TILES_FROM_ROWS = 8  # with fewer rows on one side, preparing the other costs more than tiles save
_PACKS_FROM_ROWS = 4  # packing the right rows costs about as much as comparing them with so many


def is_sizeable(job: Job) -> bool:
    """Whether the job repays building anything at all."""
    lefts = _TILES_FROM_ROWS if job.kept else len(job.left.rows)
    return job.pairs >= _TILES_FROM_PAIRS and min(lefts, len(job.right.rows)) >= _TILES_FROM_ROWS


def shuffled(slots: Slots) -> Slots:
    """Sorted data would offer ever nearer rows, each to be confirmed; shuffled, few of them are."""
    order = np.random.default_rng(0).permutation(len(slots.rows))
    if len(slots.starts) > 2:
        order = order[np.argsort(slots.groups[order], kind="stable")]
    return Slots(slots.rows[order], slots.starts)


class Tiled(Strategy):
    """A strategy that runs a tile over all pairs, a cache-sized block at a time."""

    def __init__(self, job: Job, rows: TileRows) -> None:
        self.right = self.in_order(job, job.right, rows)
        self._right_sizes = rows.sizes_of(self.right.rows)

    @classmethod
    def pays(cls, job: Job) -> bool:
        return is_sizeable(job) and len(job.left.rows) >= _PACKS_FROM_ROWS

    @abstractmethod
    def tiling(self, job: Job) -> Tiling: ...

    def in_order(self, job: Job, slots: Slots, rows: TileRows) -> Slots:
        is_needed = slots is job.right and (job.k or job.kept) and slots.sizes.max(initial=0) > CHUNK
        return shuffled(slots) if is_needed else slots

    def options(self, job: Job) -> dict[str, int]:
        """Further fields of the workspace."""
        return {}

    def search(self, job: Job) -> Plan:
        tiling = self.tiling(job)
        left = self.right if job.left is job.right else self.in_order(job, job.left, tiling.left)
        sizes, later = (tiling.left.sizes_of(left.rows), self._right_sizes), []
        workspace = for_searching(tiling.workspace(*sizes), job)
        workspace.update(**self.options(job))
        if tiling.tightness and WaitingLists.pay(job):
            lists = WaitingLists(job, tiling.tightness, *sizes)
            workspace.update(hold=lists.hold, lists=lists.record)
            later = [lists.closing()]
        kernel, steps = partial(search_blocks, workspace), job.pairs * tiling.right.values.shape[1]
        if job.k and tiling.tightness and steps <= _UNMIRRORED_STEPS and len(left.starts) == 2:
            tasks = tasks_by_rows(kernel, left, self.right, max(-(-len(left.rows) // job.workers.threads), _SIDE))
        else:
            tasks = block_tasks(job, kernel, tiled=True)
        return Plan(left, tasks, tiling.limit, later, steps <= _BRIEF_STEPS and job.comparison.measure.built_in)


def block_tasks(job: Job, kernel: BlockKernel, *, tiled: bool, groups: np.ndarray | None = None) -> list[Task]:
    """Tasks that cover every pair of the job, or of the groups in a mask. They mirror it where they can."""
    left, right, mirror = job.left.starts, job.right.starts, job.mirror
    # A row's first block fills its heap. Seen whole, and not mirrored, it can be taken best first.
    first_mirrors, task_area = mirror and (job.k is None or not tiled), _SIDE**2 * (4 if tiled else 1)
    if len(left) == 2 and job.pairs <= task_area and groups is None:
        return [task_on(kernel, np.array([[0, left[1], 0, right[1]]]), first_mirrors)]
    whole = np.column_stack([left[:-1], left[1:], right[:-1], right[1:]])
    areas = job.left.sizes * job.right.sizes * (1 if groups is None else groups)
    small = (areas > 0) & (areas <= task_area)
    cuts = np.flatnonzero(np.diff(np.cumsum(areas[small] + _ROW_WORK * job.left.sizes[small]) // task_area)) + 1
    tasks = [task_on(kernel, blocks, first_mirrors) for blocks in np.split(whole[small], cuts) if len(blocks)]
    for block in whole[areas > task_area].tolist():
        for piece, writes in _pieces(block, _BLOCK if tiled else _SIDE, job.workers.threads, mirror):
            tasks.append(task_on(kernel, np.array([piece]), first_mirrors if piece[0] == piece[2] else mirror, writes))
    return tasks


def _pieces(
    block: list[int], rows: int, threads: int, mirror: bool
) -> Iterator[tuple[tuple[int, ...], tuple[int, ...]]]:
    """Cut a group's block into tasks of about so many rows, ordered so that neighbours write to different heaps."""
    first, stop, right_first, right_stop = block
    count, multiple = -(-(stop - first) // rows), threads * (2 if mirror else 1)
    size = -(-(stop - first) // (-(-count // multiple) * multiple * STRIP)) * STRIP
    edges = [(start, min(start + size, stop)) for start in range(first, stop, size)]
    if mirror:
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


def search_blocks(template: Record, search: Any, blocks: np.ndarray) -> None:
    workspace = with_buffers(template)
    _search_blocks(search, workspace.value, blocks.ctypes.data, len(blocks))


@loop
def _search_blocks(search: Any, workspace: Any, blocks: int, count: int) -> None:
    for at in range(0, 4 * count, 4):
        first, stop = item(blocks, np.int64, at), item(blocks, np.int64, at + 1)
        right_first, right_stop = item(blocks, np.int64, at + 2), item(blocks, np.int64, at + 3)
        for run in range(right_first, right_stop, workspace.run_length):
            run_end = min(run + workspace.run_length, right_stop)
            pack_panels(workspace, search.right_rows + 8 * run, run_end - run, workspace.packed)
            for strip in range(first, min(stop, run_end) if search.mirror else stop, STRIP):
                if stopped(search):
                    return
                rows = min(STRIP, stop - strip)
                take_strip(workspace, search.left_rows + 8 * strip, rows)
                for chunk in range(panel_start(run, strip) if search.mirror else run, run_end, CHUNK):
                    columns, rules_out = min(CHUNK, run_end - chunk), workspace.rules_out
                    if not (
                        rules_out
                        and call_int(rules_out, search.address, workspace.address, strip, rows, chunk, columns)
                    ):
                        panels = workspace.packed + (chunk - run) * workspace.row_bytes
                        visit(search, workspace, panels, strip, rows, chunk, columns)
