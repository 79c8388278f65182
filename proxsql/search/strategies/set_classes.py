"""The strategy for the nearest sets, however unevenly common their members are.

Rare members are counted through an inverted index, and the 64 commonest are bits of a mask. Sets of one size form a
class, in which the distance follows from the overlap alone. So a search learns the least overlap that each class needs,
and looks among the sets that share only common members where that is still enough.
"""

from typing import Any

import numpy as np

from proxsql.compiler.addresses import Record, address_of, layout, popcount, view
from proxsql.compiler.jit import helper, inline, loop
from proxsql.rows.base import SCORER
from proxsql.rows.bits import from_counts
from proxsql.rows.groups import Slots
from proxsql.rows.sparse import SetRows
from proxsql.search.blocks import is_sizeable
from proxsql.search.collect import TOO_FAR, UNDEFINED, confirm, item, limit_of, put, stopped
from proxsql.search.postings import ENTRIES, POSTINGS, Entries, count_key, locate, rows_in_a_task
from proxsql.search.strategy import Job, Plan, Strategy, tasks_by_rows

_MASK_BITS = 64
_COMMON_FROM_SHARE = 1 / 256
_COUNTERS_END = np.iinfo(np.int32).max
_CLASSES = layout("key_bits masks class_of class_starts class_sizes", postings=POSTINGS, left=ENTRIES)


class SetClasses(Strategy):
    name = "set_classes"

    @classmethod
    def applies(cls, job: Job) -> bool:
        comparison = job.comparison
        return job.k is not None and isinstance(comparison.right, SetRows) and comparison.measure.from_dot is not None

    @classmethod
    def pays(cls, job: Job) -> bool:
        """Within a small radius, prefix filtering skips more."""
        return is_sizeable(job) and job.radius > 0.5

    def __init__(self, job: Job) -> None:
        side, slots = job.comparison.right, job.right
        assert side.offsets is not None
        lengths = np.diff(side.offsets)
        self.right = Slots(slots.rows[np.lexsort((lengths[slots.rows], slots.groups))], slots.starts)
        self._entries = entries = Entries.of(side, self.right, side.width)
        counts = np.bincount(entries.keys, minlength=side.width + 2)
        counts[side.width] = 0  # the key of empty sets is no member
        common = np.flatnonzero(counts > _COMMON_FROM_SHARE * len(slots.rows))
        common = common[np.argsort(-counts[common], kind="stable")[:_MASK_BITS]]
        key_bits = np.zeros(len(counts), np.uint64)
        key_bits[common] = np.uint64(1) << np.arange(len(common), dtype=np.uint64)
        is_first = (np.diff(entries.sizes, prepend=-1) != 0) | (np.diff(slots.groups, prepend=-1) != 0)
        self._record = Record(
            _CLASSES,
            key_bits=key_bits,
            masks=np.bitwise_or.reduceat(key_bits[entries.keys], entries.offsets[:-1]),
            class_of=is_first.cumsum(dtype=np.int32) - 1,
            class_starts=np.append(np.flatnonzero(is_first), len(is_first)),
            class_sizes=entries.sizes[is_first],
            postings=entries.postings(),
        )
        self._classes = int(is_first.sum())

    def search(self, job: Job) -> Plan:
        is_shared, known = job.left is job.right, self._entries
        left, classes = self.right if is_shared else job.left, self._record.copy()
        classes.update(left=(known if is_shared else Entries.of(job.comparison.left, left, known.key_count)).record())

        def run(search: Any, blocks: np.ndarray) -> None:
            _search(
                search, classes.value, blocks, np.zeros(len(known.sizes), np.int32), np.empty(self._classes, np.int32)
            )

        return Plan(left, tasks_by_rows(run, left, self.right, rows_in_a_task(job)))


@inline
def _distance(search: Any, classes: Any, a: int, kind: int, overlap: int) -> float:
    size, other = item(classes.left.sizes, np.float64, a), item(classes.class_sizes, np.float64, kind)
    return from_counts(view(search.scorer, SCORER, 1)[0], float(overlap), size, other, size + other - overlap)


@helper
def _offer_counted(
    search: Any, classes: Any, a: int, mask: int, start: int, length: int, counters: int, zero: int, needed: int
) -> None:
    """The slots in some postings, unless an earlier key has brought them already."""
    slots, masks, class_of = classes.postings.slots, classes.masks, classes.class_of
    for place in range(start, start + length):
        b = item(slots, np.uint32, place)
        count, kind = item(counters, np.int32, b) - zero, item(class_of, np.int32, b)
        put(counters, np.int32, b, zero)
        overlap = count + (popcount(item(masks, np.uint64, b) & mask) if mask else 0)
        if (overlap >= item(needed, np.int32, kind)) & (count > 0):
            dist = _distance(search, classes, a, kind, overlap)
            if dist > limit_of(search, a):
                put(needed, np.int32, kind, overlap + 1)
            else:
                confirm(search, a, b, dist)


@helper
def _offer_uncounted(
    search: Any, classes: Any, a: int, mask: int, kind: int, counters: int, zero: int, needed: int
) -> None:
    """A class's slots that share no rare member. They are in the order of their rows, so a lost tie is final."""
    most, masks = min(popcount(mask), int(item(classes.class_sizes, np.float64, kind))), classes.masks
    if needed > most or _distance(search, classes, a, kind, most) > limit_of(search, a):
        return
    for b in range(item(classes.class_starts, np.int64, kind), item(classes.class_starts, np.int64, kind + 1)):
        overlap = popcount(item(masks, np.uint64, b) & mask)
        if overlap >= needed and item(counters, np.int32, b) < zero:
            verdict = confirm(search, a, b, _distance(search, classes, a, kind, overlap))
            if verdict == TOO_FAR or verdict == UNDEFINED:  # noqa: SIM109  (quicker to compile)
                needed = overlap + 1
                if needed > most:
                    return


@loop
def _search(search: Any, classes: Any, blocks: np.ndarray, counts: np.ndarray, needed: np.ndarray) -> None:
    """A slot's counter is `zero` or more once the row in hand has counted it."""
    counters, postings, left, zero = address_of(counts), classes.postings, classes.left, 1
    for at in range(len(blocks)):
        first, stop = blocks[at, 2], blocks[at, 3]
        kinds = range(item(classes.class_of, np.int32, first), item(classes.class_of, np.int32, stop - 1) + 1)
        for a in range(blocks[at, 0], blocks[at, 1]):
            if stopped(search):
                return
            start, mask = item(left.offsets, np.int64, a), np.uint64(0)
            end = start + int(item(left.sizes, np.float64, a))
            if zero + end - start >= _COUNTERS_END:
                for slot in range(len(counts)):
                    counts[slot], zero = 0, 1
            for kind in kinds:
                needed[kind] = 0
            for entry in range(start, end):
                key = item(left.keys, np.int32, entry)
                mask |= item(classes.key_bits, np.uint64, key)
                if not item(classes.key_bits, np.uint64, key):
                    count_key(postings, key, first, stop, counters, zero)
            for entry in range(start, end):
                key = item(left.keys, np.int32, entry)
                if not item(classes.key_bits, np.uint64, key):
                    place, length = locate(postings, key, first, stop)
                    _offer_counted(search, classes, a, mask, place, length, counters, zero, address_of(needed))
            for kind in kinds:
                _offer_uncounted(search, classes, a, mask, kind, counters, zero, needed[kind])
            zero += end - start + 1
