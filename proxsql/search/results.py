"""Running a search's tasks, and collecting what they confirm: in heaps, or as a stream of pairs."""

import ctypes
import queue
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from proxsql.compiler.addresses import Record, address_of
from proxsql.compiler.jit import loop
from proxsql.compiler.prefetch import prefetch
from proxsql.runtime.memory import require_memory
from proxsql.runtime.workers import Workers
from proxsql.search.collect import NO_NEIGHBOUR, PAIR, item, put
from proxsql.search.confirming import heap_of, limit_at
from proxsql.search.heaps import ENTRY, NO_ROW, sort_heap
from proxsql.search.search_record import ReadySearch
from proxsql.search.strategy import Job, Task

_BYTES_A_NEIGHBOUR = 64  # in the heaps, the result and its ids
_PAIRS_IN_A_BATCH = 1 << 16
_ROWS_AHEAD = 8
_FLUSH = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)
_STOP = np.ones(1, np.int64)


class Nearest(NamedTuple):
    """Neighbours by left row, then rank. A row with none has one entry, with NaN and `NO_NEIGHBOUR`."""

    left: np.ndarray
    right: np.ndarray
    dist: np.ndarray
    rank: np.ndarray
    starts: np.ndarray  # where each left row's entries start, and the total


def _own(search: Record, task: Task) -> Record:
    own = search.copy()
    own.update(address=own.address, mirror=task.mirror)
    return own


def keep_nearest(ready: ReadySearch) -> Nearest:
    """Run each stage's tasks after the last one's."""
    job, search, sizes = ready.job, ready.record, ready.heap_sizes()
    workers, k = job.workers, int(search.value["k"])
    heap_starts = np.zeros(len(sizes) + 1, np.int64)
    sizes.cumsum(out=heap_starts[1:])
    require_memory(heap_starts[-1] * _BYTES_A_NEIGHBOUR, f"a result of {heap_starts[-1]:,} rows", "lower k")
    heaps = np.empty(heap_starts[-1], ENTRY)
    search.update(heap_starts=heap_starts, heaps=heaps)
    record, locks = search.value, defaultdict[int, threading.Lock](threading.Lock)
    workers.by_rows(len(sizes), k, lambda part: _start(record, part.start, part.stop, len(job.left.rows)))

    def run(task: Task, needed: list[threading.Lock]) -> None:
        with ExitStack() as held:
            for lock in needed:
                held.enter_context(lock)
            own = _own(search, task)
            task.run(own.value)

    run_stage = workers.share if ready.is_brief and not workers.progress else workers.run
    for tasks in ready.stages:
        run_stage([partial(run, task, [locks[block] for block in task.writes]) for task in tasks])

    firsts, counts = np.zeros((2, len(job.comparison.left)), np.int64)
    workers.by_rows(len(sizes), k, lambda part: _count(record, part.start, part.stop, firsts, counts))
    starts = np.zeros(len(counts) + 1, np.int64)
    np.maximum(counts, 1).cumsum(out=starts[1:])
    left, right, rank = np.empty((3, starts[-1]), np.int64)
    found = Nearest(left, right, np.empty(starts[-1]), rank, starts)
    workers.by_rows(len(counts), k, lambda part: _gather(heaps, part.start, part.stop, firsts, counts, *found))
    return found


@loop
def _start(search: Any, first: int, stop: int, slots: int) -> None:
    limit = limit_at(search, search.radius)
    for place in range(first, stop):
        if place < slots:
            put(search.limits, np.float64, place, limit)
            put(search.ceilings, np.int64, place, NO_ROW)
        if search.k:
            heap = heap_of(search, place)
            for at in range(len(heap)):
                heap[at].dist, heap[at].row = np.inf, NO_ROW


@loop
def _count(search: Any, first: int, stop: int, firsts: np.ndarray, counts: np.ndarray) -> None:
    """Sort each heap, and note where each left row's lies and how many neighbours are in it."""
    for place in range(first, stop):
        heap, row = heap_of(search, place), item(search.left_copies.rows, np.int64, place)
        sort_heap(heap)
        found = len(heap)
        while found and heap[found - 1].row == NO_ROW:
            found -= 1
        firsts[row], counts[row] = item(search.heap_starts, np.int64, place), found


@loop
def _gather(
    heaps: np.ndarray,
    first: int,
    stop: int,
    firsts: np.ndarray,
    counts: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    dist: np.ndarray,
    rank: np.ndarray,
    starts: np.ndarray,
) -> None:
    for row in range(first, stop):
        at = starts[row]
        left[at], right[at], dist[at], rank[at] = row, NO_NEIGHBOUR, np.nan, NO_NEIGHBOUR
        ahead, heap = min(row + _ROWS_AHEAD, stop - 1), heaps[firsts[row] : firsts[row] + counts[row]]
        prefetch(address_of(heaps) + 16 * firsts[ahead], 16 * min(counts[ahead], 32))
        for place in range(len(heap)):
            entry = heap[place]
            left[at], right[at], dist[at], rank[at] = row, entry.row, entry.dist, place + 1
            at += 1


def stream_pairs(job: Job, search: Record, tasks: Sequence[Task], most: int) -> Iterator[np.ndarray]:
    """Batches of the pairs, of which there can be no more than `most`."""
    _start(search.value, 0, len(job.left.rows), len(job.left.rows))
    if most > 16 * _PAIRS_IN_A_BATCH:
        return _Stream(search, job.workers).batches(tasks)
    batches: list[np.ndarray] = []
    job.workers.run([partial(_list_pairs, _own(search, task), task, batches.append) for task in tasks])
    return iter(batches)


def _list_pairs(search: Record, task: Task, hand_over: Callable[[np.ndarray], None]) -> None:
    pairs, failures = np.empty(_PAIRS_IN_A_BATCH, PAIR), []

    def flush(address: int) -> int:
        found, search.value["found"] = search.value["found"], 0
        try:
            if found:
                hand_over(pairs[:found].copy())
        except BaseException as failure:  # it cannot pass through compiled code
            failures.append(failure)
            search.update(stop=_STOP)
        return 0

    callback = _FLUSH(flush)
    search.update(pairs=pairs, capacity=len(pairs), flush=ctypes.cast(callback, ctypes.c_void_p).value)
    task.run(search.value)
    flush(0)
    if failures:
        raise failures[0]


class _Stream:
    """Tasks that run beside their reader, and pause while a few batches wait for it."""

    def __init__(self, search: Record, workers: Workers) -> None:
        self._search, self._workers = search, workers
        self._waiting: queue.SimpleQueue[np.ndarray | BaseException | None] = queue.SimpleQueue()
        self._room = threading.Semaphore(4 * workers.threads)
        self._running: set[Record] = set()
        self._abandoned = False

    def batches(self, tasks: Sequence[Task]) -> Iterator[np.ndarray]:
        threading.Thread(target=self._produce, args=(tasks,), daemon=True).start()
        try:
            while (batch := self._next()) is not None:
                if isinstance(batch, BaseException):
                    raise batch
                self._room.release()
                yield batch
        finally:
            self._abandoned = True
            for search in self._running.copy():
                search.update(stop=_STOP)
            self._room.release(self._workers.threads)

    def _next(self) -> np.ndarray | BaseException | None:
        while True:
            with suppress(queue.Empty):  # once Polars is imported, Ctrl-C no longer ends a wait
                return self._waiting.get(timeout=0.1)

    def _produce(self, tasks: Sequence[Task]) -> None:
        try:
            self._workers.run([partial(self._run, task) for task in tasks])
            self._waiting.put(None)
        except BaseException as failure:
            self._waiting.put(failure)

    def _run(self, task: Task) -> None:
        self._running.add(search := _own(self._search, task))
        if not self._abandoned:
            _list_pairs(search, task, self._hand_over)
        self._running.remove(search)

    def _hand_over(self, batch: np.ndarray) -> None:
        if not self._abandoned:
            self._room.acquire()
            self._waiting.put(batch)
