"""An inverted index of sets and maps: for each key, the right slots that have it."""

from typing import Any, NamedTuple

import numpy as np

from proxsql.compiler.addresses import Record, layout
from proxsql.compiler.jit import helper, inline, loop
from proxsql.rows.base import Rows
from proxsql.rows.groups import Slots
from proxsql.search.collect import item, put
from proxsql.search.strategy import Job

# An overlap is a count of keys, a sum of products (size: Σx²), or a sum of the smaller magnitudes (size: Σ|x|).
COUNT, PRODUCT, SMALLER = 0, 1, 2
ENTRIES = layout("offsets keys values sizes")
POSTINGS = layout("key_starts slots values slot_count")


def rows_in_a_task(job: Job) -> int:
    """Enough to repay a task's own counters, of which it has one for each right slot."""
    return min(max(len(job.right.rows) // 128, 256), 1 << 13)


class Entries(NamedTuple):
    """Some slots' rows, without the entries that add nothing to an overlap.

    Two keys follow the right rows' own: one that all empty rows share, since they are alike, and one for the unknown.
    """

    offsets: np.ndarray
    keys: np.ndarray
    values: np.ndarray
    sizes: np.ndarray
    key_count: int

    @staticmethod
    def of(side: Rows, slots: Slots, key_count: int, overlap: int = COUNT, unit: bool = False) -> "Entries":
        assert side.offsets is not None
        count = len(slots.rows)
        room = int((side.offsets[slots.rows + 1] - side.offsets[slots.rows]).sum()) + count
        out = Entries(
            np.zeros(count + 1, np.int64), np.empty(room, np.int32), np.empty(room), np.empty(count), key_count
        )
        source, target = side.record(), out.record()
        _copy_entries(source.value, slots.rows, overlap, unit, key_count, target.value)
        return out._replace(keys=out.keys[: out.offsets[-1]], values=out.values[: out.offsets[-1]])

    def record(self) -> Record:
        return Record(ENTRIES, offsets=self.offsets, keys=self.keys, values=self.values, sizes=self.sizes)

    def postings(self, with_values: bool = False) -> Record:
        starts = np.zeros(self.key_count + 4, np.int64)
        np.bincount(self.keys, minlength=self.key_count + 2).cumsum(out=starts[2:])
        slots, values = np.empty(len(self.keys), np.uint32), np.empty(len(self.keys) * with_values)
        _invert(self.offsets, self.keys, self.values, starts, slots, values)
        return Record(POSTINGS, key_starts=starts, slots=slots, values=values, slot_count=len(self.sizes))


@loop
def _copy_entries(side: Any, rows: np.ndarray, overlap: int, unit: bool, empty_key: int, out: Any) -> None:
    at = 0
    for slot in range(len(rows)):
        start, size = at, 0.0
        for entry in range(item(side.offsets, np.int64, rows[slot]), item(side.offsets, np.int64, rows[slot] + 1)):
            key, value = item(side.keys, np.int32, entry), item(side.values, np.float64, entry) if side.stride else 1.0
            value = 1.0 * (value == value) if overlap == COUNT else abs(value) if overlap == SMALLER else value
            if value:
                put(out.keys, np.int32, at, key if key < empty_key else empty_key + 1)
                put(out.values, np.float64, at, value)
                size += value if overlap == SMALLER else value * value
                at += 1
        if at == start:
            put(out.keys, np.int32, at, empty_key)
            put(out.values, np.float64, at, 0.0)
            at += 1
        elif unit:
            for entry in range(start, at):
                put(out.values, np.float64, entry, item(out.values, np.float64, entry) / np.sqrt(size))
            size = 1.0
        put(out.offsets, np.int64, slot + 1, at)
        # Sizes a little too small keep the bounds below the true distances, whatever the rounding.
        put(out.sizes, np.float64, slot, size if overlap == COUNT else size * (1 - 1e-10))


@loop
def _invert(
    offsets: np.ndarray, keys: np.ndarray, values: np.ndarray, starts: np.ndarray, slots: np.ndarray, posted: np.ndarray
) -> None:
    """`starts[key + 1]` begins as the key's first place, and ends as the next key's."""
    for slot in range(len(offsets) - 1):
        for entry in range(offsets[slot], offsets[slot + 1]):
            at = starts[keys[entry] + 1]
            slots[at], starts[keys[entry] + 1] = slot, at + 1
            if len(posted):
                posted[at] = values[entry]


@helper
def _first_at_least(postings: Any, start: int, stop: int, slot: int) -> int:
    while start < stop:
        middle = (start + stop) // 2
        if item(postings.slots, np.uint32, middle) < slot:
            start = middle + 1
        else:
            stop = middle
    return start


@inline
def locate(postings: Any, key: int, first: int, stop: int) -> tuple[int, int]:
    """Where a key's postings among the slots from `first` to `stop` start, and how many they are."""
    start, end = item(postings.key_starts, np.int64, key), item(postings.key_starts, np.int64, key + 1)
    if first > 0:
        start = _first_at_least(postings, start, end, first)
    if stop < postings.slot_count:
        end = _first_at_least(postings, start, end, stop)
    return start, end - start
