"""The strategy for sets and sparse maps: an inverted index adds up a row's overlap with those that share a key."""

from typing import Any

import numpy as np

from proxsql.compiler.addresses import Record, address_of, call_int, layout, lowest_bit, scratch, view
from proxsql.compiler.jit import allocating, helper, inline, loop
from proxsql.compiler.simd.tiles import PANEL, limit_kernel, overlap_kernel
from proxsql.rows.base import Rows
from proxsql.rows.groups import Slots
from proxsql.rows.sparse import MapRows, SetRows
from proxsql.search.blocks import is_sizeable
from proxsql.search.collect import TOO_FAR, UNDEFINED, UNKNOWN, confirm, item, limit_of, stopped
from proxsql.search.heaps import ENTRY, NO_ROW, replace_worst, sort_heap
from proxsql.search.strategy import Job, Limit, Plan, Strategy, tasks_by_rows

# An overlap is a count of keys, a sum of products (size: Σx²), or a sum of the smaller magnitudes (size: Σ|x|).
_COUNT, _PRODUCT, _SMALLER = 0, 1, 2
INDEX = layout(
    # `grows`: the distance between rows with no key in common depends on their sizes, and `by_size` orders the slots.
    "kernel overlap grows prefixes slots key_starts posting_slots posting_values by_size right_sizes "
    "offsets keys values left_sizes",
    "largest",
)
_UNTOUCHED = -0.0  # no sum gives it, not even one that cancels
_UNTOUCHED_BITS = np.iinfo(np.int64).min
_SPARE = 4  # candidates beyond k, so that a tie rarely needs a second scan
_SUFFIX_SHARE = 0.8  # leaving out fewer keys than allowed makes the bound on the rest much sharper


class Inverted(Strategy):
    name = "inverted"

    @classmethod
    def applies(cls, job: Job) -> bool:
        comparison, (smallest, largest) = job.comparison, job.comparison.magnitudes
        if not isinstance(comparison.right, SetRows | MapRows) or comparison.gaps or comparison.measure.prepare:
            return False
        return smallest > 1e-70 and largest < 1e70

    @classmethod
    def pays(cls, job: Job) -> bool:
        return is_sizeable(job)

    def __init__(self, job: Job) -> None:
        comparison, norm, self.right = job.comparison, job.comparison.measure.norm, job.right
        exponent, self._unit = norm and norm.p, norm is not None and norm.unit
        self._overlap = _COUNT if isinstance(comparison.right, SetRows) else _SMALLER if exponent == 1 else _PRODUCT
        self._limit = Limit(limit_kernel(comparison.measure, exponent), exponent) if exponent else Limit()
        self._key_count = comparison.right.width
        self._rows = *entries, sizes = self._in_slot_order(comparison.right, job.right)
        key_starts, posting_slots, posting_values = _invert(*entries, self._key_count + 2)
        grows = exponent is not None and not self._unit
        self._record = Record(
            INDEX,
            kernel=overlap_kernel(comparison.measure),
            overlap=self._overlap,
            grows=grows,
            prefixes=exponent is not None or self._overlap == _COUNT,
            slots=len(sizes),
            key_starts=key_starts,
            posting_slots=posting_slots,
            posting_values=posting_values,
            by_size=np.lexsort((sizes, job.right.groups)) if grows else np.arange(len(sizes)),
            right_sizes=np.concatenate([sizes, np.zeros(PANEL)]),
            largest=sizes.max(initial=0) if comparison.measure.low < 0 else 0,
        )

    def _in_slot_order(self, side: Rows, slots: Slots) -> tuple[np.ndarray, ...]:
        return _in_slot_order(
            side.offsets, side.keys, side.values, slots.rows, self._overlap, self._unit, self._key_count
        )

    def search(self, job: Job) -> Plan:
        is_shared = job.left is job.right
        offsets, keys, values, sizes = self._rows if is_shared else self._in_slot_order(job.comparison.left, job.left)
        index = self._record.copy()
        index.update(offsets=offsets, keys=keys, values=values, left_sizes=sizes)

        def run(search: Any, blocks: np.ndarray) -> None:
            _search(search, index.value, blocks)

        left = self.right if is_shared else job.left
        return Plan(left, tasks_by_rows(run, left, self.right, 256, job.mirror and job.k is None), self._limit)


@loop
def _in_slot_order(
    offsets: np.ndarray,
    keys: np.ndarray,
    values: np.ndarray,
    rows: np.ndarray,
    overlap: int,
    unit: bool,
    empty_key: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Rows without their zeros. Empty rows share one key of their own, since they are alike; later keys are unknown."""
    room = len(keys) + len(rows)
    new_offsets, sizes = np.zeros(len(rows) + 1, np.int64), np.zeros(len(rows))
    new_keys, new_values = np.empty(room, np.int32), np.empty(room)
    at = 0
    for slot, row in enumerate(rows):
        start, size = at, 0.0
        for entry in range(offsets[row], offsets[row + 1]):
            value = 1.0 if overlap == _COUNT else abs(values[entry]) if overlap == _SMALLER else values[entry]
            if value:
                new_keys[at], new_values[at] = keys[entry] if keys[entry] < empty_key else empty_key + 1, value
                size += value if overlap == _SMALLER else value * value
                at += 1
        if at == start:
            new_keys[at], new_values[at] = empty_key, 0.0
            at += 1
        elif unit:
            for entry in range(start, at):
                new_values[entry] /= np.sqrt(size)
            size = 1.0
        # Sizes a little too small keep the bounds below the true distances, whatever the rounding.
        new_offsets[slot + 1], sizes[slot] = at, size if overlap == _COUNT else size * (1 - 1e-10)
    return new_offsets, new_keys[:at], new_values[:at], sizes


@loop
def _invert(
    offsets: np.ndarray, keys: np.ndarray, values: np.ndarray, key_count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    starts = np.zeros(key_count + 2, np.int64)
    for key in keys:
        starts[key + 2] += 1
    for key in range(key_count):
        starts[key + 2] += starts[key + 1]
    slots, posted = np.empty(len(keys), np.uint32), np.empty(len(keys))
    for slot in range(len(offsets) - 1):
        for entry in range(offsets[slot], offsets[slot + 1]):
            at = starts[keys[entry] + 1]
            slots[at], posted[at] = slot, values[entry]
            starts[keys[entry] + 1] += 1
    return starts, slots, posted


@helper
def _first_at_least(index: Any, start: int, stop: int, slot: int) -> int:
    while start < stop:
        middle = (start + stop) // 2
        if view(index.posting_slots + 4 * middle, np.uint32, 1)[0] < slot:
            start = middle + 1
        else:
            stop = middle
    return start


@helper
def _locate(index: Any, keys: np.ndarray, first: int, stop: int, starts: np.ndarray, lengths: np.ndarray) -> None:
    """Find each key's postings among the slots from `first` to `stop`."""
    for i, key in enumerate(keys):
        start, end = item(index.key_starts, np.int64, key), item(index.key_starts, np.int64, key + 1)
        if first > 0:
            start = _first_at_least(index, start, end, first)
        if stop < index.slots:
            end = _first_at_least(index, start, end, stop)
        starts[i], lengths[i] = start, end - start


@allocating
def _drop_suffix(index: Any, values: np.ndarray, lengths: np.ndarray, size: float, limit: float) -> float:
    """Prefix filtering: leave out the commonest keys while sharing only those is too far. Return their size."""
    memory = scratch(96)
    trial, suffix = view(memory, np.float64, PANEL), 0.0
    order = np.argsort(lengths)
    for place in range(len(order) - 1, -1, -1):
        i = order[place]
        larger = suffix + (values[i] if index.overlap == _SMALLER else values[i] * values[i])
        trial[:] = min(larger / _SUFFIX_SHARE, size)
        if larger >= size or call_int(index.kernel, memory, memory, size, limit, memory + 8 * PANEL):
            break
        suffix, lengths[i] = larger, 0
    return suffix


@helper
def _accumulate(index: Any, start: int, length: int, value: float, overlaps: np.ndarray) -> None:
    slots = view(index.posting_slots + 4 * start, np.uint32, length)
    values = view(index.posting_values + 8 * start, np.float64, length)
    if index.overlap == _COUNT:
        for i in range(length):
            overlaps[slots[i]] += value
    elif index.overlap == _PRODUCT:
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
    size, memory = item(index.left_sizes, np.float64, a), scratch(32)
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
    size, memory = item(index.left_sizes, np.float64, a), scratch(96)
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
    room = index.slots + PANEL
    overlaps, seen, every_slot = np.full(room, _UNTOUCHED), np.full(room, -1), np.arange(room)
    touched, touched_overlaps, touched_sizes = np.empty(room, np.int64), np.zeros(room), np.zeros(room)
    for block in blocks:
        for a in range(block[0], block[1]):
            if stopped(search):
                return
            first, stop = (a + 1 if search.mirror else block[2]), block[3]
            start, end = item(index.offsets, np.int64, a), item(index.offsets, np.int64, a + 1)
            values = view(index.values + 8 * start, np.float64, end - start)
            starts, lengths = np.empty(len(values), np.int64), np.empty(len(values), np.int64)
            _locate(index, view(index.keys + 4 * start, np.int32, len(values)), first, stop, starts, lengths)
            size, suffix = item(index.left_sizes, np.float64, a), 0.0
            if index.prefixes and search.radius < np.inf:
                suffix = _drop_suffix(index, values, lengths, size, _limit(search, index, a, size))
            postings = 0
            for i in range(len(values)):
                _accumulate(index, starts[i], lengths[i], values[i], overlaps)
                postings += lengths[i]
            best = np.empty(search.k + _SPARE if search.k else 0, ENTRY)
            exact = index.overlap == _COUNT and suffix == 0

            if suffix == 0 and postings * 4 > stop - first:  # most rows are touched: scan them all where they lie
                slots, sizes = address_of(every_slot) + 8 * first, index.right_sizes + 8 * first
                _scan(search, index, a, (slots, address_of(overlaps) + 8 * first, sizes, stop - first), best, exact)
                overlaps[first:stop] = _UNTOUCHED
                continue
            count = 0
            for i in range(len(values)):
                slots_of_key = view(index.posting_slots + 4 * starts[i], np.uint32, lengths[i])
                count = _collect(slots_of_key, overlaps, touched, touched_overlaps, count)
            for place in range(count):
                other = touched_sizes[place] = item(index.right_sizes, np.float64, touched[place])
                if suffix:  # the most that the keys left out can add
                    overlap = touched_overlaps[place]
                    most = np.sqrt(suffix * other) if index.overlap == _PRODUCT else min(suffix, other - overlap)
                    touched_overlaps[place] += most * (1 if index.overlap == _COUNT else 1 + 1e-9)
            candidates = address_of(touched), address_of(touched_overlaps), address_of(touched_sizes), count
            _scan(search, index, a, candidates, best, exact)
            if suffix == 0:
                _try_disjoint(search, index, a, block[2] if index.grows else first, stop, touched[:count], seen)
    every_slot[0] = touched[0] = 0  # keeps the memory alive until here
    touched_overlaps[0] = touched_sizes[0] = overlaps[0] = 0.0
