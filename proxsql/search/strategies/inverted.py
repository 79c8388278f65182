"""The strategy for sets and sparse maps: an inverted index adds up a row's overlap with those that share a key."""

from functools import partial
from typing import Any

import numpy as np

from proxsql.compiler.addresses import Record, address_of, call_int, layout, lowest_bit, scratch, view
from proxsql.compiler.jit import allocating, helper, inline, loop
from proxsql.compiler.simd.dot_tiles import overlap_kernel
from proxsql.compiler.simd.tiles import PANEL, limit_kernel
from proxsql.rows.sparse import MapRows, SetRows
from proxsql.search.blocks import is_sizeable
from proxsql.search.collect import TOO_FAR, UNDEFINED, UNKNOWN, confirm, item, limit_of, stopped
from proxsql.search.heaps import ENTRY, NO_ROW, replace_worst, sort_heap
from proxsql.search.postings import COUNT, ENTRIES, POSTINGS, PRODUCT, SMALLER, Entries, locate, rows_in_a_task
from proxsql.search.strategy import Job, Limit, Plan, Strategy, tasks_by_rows

# `grows`: the distance between rows with no key in common depends on their sizes, and `by_size` orders the slots.
_INDEX = layout("kernel overlap grows prefixes by_size right_sizes", "largest", postings=POSTINGS, left=ENTRIES)
_UNTOUCHED = -0.0  # no sum gives it, not even one that cancels
_UNTOUCHED_BITS = np.iinfo(np.int64).min
_SPARE = 4  # candidates beyond k, so that a tie rarely needs a second scan
_DENSE = 4  # with one posting for so many rows, it is quicker to scan them all
_SUFFIX_SHARE = 0.8  # leaving out fewer keys than allowed makes the bound on the rest much sharper


class Inverted(Strategy):
    name = "inverted"

    @classmethod
    def applies(cls, job: Job) -> bool:
        comparison, (smallest, largest) = job.comparison, job.comparison.magnitudes
        measure = comparison.measure
        if not isinstance(comparison.right, SetRows | MapRows) or comparison.gaps or measure.prepare:
            return False
        return bool(measure.norm or measure.from_dot) and smallest > 1e-70 and largest < 1e70

    @classmethod
    def pays(cls, job: Job) -> bool:
        return is_sizeable(job)

    def __init__(self, job: Job) -> None:
        comparison, norm, self.right = job.comparison, job.comparison.measure.norm, job.right
        exponent, unit = norm and norm.p, norm is not None and norm.unit
        overlap = COUNT if isinstance(comparison.right, SetRows) else SMALLER if exponent == 1 else PRODUCT
        self._limit = Limit(limit_kernel(comparison.measure, exponent), exponent) if exponent else Limit()
        self._entries_of = partial(Entries.of, key_count=comparison.right.width, overlap=overlap, unit=unit)
        self._entries = self._entries_of(comparison.right, job.right)
        grows, sizes = exponent is not None and not unit, self._entries.sizes
        self._record = Record(
            _INDEX,
            kernel=overlap_kernel(comparison.measure),
            overlap=overlap,
            grows=grows,
            prefixes=exponent is not None or overlap == COUNT,
            by_size=np.lexsort((sizes, job.right.groups)) if grows else np.arange(len(sizes)),
            right_sizes=np.concatenate([sizes, np.zeros(PANEL)]),
            largest=sizes.max(initial=0) if comparison.measure.low < 0 else 0,
            postings=self._entries.postings(with_values=overlap != COUNT),
        )

    def search(self, job: Job) -> Plan:
        is_shared = job.left is job.right
        left, index = self.right if is_shared else job.left, self._record.copy()
        index.update(left=(self._entries if is_shared else self._entries_of(job.comparison.left, left)).record())

        def run(search: Any, blocks: np.ndarray) -> None:
            _search(search, index.value, blocks)

        return Plan(
            left, tasks_by_rows(run, left, self.right, rows_in_a_task(job), job.mirror and job.k is None), self._limit
        )


@allocating
def _drop_suffix(index: Any, values: np.ndarray, lengths: np.ndarray, size: float, limit: float, rows: int) -> float:
    """Prefix filtering: leave out the commonest keys while sharing only those is too far. Return their size.

    It leaves out none if the others reach most of the rows all the same, since each would then need confirming.
    """
    memory = scratch(96)
    trial, suffix = view(memory, np.float64, PANEL), 0.0
    order, postings = np.argsort(lengths), lengths.sum()
    kept, left = len(order), postings
    while kept:
        i = order[kept - 1]
        larger = suffix + (values[i] if index.overlap == SMALLER else values[i] * values[i])
        trial[:] = min(larger / _SUFFIX_SHARE, size)
        if larger >= size or call_int(index.kernel, memory, memory, size, limit, memory + 8 * PANEL):
            break
        suffix, kept, left = larger, kept - 1, left - lengths[i]
    if _DENSE * left > rows and 16 * left > postings:
        return 0.0
    for place in range(kept, len(order)):
        lengths[order[place]] = 0
    return suffix


@helper
def _accumulate(index: Any, start: int, length: int, value: float, overlaps: np.ndarray) -> None:
    slots = view(index.postings.slots + 4 * start, np.uint32, length)
    values = view(index.postings.values + 8 * start, np.float64, length)
    if index.overlap == COUNT:
        for i in range(length):
            overlaps[slots[i]] += value
    elif index.overlap == PRODUCT:
        for i in range(length):
            overlaps[slots[i]] += value * values[i]
    else:
        for i in range(length):
            overlaps[slots[i]] += min(value, values[i])


@helper
def _collect(slots: np.ndarray, overlaps: np.ndarray, touched: np.ndarray, totals: np.ndarray, count: int) -> Any:
    """Move the slots' overlaps to the end of a list, each once, and return its new length."""
    bits, end = view(address_of(overlaps), np.int64, len(overlaps)), np.uint64(count)
    for slot in slots:
        touched[end], totals[end] = slot, overlaps[slot]
        end += np.uint64(bits[slot] != _UNTOUCHED_BITS)
        bits[slot] = _UNTOUCHED_BITS
    return np.int64(end)


@inline
def _limit(search: Any, index: Any, a: int, size: float) -> float:
    return limit_of(search, a) + 1e-10 * np.sqrt(size * index.largest)


@helper
def _scan(
    search: Any, index: Any, a: int, candidates: tuple[int, int, int, int], best: np.ndarray, exact: bool
) -> None:
    """Confirm the candidates (addresses of slots, overlaps and sizes, then their count) that the bound lets through.

    For nearest neighbours a first pass picks the most promising into `best`, which tightens the limit at once.
    That is not needed where the bounds are `exact`, and confirming costs nothing.
    """
    slots, overlaps, sizes, count = candidates
    size, memory = item(index.left.sizes, np.float64, a), scratch(32)
    bounds = view(memory, np.float64, PANEL)
    last = (-np.inf, -1)  # the first pass has dealt with the candidates up to this (bound, place)
    for final in range(0 if len(best) and not exact else 1, 2):
        for entry in best:
            entry.dist, entry.row = np.inf, NO_ROW
        limit = _limit(search, index, a, size)
        for first in range(0, count, PANEL):
            bits = call_int(index.kernel, overlaps + 8 * first, sizes + 8 * first, size, limit, memory)
            while bits:
                lane = lowest_bit(bits)
                bits &= bits - 1
                bound, place = bounds[lane] if bounds[lane] == bounds[lane] else -np.inf, first + lane
                if place >= count or bound > limit:
                    continue
                if not final and bound < best[0].dist:
                    replace_worst(best, len(best), bound, place)
                    limit = min(limit, best[0].dist)
                elif final and (bound, place) > last:
                    confirm(search, a, item(slots, np.int64, place), bounds[lane] if exact else UNKNOWN)
                    limit = _limit(search, index, a, size)
        if not final:
            last = (best[0].dist, best[0].row)
            sort_heap(best)
            for entry in best:
                if entry.row == NO_ROW or entry.dist > _limit(search, index, a, size):
                    return
                confirm(search, a, item(slots, np.int64, entry.row), UNKNOWN)


@helper
def _try_disjoint(
    search: Any, index: Any, a: int, first: int, stop: int, touched: np.ndarray, seen: np.ndarray
) -> None:
    """Offer the rows that share no key with this one, nearest first, until one is too far."""
    size, memory = item(index.left.sizes, np.float64, a), scratch(96)
    view(memory, np.float64, PANEL)[:] = 0.0
    view(memory + 8 * PANEL, np.float64, PANEL)[:] = 0.0 if index.grows else 1.0
    if not call_int(
        index.kernel, memory, memory + 8 * PANEL, size, _limit(search, index, a, size), memory + 16 * PANEL
    ):
        return
    for slot in touched:
        seen[slot] = a
    for place in range(first, stop):
        b = item(index.by_size, np.int64, place)
        if index.grows and size + item(index.right_sizes, np.float64, b) > _limit(search, index, a, size):
            return
        if seen[b] != a and not (search.mirror and b <= a):
            verdict = confirm(search, a, b, UNKNOWN)
            if not index.grows and (verdict == TOO_FAR or (verdict == UNDEFINED and size == 0)):
                return


@loop
def _search(search: Any, index: Any, blocks: np.ndarray) -> None:
    """Search blocks given as (first left slot, end, first right slot, end), whose right slots are a whole group."""
    room = index.postings.slot_count + PANEL
    overlaps, seen, every_slot = np.full(room, _UNTOUCHED), np.full(room, -1), np.arange(room)
    touched, touched_overlaps, touched_sizes = np.empty(room, np.int64), np.zeros(room), np.zeros(room)
    for block in blocks:
        for a in range(block[0], block[1]):
            if stopped(search):
                return
            first, stop = (a + 1 if search.mirror else block[2]), block[3]
            start, end = item(index.left.offsets, np.int64, a), item(index.left.offsets, np.int64, a + 1)
            values = view(index.left.values + 8 * start, np.float64, end - start)
            starts, lengths = np.empty(len(values), np.int64), np.empty(len(values), np.int64)
            for i in range(len(values)):
                starts[i], lengths[i] = locate(index.postings, item(index.left.keys, np.int32, start + i), first, stop)
            size, suffix = item(index.left.sizes, np.float64, a), 0.0
            if index.prefixes and search.radius < np.inf:
                suffix = _drop_suffix(index, values, lengths, size, _limit(search, index, a, size), stop - first)
            postings = 0
            for i in range(len(values)):
                _accumulate(index, starts[i], lengths[i], values[i], overlaps)
                postings += lengths[i]
            best = np.empty(search.k + _SPARE if search.k else 0, ENTRY)
            exact = index.overlap == COUNT and suffix == 0

            if suffix == 0 and _DENSE * postings > stop - first:  # most rows are touched: scan them all where they lie
                slots, sizes = address_of(every_slot) + 8 * first, index.right_sizes + 8 * first
                _scan(search, index, a, (slots, address_of(overlaps) + 8 * first, sizes, stop - first), best, exact)
                overlaps[first:stop] = _UNTOUCHED
                continue
            count = 0
            for i in range(len(values)):
                slots_of_key = view(index.postings.slots + 4 * starts[i], np.uint32, lengths[i])
                count = _collect(slots_of_key, overlaps, touched, touched_overlaps, count)
            for place in range(count):
                other = touched_sizes[place] = item(index.right_sizes, np.float64, touched[place])
                if suffix:  # the most that the keys left out can add
                    overlap = touched_overlaps[place]
                    most = np.sqrt(suffix * other) if index.overlap == PRODUCT else min(suffix, other - overlap)
                    touched_overlaps[place] += most * (1 if index.overlap == COUNT else 1 + 1e-9)
            candidates = address_of(touched), address_of(touched_overlaps), address_of(touched_sizes), count
            _scan(search, index, a, candidates, best, exact)
            if suffix == 0:
                _try_disjoint(search, index, a, block[2] if index.grows else first, stop, touched[:count], seen)
    every_slot[0] = touched[0] = 0  # keeps the memory alive until here
    touched_overlaps[0] = touched_sizes[0] = overlaps[0] = 0.0
