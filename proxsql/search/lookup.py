"""Searching for one dense row in one compiled call, on records that each thread sets up once."""

import threading
from dataclasses import replace
from typing import Any

import numpy as np

from proxsql.compiler.addresses import Record, address_of, call_int, layout, view
from proxsql.compiler.jit import helper, loop
from proxsql.rows.base import SCORER
from proxsql.rows.comparison import Comparison
from proxsql.rows.dense import DenseRows
from proxsql.rows.slow_path import first_violation
from proxsql.runtime.workers import Workers
from proxsql.search.collect import SEARCH, UNKNOWN, confirm, item, put
from proxsql.search.confirming import heap_of, limit_at
from proxsql.search.heaps import ENTRY, NO_ROW, sort_heap
from proxsql.search.one_row import OneRowStrategy
from proxsql.search.points import STEPS, place_row, square
from proxsql.search.radius import widened
from proxsql.search.search_record import Filters, ReadySearch, Side
from proxsql.search.strategy import Job, Limit, Plan, Strategy

_LARGEST = 1e30
_FIRST_ROOM = 64
_LOOKUP = layout(
    "search group_starts group_count kernel first_record second_record from_rows embedded point",
    "longest slack_a_length",
    steps=STEPS,
)
_NO_MASK = np.ones(0, bool)


def with_one_left_row(comparison: Comparison) -> Comparison:
    """A comparison whose left row may be overwritten with any values that a lookup takes."""
    values = np.ones((1, comparison.right.width))
    prepared = None if comparison.measure.prepare is None else values.copy()
    left = DenseRows(
        usable=np.ones(1, bool), values=values, width=values.size, magnitudes=(0.0, _LARGEST), prepared=prepared
    )
    return replace(comparison, left=left)


class _Call:
    """One thread's records, with room for some neighbours."""

    def __init__(self, job: Job, strategy: Strategy, right: Side, room: int, masked: bool) -> None:
        job = replace(job, comparison=with_one_left_row(job.comparison), workers=Workers())
        one = strategy.one_row(job) if isinstance(strategy, OneRowStrategy) else None
        plan, filters = Plan(job.left, [], one.limit if one else Limit()), Filters(_NO_MASK if masked else None)
        search = ReadySearch(job, strategy, plan, Side.of(job.left, None), right, filters).record
        heap = np.empty(room, ENTRY)
        search.update(address=search.address, heaps=heap, heap_starts=np.zeros(2, np.int64))
        starts = right.slots.starts
        self.record = Record(_LOOKUP, search=search.address, group_starts=starts, group_count=len(starts) - 1).keeping(
            (search, one)
        )
        self.address, self.room, self.rows, self.dists = self.record.address, room, heap["row"], heap["dist"]
        self.embed = None
        if one:
            first, second = (each.address for each in one.records)
            self.record.update(kernel=one.kernel, first_record=first, second_record=second, from_rows=one.from_rows)
        if one and one.map:
            slack = one.map.slack(1.0) if one.limit.kernel else 0.0
            self.record.update(
                steps=one.map.steps, point=one.point, longest=max(one.longest, one.map.is_unit), slack_a_length=slack
            )
            if one.map.embeds:
                self.embed, self.embedded = one.map.embedded, np.empty((1, one.map.width))
                self.record.update(embedded=self.embedded)


class Lookup:
    """Any threads may call it at once."""

    def __init__(self, job: Job, strategy: Strategy, right: Side) -> None:
        self._made_of, self._most = (job, strategy, right), int(right.group_sizes.max())
        self._rows, self._local = len(job.comparison.right), threading.local()

    def __call__(
        self, vector: np.ndarray, k: int, radius: float, group: int = 0, allowed: np.ndarray | None = None
    ) -> tuple[list[int], list[float]] | None:
        """The nearest rows and their distances; None for a vector with gaps, or values that need a closer look."""
        calls, masked = self._local.__dict__, allowed is not None
        k, call = k if k < self._most else self._most, calls.get("masked" if masked else "all")
        if call is None or call.room < k:
            call = calls["masked" if masked else "all"] = _Call(*self._made_of, max(k, _FIRST_ROOM), masked)
        if call.embed:
            if not abs(vector).max() < _LARGEST:
                return None
            call.embedded[:] = call.embed(vector[None])
        assert allowed is None or len(allowed) == self._rows
        found = _look_up(call.address, vector, k, widened(radius), group, _NO_MASK if allowed is None else allowed)
        return None if found < 0 else (call.rows[:found].tolist(), call.dists[:found].tolist())


@helper
def _take_row(lookup: Any, search: Any, vector: np.ndarray) -> bool:
    scorer = view(search.scorer, SCORER, 1)[0]
    values, ready = (
        view(scorer.left.values, np.float64, scorer.width),
        view(scorer.left.ready, np.float64, scorer.width),
    )
    is_plain = len(vector) == scorer.width
    for i in range(scorer.width if is_plain else 0):
        values[i] = ready[i] = vector[i]
        is_plain &= abs(vector[i]) < _LARGEST
    if not is_plain or (scorer.traits.restricted and first_violation(scorer.traits, values) >= 0):
        return False
    if scorer.traits.prepare:
        call_int(scorer.traits.prepare, scorer.left.ready, scorer.width, scorer.w)
    if lookup.point:
        point = view(lookup.point, np.float64, lookup.steps.width)
        place_row(view(lookup.embedded, np.float64, len(point)) if lookup.embedded else ready, lookup.steps, point)
        length = np.sqrt(square(point))
        search.slack = lookup.slack_a_length * max(length, lookup.longest)
        return length < np.inf
    return True


@loop
def _look_up(address: int, vector: np.ndarray, k: int, radius: float, group: int, allowed: np.ndarray) -> int:
    """How many neighbours are in the heap, nearest first; −1 if the vector is not taken."""
    lookup = view(address, _LOOKUP, 1)[0]
    search = view(lookup.search, SEARCH, 1)[0]
    if not _take_row(lookup, search, vector):
        return -1
    if not 0 <= group < lookup.group_count:
        return 0
    search.k, search.radius, search.allowed = k, radius, address_of(allowed) if len(allowed) else 0
    put(search.heap_starts, np.int64, 1, k)
    put(search.limits, np.float64, 0, limit_at(search, radius))
    put(search.ceilings, np.int64, 0, NO_ROW)
    heap = heap_of(search, 0)
    for at in range(k):
        heap[at].dist, heap[at].row = np.inf, NO_ROW
    first, stop = item(lookup.group_starts, np.int64, group), item(lookup.group_starts, np.int64, group + 1)
    if lookup.kernel and stop - first >= lookup.from_rows:
        call_int(lookup.kernel, lookup.search, lookup.first_record, lookup.second_record, 0, 1, group)
    else:
        for b in range(first, stop):
            confirm(search, 0, b, UNKNOWN)
    sort_heap(heap)
    while k and heap[k - 1].row == NO_ROW:
        k -= 1
    return k
